# An overlay: the paper's machine for both VLM stages, eight GPUs of 80 GB.
#   python run.py fit --config configs/vlm_finetune.yaml --config configs/fsdp_8_gpus.yaml
trainer:
  strategy: fsdp
  devices: 8
