# DPO on the rows of `synthesize pairs`, with the passages before both responses.
#   python run.py fit --config configs/text_context_dpo.yaml --data.path data/pairs.jsonl
# The beta is Context-DPO's. The other settings have not been tuned.
seed_everything: 2
model:
  pretrained: HuggingFaceTB/SmolLM2-135M-Instruct
  loss: dpo
  loss_options: {beta: 0.1}
  learning_rate: 5.0e-6
  schedule: linear
  warmup_ratio: 0.1
data:
  path: null
  objective: cings
  prompt: auto
  max_length: 4096
  global_batch_size: 8
trainer:
  max_epochs: 1
  gradient_clip_val: 1
  default_root_dir: runs/text_context_dpo
