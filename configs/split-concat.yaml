# Splits a row of a table into four heads and joins them along another axis.
# `demos/run fusion` serves it beside a copy that differs only in its group's `fuse`. The numbers
# are made up and stay in the server, so that the socket is not what is measured.
#
#   sluice explain configs/split-concat.yaml
version: 1
inputs:
  id: {dtype: int64, shape: [rows]}  # from 0 to 63
constants:
  size: {value: [64, 50, 128], dtype: int64}
nodes:
  table: {op: pipeline, path: noise.yaml, input: size}
  x: {op: lookup_table, inputs: [table, id], group: all}
  heads: {op: split, input: x, axis: 2, parts: 4, group: all}
  joined: {op: concat, inputs: [heads.0, heads.1, heads.2, heads.3], axis: 1, group: all}
  # All is computed, but only a corner is sent back.
  corner: {op: slice, input: joined, axes: [1, 2], starts: [-1, -4], ends: [200, 32], group: all}
outputs:
  corner: corner
groups:
  all: {fuse: true, batch: {max_rows: 128}}
