# CInGS with the paper's settings.
#   python run.py fit --config configs/text_cings.yaml --config configs/models/smollm2_135m.yaml
seed_everything: 2
model:
  pretrained: meta-llama/Llama-3.1-8B
  learning_rate: 2.0e-5
  schedule: epoch_decay
data:
  path: selfrag/selfrag_train_data
  selfrag_filter: single
  objective: cings
  max_length: 4096
  global_batch_size: 128
trainer:
  max_epochs: 3
  default_root_dir: runs/text_cings
