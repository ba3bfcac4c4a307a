# An overlay for the paper's machines: four GPUs for text, and eight for images.
#   python run.py study --config configs/studies/objectives.yaml --config configs/studies/gpus.yaml
defaults:
  fit: {config: fsdp_4_gpus.yaml}
  preference: {config: fsdp_4_gpus.yaml}
  pretrain: {config: fsdp_8_gpus.yaml}
  finetune: {config: fsdp_8_gpus.yaml}
