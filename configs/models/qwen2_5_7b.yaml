# Qwen 2.5 7B, with the chat template that its base model ships.
model:
  pretrained: Qwen/Qwen2.5-7B
  export_dtype: bfloat16
