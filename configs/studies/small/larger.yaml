# The recipe once on a larger model, with half the rows and the audit alone. It goes on top of
# retrieval.yaml.
title: SmolLM2-360M-Instruct behind a retriever
prepare:
  data/small/retrieval/half/rag.jsonl: >-
    synthesize rag --data data/small/retrieval/questions/train.jsonl --out data/small/retrieval/half
    --rows 4500
datasets:
  - test:
      config: text_audit.yaml
      data.path: data/small/xquad/test.jsonl
      data.name: xquad
      data.sample: 100
      model.max_new_tokens: 32
      scoring.faithfulness: false
replace:
  model:
    as it is:
      test: {model.pretrained: &larger HuggingFaceTB/SmolLM2-360M-Instruct}
    recipe:
      fit:
        config: text_rag.yaml
        model.pretrained: *larger
        data.path: data/small/retrieval/half/rag.jsonl
        trainer.limit_val_batches: 0
        audit: false
seeds: [1]
panels: [xquad-distractors accuracy, xquad-missing correct_refusals, xquad-distractors false_refusals]
