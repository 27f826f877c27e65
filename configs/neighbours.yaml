# The five items nearest to a user, across two devices: the CPU looks the user up, an accelerator
# measures the distance to every item, and the CPU picks the nearest. The tables are made up.
# `demos/run devices` serves it, and `sluice devices` lists the names for DEVICE.
#
#   DEVICE=opencl sluice bench configs/neighbours.yaml
version: 1
parameters:
  device: {env: DEVICE, default: xpu}
inputs:
  user: {dtype: int64, shape: [rows]}  # from 0 to 999
constants:
  users_shape: {value: [1000, 1, 32], dtype: int64}
  items_shape: {value: [512, 32], dtype: int64}
nodes:
  users: {op: pipeline, path: noise.yaml, input: users_shape}
  items: {op: pipeline, path: noise.yaml, input: items_shape, parameters: {seed: 2}}

  taste: {op: lookup_table, inputs: [users, user], group: look_up}
  offsets: {op: sub, inputs: [taste, items], group: compare}
  gaps: {op: abs, input: offsets, group: compare}
  distances: {op: reduce_sum, input: gaps, axes: [2], keepdims: false, group: compare}
  nearest: {op: top_k, input: distances, k: 5, largest: false, group: pick}
outputs:
  item: nearest.indices
  distance: nearest.values
groups:
  look_up: {device: cpu}
  compare: {device: "${device}", replicas: 2, batch: {max_rows: 64}}
  pick: {device: cpu}
