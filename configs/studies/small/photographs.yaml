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
      model.feature_cache: data/small/features
      trainer.max_epochs: 1
      trainer.enable_checkpointing: false
    model.vision_tower: ViT-B-32-quickgelu
    model.learning_rate: 1.0e-2
    data.path: data/small/photographs/train/captions.json
    data.group_by: image # A photograph's five captions then share its positions.
    data.global_batch_size: 15
  finetune:
    <<: *briefly
    model.learning_rate: 3.0e-4
    model.freeze_embeddings: true
    data.global_batch_size: 4
    data.path: data/small/photographs/train/conversations.json
  vlm_test: {data.images: data/photos, data.format: pope, model.max_new_tokens: 2}
datasets:
  - vlm_test: {data.path: data/small/photographs/test/pope, data.name: pope}
  - vlm_test: {data.path: data/small/photographs/test/paired.jsonl, data.name: paired}
  - vlm_test:
      data: {path: data/small/photographs/test/objects.jsonl, name: captions, format: chair}
      model.max_new_tokens: 32
grid:
  model:
    standard: {fit: {data.objective: standard}}
    CInGS: {}
seeds: [1, 2, 3]
# The claim holds if the differences in `paired accuracy` and in `captions chair` both favour CInGS,
# with intervals that are clear of zero.
measures: [f1, accuracy, yes_rate, paired objects_accuracy, chair, hal, cover]
differences: {model: CInGS}
panels: [paired accuracy, pope f1, captions chair]
