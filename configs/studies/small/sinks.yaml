# Does the result depend on the number of fixed sinks? This counts the template's whole opening as
# one. It goes on top of attention.yaml.
title: What SmolLM2-135M attends to, beyond its template's opening
steps:
  probe: {data.limit: 50, model.sink_tokens: 4}
datasets:
  - probe: {data.path: data/small/xquad/test.jsonl, data.name: xquad}
seeds: [1]
panels: [xquad context]
