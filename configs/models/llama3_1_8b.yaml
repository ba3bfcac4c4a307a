# Llama 3.1 8B: base weights with the Instruct template, as the paper has it. Set HF_TOKEN.
model:
  pretrained: meta-llama/Llama-3.1-8B
  export_dtype: bfloat16
data:
  chat_template: meta-llama/Llama-3.1-8B-Instruct
  system: >-
    You are a helpful language assistant. You are able to understand the external context that
    the user provides, and assist the user with a variety of tasks using natural language.
