# Transposes a matrix of a table and multiplies it by a mask, element by element.
# `demos/run fusion` serves it beside a copy that differs only in its group's `fuse`. The numbers
# are made up and stay in the server, so that the socket is not what is measured.
#
#   sluice explain configs/transpose-mul.yaml
version: 1
inputs:
  id: {dtype: int64, shape: [rows]}  # from 0 to 7
constants:
  size: {value: [8, 256, 256], dtype: int64}
  one: {value: [256, 256], dtype: int64}
nodes:
  table: {op: pipeline, path: noise.yaml, input: size}
  mask: {op: pipeline, path: noise.yaml, input: one, parameters: {seed: 2}}
  x: {op: lookup_table, inputs: [table, id], group: all}
  turned: {op: transpose, input: x, perm: [0, 2, 1], group: all}
  masked: {op: mul, inputs: [turned, mask], group: all}
  # All is computed, but only a corner is sent back.
  corner: {op: slice, input: masked, axes: [1, 2], starts: [0, 0], ends: [1, 4], group: all}
outputs:
  corner: corner
groups:
  all: {fuse: true, batch: {max_rows: 16}}
