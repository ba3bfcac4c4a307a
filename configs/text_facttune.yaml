# FactTune: DPO on true against counterfactual responses, from the standard model.
#   python run.py fit --config configs/text_facttune.yaml --data.path pairs.jsonl
model_class: lightning_modules.PreferenceModule
data_class: datamodules.PreferenceDataModule
seed_everything: 2
model:
  pretrained: runs/text_standard/export
  beta: 0.1
  optimizer: rmsprop
  learning_rate: 5.0e-7
  schedule: constant
  warmup_ratio: 0.33 # FactTune's 150 steps, on the paper's 29,000 rows
data:
  path: data/counterfactual/counterfactual.jsonl
  objective: standard
  max_length: 4096 # FactTune cuts rows at 512 tokens, where we would drop them
  global_batch_size: 64
trainer:
  max_epochs: 1
  gradient_clip_val: 10
  default_root_dir: runs/text_facttune
