# Both LLaVA stages with OpenAI's CLIP, on backbones that differ in their objective alone. It goes on
# top of base.yaml.
title: VLMs on SmolLM2-135M, with held-out photographs
prepare:
  data/small/photographs/train/captions.json: &photographs >-
    synthesize photographs --out data/small/photographs
    --data data/photos/coco/photos.jsonl data/photos/flickr8k/photos.jsonl
  data/small/photographs/train/conversations.json: *photographs
steps:
  fit: {data.limit: 320, model.learning_rate: 1.0e-4}
  pretrain:
    <<: &briefly
      data.images: data/photos
      data.limit: 900 # COCO's photographs come first, so all of them are used.
      data.global_batch_size: 4
      model.feature_cache: data/small/features
      trainer.max_epochs: 1
      trainer.enable_checkpointing: false
    model.vision_tower: ViT-B-32-quickgelu
    model.learning_rate: 1.0e-2
    data.path: data/small/photographs/train/captions.json
  finetune:
    <<: *briefly
    model.learning_rate: 2.0e-4
    data.path: data/small/photographs/train/conversations.json
  vlm_test: {data.images: data/photos, data.format: pope, model.max_new_tokens: 2}
datasets:
  - vlm_test: {data.path: data/small/photographs/test/pope, data.name: pope}
  - vlm_test: {data.path: data/small/photographs/test/paired.jsonl, data.name: paired}
grid:
  model:
    standard: {fit: {data.objective: standard}}
    CInGS: {}
seeds: [1, 2, 3]
measures: [f1, accuracy, yes_rate, pope adversarial_f1]
differences: {model: CInGS}
panels: [pope f1, pope yes_rate, paired accuracy]
