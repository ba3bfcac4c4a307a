# Qwen 2.5 7B, with the chat template that its base model ships.
model:
  pretrained: Qwen/Qwen2.5-7B
  activation_checkpointing: true
  export_dtype: bfloat16
data:
  micro_batch_tokens: 8192
