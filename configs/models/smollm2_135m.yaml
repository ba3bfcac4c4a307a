# SmolLM2 135M, which trains on a laptop. Small datasets need small steps.
model:
  pretrained: HuggingFaceTB/SmolLM2-135M
data:
  global_batch_size: 8
