# Counts the template's whole opening as a sink. It goes on top of attention.yaml, whose results
# prompted it, so it is no part of the plan.
title: What SmolLM2-135M attends to, beyond its template's opening
steps:
  fit: {}
  probe: {model.sink_tokens: 4}
datasets:
  - probe: {data.path: data/small/xquad/test.jsonl, data.name: xquad}
