# Figure 4: the score as the training set grows.
#   python run.py study --config configs/studies/data_scaling.yaml
title: Amount of training data
steps:
  fit: {}
  test: {}
grid:
  backbone:
    Llama 3.1: {fit: {config: models/llama3_1_8b.yaml}}
  rows:
    1000: {fit: {data.sample: 1000}}
    5000: {fit: {data.sample: 5000}}
    10000: {fit: {data.sample: 10000}}
    20000: {fit: {data.sample: 20000}}
    all: {}
plot: {kind: lines}
paper:
  source: figure 4
  note: >-
    It is a plot without figures, in which the average rises about linearly up to 29,000 rows.
    The sizes here are our choice, and each is a random sample that holds the smaller ones.
