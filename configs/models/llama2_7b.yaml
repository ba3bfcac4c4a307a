# Llama 2 7B. It is gated, so set HF_TOKEN.
model:
  pretrained: meta-llama/Llama-2-7b-hf
  export_dtype: bfloat16
data:
  chat_template: meta-llama/Llama-2-7b-chat-hf
