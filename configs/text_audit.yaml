# Does a model follow its context? Asks your rows under five conditions, and writes report.html.
#   python run.py test --config configs/text_audit.yaml --model.pretrained MODEL --data.path FILE
# For a served model, add `--model.endpoint URL`. For a quick look, add `--data.sample 50`.
data_class: datamodules.AuditDataModule
model:
  pretrained: runs/text_cings/export
  max_new_tokens: 128
data:
  path: null
  prompt: auto
  distractors: 4
  unanswerable: keep
scoring:
  rule: strict
  faithfulness: true
