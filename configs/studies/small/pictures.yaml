# Both LLaVA stages on the models of accuracy.yaml, with generated scenes in place of photographs.
# It goes on top of base.yaml.
title: VLMs on SmolLM2-135M, with POPE's questions
prepare:
  data/small/scenes/captions.json: &scenes >-
    synthesize scenes --out data/small/scenes --train_images 800 --test_images 100
  data/small/scenes/images: *scenes
steps:
  fit: {}
  pretrain:
    <<: &briefly
      data.images: data/small/scenes/images
      data.global_batch_size: 8
      trainer.max_epochs: 1
      trainer.enable_checkpointing: false
    model.vision_tower: facebook/dinov2-small
    model.image_size: 28 # a position for each quarter of a scene
    data.path: data/small/scenes/captions.json
    data.captions: false # SmolLM2 has no opening token, so the image would come first.
  finetune: {<<: *briefly, data.path: data/small/scenes/conversations.json, model.learning_rate: 1.0e-4}
  vlm_test:
    data: {path: data/small/scenes, format: pope, images: data/small/scenes/images}
    model.max_new_tokens: 20
grid:
  model:
    standard:
      fit: {data.objective: standard, model.learning_rate: 3.0e-5}
    CInGS:
      fit: {model.learning_rate: 3.0e-4}
seeds: [1, 2, 3]
measures: [f1, accuracy, yes_rate, random_f1, popular_f1, adversarial_f1]
differences: {model: CInGS}
panels: [pope f1, pope accuracy, pope yes_rate]
