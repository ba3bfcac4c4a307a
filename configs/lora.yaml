# An overlay: the paper's LoRA settings. Only the adapters train, and the export is an adapter.
model:
  lora_rank: 16
  lora_alpha: 32
  lora_dropout: 0.05
