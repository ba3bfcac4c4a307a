# Llama 3.1 8B: base weights with the Instruct template, as the paper has it. Set HF_TOKEN.
model:
  pretrained: meta-llama/Llama-3.1-8B
  activation_checkpointing: true
  export_dtype: bfloat16
data:
  micro_batch_tokens: 8192
  chat_template: meta-llama/Llama-3.1-8B-Instruct
  system: >-
    You are a helpful language assistant. You are able to understand the external context that
    the user provides, and assist the user with a variety of tasks using natural language.
