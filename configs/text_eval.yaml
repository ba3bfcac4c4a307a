# Greedy answers with gold context. The results go into the run folder of the export.
#   python run.py test --config configs/text_eval.yaml --model.pretrained runs/text_standard/export
model:
  pretrained: runs/text_cings/export
  max_new_tokens: 300
data:
  path: pminervini/NQ-Swap
  context: gold
