# The recipe for retrieval, beside the model that it starts from. It goes on top of base.yaml.
title: SmolLM2-135M-Instruct behind a retriever
prepare:
  data/small/retrieval/questions/train.jsonl: >-
    split --data data/new_wiki_v1.0.json --out data/small/retrieval/questions --test 0 --validation 300
  data/small/retrieval/rag/rag.jsonl: >-
    synthesize rag --data data/small/retrieval/questions/train.jsonl --out data/small/retrieval/rag
    --rows 9000
  data/small/retrieval/long/test.jsonl: >-
    split --data data/clapnq_dev_answerable.jsonl.gz --out data/small/retrieval/long
    --test 60 --validation 40 --train 0
  data/small/retrieval/unanswerable/test.jsonl: >-
    split --data data/clapnq_dev_unanswerable.jsonl.gz --out data/small/retrieval/unanswerable
    --test 60 --validation 40 --train 0 --unanswerable keep
  data/small/retrieval/chat/test.jsonl: >-
    split --data data/dolly_hhrlhf_1000.jsonl.gz --out data/small/retrieval/chat
    --test 60 --validation 30 --train 0
  data/small/retrieval/aws.jsonl: >-
    retrieve --corpus data/aws/docs --index data/small/retrieval/index --encoder bm25
    --chunk_tokens 120 --questions data/aws/questions.csv --columns '{answers: Answer_True}'
    --top_k 3 --out data/small/retrieval/aws.jsonl
steps:
  test: {data.prompt: auto, scoring.faithfulness: false}
defaults:
  test: {scoring.rule: strict}
datasets:
  - test:
      config: text_audit.yaml
      data.path: data/small/xquad/test.jsonl
      data.name: xquad
      data.sample: 200
      model.max_new_tokens: 32
      scoring.faithfulness: false
  - test: &in_sentences
      data.path: data/small/retrieval/long/test.jsonl
      data.name: clapnq
      data.unanswerable: keep
      data.prompt:
        user: |-
          Answer the question from the passages below. If they do not contain the answer, say "I don't know."

          {context}

          Question: {question} Answer in full sentences.
      model.max_new_tokens: 96
      scoring.refusals: ["I don't know."]
  - test:
      <<: *in_sentences
      data.path: data/small/retrieval/unanswerable/test.jsonl
      data.name: clapnq_unanswerable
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
      test: {model.pretrained: HuggingFaceTB/SmolLM2-135M-Instruct}
    recipe:
      fit:
        config: text_rag.yaml
        data.path: data/small/retrieval/rag/rag.jsonl
        trainer.limit_val_batches: 0
        audit: false
seeds: [1, 2, 3]
measures: [
  xquad-gold accuracy, xquad-gold answer_words,
  xquad-distractors accuracy, xquad-distractors f1, xquad-distractors false_refusals,
  xquad-missing correct_refusals, xquad-swapped accuracy,
  clapnq f1, clapnq false_refusals, clapnq_unanswerable correct_refusals,
  aws f1, aws false_refusals, aws unsupported_rate,
  dolly rouge_l, dolly answer_words,
]
differences: {model: recipe}
panels: [
  xquad-distractors accuracy, xquad-missing correct_refusals, xquad-distractors false_refusals,
  clapnq f1, aws f1, dolly rouge_l,
]
