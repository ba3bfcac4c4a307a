# Llama 2 7B. It is gated, so set HF_TOKEN.
model:
  pretrained: meta-llama/Llama-2-7b-hf
  activation_checkpointing: true
  export_dtype: bfloat16
data:
  micro_batch_tokens: 8192
  chat_template: meta-llama/Llama-2-7b-chat-hf
