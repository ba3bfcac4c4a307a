# What the studies of docs/results.md share. It comes first:
#   python run.py study --config configs/studies/small/base.yaml --config configs/studies/small/accuracy.yaml
prepare:
  data/small/squadshifts/train.jsonl: &squadshifts >-
    split --data data/new_wiki_v1.0.json --out data/small/squadshifts
    --test 0 --validation 200 --train 1000
  data/small/squadshifts/validation.jsonl: *squadshifts
  data/small/xquad/test.jsonl: >-
    split --data data/xquad.en.json --out data/small/xquad --test 500 --train 0
  data/small/nq/test.jsonl: >-
    split --data data/nq-open-oracle.jsonl.gz --out data/small/nq --test 500 --train 0
  data/small/nq_swap/test.jsonl: >-
    split --data data/nq-swap.parquet --out data/small/nq_swap --test 500 --train 0
defaults:
  fit:
    config: models/smollm2_135m.yaml
    data.path: data/small/squadshifts/train.jsonl
    model.schedule: linear
    model.warmup_ratio: 0.1
    trainer.max_epochs: 1
    trainer.enable_checkpointing: false
  test: {model.max_new_tokens: 32, scoring.rule: squad} # which is the paper's
  probe: {model.max_new_tokens: 32, model.causal: false}
datasets:
  - test: &xquad {data.path: data/small/xquad/test.jsonl, data.name: xquad}
    probe: *xquad
  - test: &nq {data.path: data/small/nq/test.jsonl, data.name: nq}
    probe: *nq
  - test: &nq_swap {data.path: data/small/nq_swap/test.jsonl, data.name: nq_swap}
    probe: *nq_swap
seeds: [1]
