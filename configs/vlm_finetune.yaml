# Stage two: the projector and the language model train on conversations. It follows
# vlm_pretrain.yaml, whose export brings the tower and the projector.
#   python run.py fit --config configs/vlm_finetune.yaml
model_class: lightning_modules.VlmModule
data_class: datamodules.VlmDataModule
seed_everything: 2
model:
  pretrained: runs/vlm_pretrain/export
  learning_rate: 2.0e-5
  schedule: cosine
  warmup_ratio: 0.03
data:
  path: data/LLaVA-Instruct-150K/llava_instruct_150k.json
  images: data/coco/train2017.zip
  max_length: 2048
  global_batch_size: 32
trainer:
  max_epochs: 3
  default_root_dir: runs/vlm_finetune
