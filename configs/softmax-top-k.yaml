# Finds the five likeliest of 30,522 words, from a row of a table of logits.
# `demos/run fusion` serves it beside a copy that differs only in its group's `fuse`. The numbers
# are made up and stay in the server, so that the socket is not what is measured.
#
#   sluice explain configs/softmax-top-k.yaml
version: 1
inputs:
  id: {dtype: int64, shape: [rows]}  # from 0 to 15
constants:
  size: {value: [16, 30522], dtype: int64}
nodes:
  table: {op: pipeline, path: noise.yaml, input: size}
  x: {op: lookup_table, inputs: [table, id], group: all}
  odds: {op: softmax, input: x, group: all}
  best: {op: top_k, input: odds, k: 5, group: all}
outputs:
  word: best.indices
  probability: best.values
groups:
  all: {fuse: true, batch: {max_rows: 32}}
