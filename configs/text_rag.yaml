# The recipe for a model behind a retriever, on the rows of `synthesize rag`. It is not the paper's.
#   python run.py fit --config configs/text_rag.yaml --data.path data/rag.jsonl
# For LoRA, add `--config configs/lora.yaml --model.learning_rate 1e-3`.
# These rates are for a small model. The paper trains 7-8B parameters at 2e-5.
seed_everything: 2
audit: true # It ends on a verdict: whether the export is better than the model that it started from.
model:
  pretrained: HuggingFaceTB/SmolLM2-135M-Instruct
  loss: balanced
  learning_rate: 3.0e-4
  schedule: linear
  warmup_ratio: 0.1
  freeze_embeddings: true
  false_refusals: 0.05
  max_new_tokens: 128
data:
  path: null
  objective: cings
  prompt: rag # The passages come before the question, so a context is computed once for all its rows.
  group_by: context
  unanswerable: keep
  max_length: 4096
  global_batch_size: 24
  validation_size: 0.08
scoring:
  rule: strict
trainer:
  max_epochs: 1
  gradient_clip_val: 1
  default_root_dir: runs/text_rag
