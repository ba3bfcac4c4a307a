# Adapts the checker to your own passages and answers. `synthesize claims` makes the rows.
#   python run.py fit --config configs/checker.yaml --data.path data/claims.jsonl
# Then pass `--scoring.checker runs/checker/export`.
seed_everything: 2
model_class: lightning_modules.CheckerModule
data_class: datamodules.CheckerDataModule
model:
  pretrained: default
  learning_rate: 2.0e-4
data:
  path: null
  global_batch_size: 16
trainer:
  max_epochs: 1
  gradient_clip_val: 1
  default_root_dir: runs/checker
