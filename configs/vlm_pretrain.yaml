# Stage one of the paper's VLM: only the projector trains, on captions. It follows text_cings.yaml.
#   python run.py fit --config configs/vlm_pretrain.yaml
model_class: lightning_modules.VlmModule
data_class: datamodules.VlmDataModule
seed_everything: 2
model:
  pretrained: runs/text_cings/export
  vision_tower: ViT-L-14-quickgelu
  freeze_language_model: true
  learning_rate: 2.0e-3
  schedule: cosine
  warmup_ratio: 0.03
  max_new_tokens: 64
data:
  path: data/LLaVA-CC3M-Pretrain-595K/chat.json
  images: data/LLaVA-CC3M-Pretrain-595K/images.zip
  captions: true
  max_length: 2048
  global_batch_size: 128
trainer:
  max_epochs: 1
  default_root_dir: runs/vlm_pretrain
