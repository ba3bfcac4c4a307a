# Figure 2 and table 5: other ways to train for grounding. Self-RAG is its released Llama 2 model.
#   python run.py study --config configs/studies/baselines.yaml
title: Training baselines
steps:
  fit: {}
  test: {}
grid:
  backbone:
    Llama 2: {fit: {config: models/llama2_7b.yaml}}
    Llama 3.1: {fit: {config: models/llama3_1_8b.yaml}}
  method:
    standard: {fit: {data.objective: standard}}
    Self-RAG:
      fit: null
      test:
        model.pretrained: selfrag/selfrag_llama2_7b
        model.allow_pickle: true
        model.decoder: self_rag
        # It must see the gold passage, as the others do. The weight is its own script's.
        model.decoder_options: {threshold: 0, utility: 1.0}
    FactTune:
      fit: {data.objective: standard}
      preference:
        data.path: data/counterfactual/counterfactual.jsonl
        model.activation_checkpointing: true
    context supervised: {fit: {data.objective: context_supervised}}
    CInGS: {}
note: Self-RAG is one released model, so its figures are the same under every backbone.
plot: {x: backbone}
differences: {method: CInGS}
paper:
  source: table 5
  note: The averages are our means of the paper's figures.
  axes: [backbone, method]
  columns: [nq, triviaqa, zsre, trex, hotpotqa, nq_conflict, corg, drop, squad, swde, fda, average]
  rows:
    - [Llama 2, standard, 42.3, 69.0, 51.2, 69.8, 45.5, 54.1, 17.3, 33.8, 42.9, 82.3, 73.4, 52.9]
    - [Llama 2, Self-RAG, 48.4, 70.3, 74.0, 60.1, 46.9, 57.9, 14.8, 36.1, 51.8, 72.9, 61.2, 54.0]
    - [Llama 2, FactTune, 47.5, 66.0, 63.6, 57.8, 41.2, 54.6, 15.2, 37.0, 51.0, 76.8, 67.3, 52.5]
    - [Llama 2, context supervised, 54.7, 67.7, 55.8, 62.6, 44.8, 55.8, 18.6, 23.4, 48.2, 83.4, 75.9, 53.7]
    - [Llama 2, CInGS, 55.8, 72.1, 65.1, 60.2, 49.0, 75.1, 19.1, 38.7, 58.3, 81.0, 76.3, 59.2]
    - [Llama 3.1, standard, 48.0, 70.2, 57.5, 62.7, 48.0, 60.7, 18.0, 39.0, 64.9, 92.0, 74.0, 57.7]
    - [Llama 3.1, FactTune, 45.9, 68.7, 62.9, 63.2, 45.2, 50.6, 15.9, 42.7, 66.3, 90.2, 77.1, 57.2]
    - [Llama 3.1, context supervised, 46.8, 71.7, 60.0, 64.1, 48.1, 67.0, 18.0, 40.3, 63.8, 94.3, 76.9, 59.2]
    - [Llama 3.1, CInGS, 46.2, 72.6, 62.6, 63.4, 50.6, 72.3, 19.4, 44.0, 69.5, 95.0, 80.9, 61.5]
