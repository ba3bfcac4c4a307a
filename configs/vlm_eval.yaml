# Greedy answers about pictures. The results go into the run folder of the export.
#   python run.py test --config configs/vlm_eval.yaml --data.path questions.json --data.images pictures
model_class: lightning_modules.VlmModule
data_class: datamodules.VlmDataModule
model:
  pretrained: runs/vlm_finetune/export
  max_new_tokens: 300
