# An overlay: the paper's machine for text, four GPUs of 80 GB.
#   python run.py fit --config configs/text_cings.yaml --config configs/models/llama3_1_8b.yaml \
#     --config configs/fsdp_4_gpus.yaml
trainer:
  strategy: fsdp
  devices: 4
