# How far answers fall without their passage. It goes on top of attention.yaml, and shares its runs.
title: What SmolLM2-135M relies on
defaults:
  probe: {model.causal: true}
datasets:
  - probe: {data.path: data/small/xquad/test.jsonl, data.name: xquad}
measures: [fall_if_removed, fall_if_swapped]
panels: [xquad fall_if_removed, xquad fall_if_swapped]
