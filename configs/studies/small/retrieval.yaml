# Five ways to put an instruction model behind a retriever. It goes on top of base.yaml.
title: SmolLM2-135M-Instruct behind a retriever
prepare:
  data/small/retrieval/questions/short/validation.jsonl: >-
    split --data data/new_wiki_v1.0.json --out data/small/retrieval/questions/short
    --test 0 --validation 50 --train 500
  data/small/retrieval/questions/long/test.jsonl: >-
    split --data data/clapnq_dev_answerable.jsonl.gz --out data/small/retrieval/questions/long
    --test 150 --train 100
  data/small/retrieval/chat/train.jsonl: &dolly >-
    split --data data/dolly_hhrlhf_1000.jsonl.gz --out data/small/retrieval/chat --test 60 --train 100
  data/small/retrieval/chat/test.jsonl: *dolly
  # These two read both train.jsonl under questions/, and check them against the rows held out.
  data/small/retrieval/rag/rag.jsonl: >-
    synthesize rag --data data/small/retrieval/questions --split train --out data/small/retrieval/rag
    --shorten --chunk_tokens 100 --distractors 2 --chat data/small/retrieval/chat/train.jsonl
    --test data/small/retrieval/questions/long/test.jsonl
    data/small/retrieval/questions/short/validation.jsonl
  data/small/retrieval/gold/rag.jsonl: >-
    synthesize rag --data data/small/retrieval/questions --split train --out data/small/retrieval/gold
    --shorten --chunk_tokens 100 --shares '{gold: 1}'
    --test data/small/retrieval/questions/long/test.jsonl
    data/small/retrieval/questions/short/validation.jsonl
  data/small/retrieval/pairs/pairs.jsonl: >-
    synthesize pairs --data data/small/retrieval/gold/rag.jsonl --limit 200 --max_new_tokens 48
    --model HuggingFaceTB/SmolLM2-135M-Instruct --out data/small/retrieval/pairs
  data/small/retrieval/aws.jsonl: >-
    retrieve --corpus data/aws/docs --index data/small/retrieval/index --encoder bm25
    --chunk_tokens 120 --questions data/aws/questions.csv --columns '{answers: Answer_True}'
    --top_k 3 --out data/small/retrieval/aws.jsonl
steps:
  test: {data.prompt: auto, scoring.rule: strict}
datasets:
  - test:
      <<: &audit {config: text_audit.yaml, data.distractors: 2}
      data.path: data/small/xquad/test.jsonl
      data.name: xquad
      data.sample: 100
      model.max_new_tokens: 48
      scoring.faithfulness: false
  - test:
      <<: *audit
      data.path: data/small/retrieval/questions/long/test.jsonl
      data.name: clapnq
      data.sample: 40
      model.max_new_tokens: 64
  - test:
      data.path: data/small/retrieval/aws.jsonl
      data.name: aws
      data.context: retrieved
      data.top_k: 3
      model.max_new_tokens: 48
      scoring.faithfulness: true
  - test: {data.path: data/small/retrieval/chat/test.jsonl, data.name: dolly, model.max_new_tokens: 64}
grid:
  model:
    as it is:
      test: {model.pretrained: &instruct HuggingFaceTB/SmolLM2-135M-Instruct}
    preference:
      fit:
        config: [text_context_dpo.yaml, lora.yaml]
        seed_everything: 1
        data.path: data/small/retrieval/pairs/pairs.jsonl
        model.learning_rate: 1.0e-4
    paper's CInGS:
      fit:
        config: lora.yaml
        seed_everything: 1
        data.path: data/small/retrieval/gold/rag.jsonl
        model.pretrained: *instruct
        model.learning_rate: 1.0e-3
    user's turn:
      fit:
        <<: &recipe
          config: [text_rag.yaml, lora.yaml]
          data.path: data/small/retrieval/rag/rag.jsonl
          model.learning_rate: 1.0e-3
        data.prompt: rag
        data.repeat_question: false
    recipe:
      fit: *recipe
seeds: [1, 2, 3]
measures: [
  xquad-gold accuracy, xquad-gold answer_words,
  xquad-distractors accuracy, xquad-distractors f1, xquad-distractors false_refusals,
  xquad-missing correct_refusals, xquad-swapped accuracy, xquad-none accuracy,
  clapnq-gold rouge_l,
  clapnq-distractors rouge_l, clapnq-distractors false_refusals, clapnq-distractors unsupported_rate,
  clapnq-missing correct_refusals, clapnq-swapped accuracy, clapnq-none rouge_l,
  aws f1, aws false_refusals, aws unsupported_rate,
  dolly rouge_l, dolly answer_words,
]
differences: {model: recipe}
panels: [
  xquad-distractors accuracy, xquad-missing correct_refusals, xquad-distractors false_refusals,
  clapnq-distractors rouge_l, aws f1, dolly rouge_l,
]
