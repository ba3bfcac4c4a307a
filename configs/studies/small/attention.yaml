# The attention probe on the backbones of photographs.yaml. It goes on top of base.yaml.
title: What SmolLM2-135M attends to
steps:
  fit: {data.limit: 320, model.learning_rate: 1.0e-4}
  probe: {data.limit: 50}
datasets:
  # Reliance takes two more passes, so it is measured on one dataset.
  - probe: {data.path: data/small/xquad/test.jsonl, data.name: xquad, model.causal: true}
  - probe: {data.path: data/small/nq/test.jsonl, data.name: nq}
  - probe: {data.path: data/small/nq_swap/test.jsonl, data.name: nq_swap}
grid:
  model:
    standard:
      fit: {data.objective: standard}
      probe: {data.context_side: input, data.answer_marker: ""}
    CInGS: {}
seeds: [1, 2, 3]
measures: [context, response, other, context_mass, context_peak, context_with_sinks]
differences: {model: CInGS}
panels: [average context, average response, average other]
