# An overlay that shrinks any study to SmolLM2-135M and generated data.
#   python run.py study --config configs/studies/objectives.yaml --config configs/studies/laptop.yaml
note: >-
  This is the study at a laptop's size: a small model, a few hundred generated rows and one epoch. It
  shows that the runs work. Its figures do not test the paper's.
prepare:
  data/laptop/facts/train.jsonl: &facts synthesize facts --out data/laptop/facts
  data/laptop/facts/unseen.jsonl: *facts
  data/laptop/facts/conflict.jsonl: *facts
  data/laptop/other/train.jsonl: synthesize facts --out data/laptop/other --seed 1
  data/laptop/swapped/swap.jsonl: >-
    synthesize swap --data data/laptop/facts/train.jsonl --out data/laptop/swapped
  data/laptop/retrieved.jsonl: >-
    retrieve --corpus data/laptop/facts/unseen.jsonl --questions data/laptop/facts/unseen.jsonl
    --encoder sentence-transformers/all-MiniLM-L6-v2 --index data/laptop/index
    --out data/laptop/retrieved.jsonl
  data/laptop/shapes/captions.json: &shapes synthesize shapes --out data/laptop/shapes
  data/laptop/shapes/conversations.json: *shapes
  data/laptop/shapes/test.json: *shapes
defaults:
  fit:
    <<: &briefly
      data.global_batch_size: 8
      trainer.max_epochs: 1
      trainer.enable_checkpointing: false
    data.path: data/laptop/facts/train.jsonl
  preference: {<<: *briefly, data.path: data/laptop/swapped/swap.jsonl}
  pretrain:
    <<: *briefly
    model.vision_tower: facebook/dinov2-small
    model.image_size: 56
    data.path: data/laptop/shapes/captions.json
    data.images: null
  finetune: {<<: *briefly, data.path: data/laptop/shapes/conversations.json, data.images: null}
  test: {data.benchmarks: null, model.max_new_tokens: 24}
  vlm_test:
    data.benchmarks: null
    data.path: data/laptop/shapes/test.json
    model.max_new_tokens: 8
    judge.model: null
  probe: {data.path: data/laptop/facts/unseen.jsonl, model.max_new_tokens: 24}
  general: {limit: 50}
datasets:
  - test: {data.path: data/laptop/facts/unseen.jsonl}
  - test: {data.path: data/laptop/facts/conflict.jsonl}
replace:
  backbone:
    SmolLM2-135M: {fit: {config: models/smollm2_135m.yaml}}
  method:
    standard: {fit: {data.objective: standard}}
    Self-RAG:
      fit:
        data: {path: selfrag/selfrag_train_data, limit: 400, objective: self_rag, selfrag_filter: none}
        model.learning_rate: 2.0e-4
      test: {model.decoder: self_rag, model.decoder_options: {threshold: 0, utility: 1.0}}
    FactTune: {fit: {data.objective: standard}, preference: {}}
    context supervised: {fit: {data.objective: context_supervised}}
    CInGS: {}
  rows:
    25: {fit: {data.sample: 25}}
    100: {fit: {data.sample: 100}}
    all: {}
  passages:
    1: {test: {data.path: data/laptop/retrieved.jsonl, data.top_k: 1}}
    2: {test: {data.path: data/laptop/retrieved.jsonl, data.top_k: 2}}
    5: {test: {data.path: data/laptop/retrieved.jsonl, data.top_k: 5}}
  training data:
    generated: {}
    swapped: {fit: {data.path: data/laptop/swapped/swap.jsonl}}
    other entities: {fit: {data.path: data/laptop/other/train.jsonl}}
