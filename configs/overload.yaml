# A recommender in three stages with short rings, for `demos/run overload`. Its costly stage has one
# replica, so it is the bottleneck on any number of cores. The weights are made up.
#
#   sluice bench configs/overload.yaml --rate 100000 --timeout 100ms
version: 1
inputs:
  user: {dtype: int64, shape: [rows]}  # from 0 to 999
constants:
  users_shape: {value: [1000, 128], dtype: int64}
  mixing_shape: {value: [128, 128], dtype: int64}
  items_shape: {value: [128, 4096], dtype: int64}
nodes:
  users: {op: pipeline, path: noise.yaml, input: users_shape}
  mixing: {op: pipeline, path: noise.yaml, input: mixing_shape, parameters: {seed: 2}}
  items: {op: pipeline, path: noise.yaml, input: items_shape, parameters: {seed: 3}}

  profile: {op: lookup_table, inputs: [users, user], group: encode}
  mixed: {op: matmul, inputs: [profile, mixing], group: encode}
  taste: {op: tanh, input: mixed, group: encode}
  scores: {op: matmul, inputs: [taste, items], group: score}
  odds: {op: softmax, input: scores, group: pick}
  best: {op: top_k, input: odds, k: 5, group: pick}
outputs:
  item: best.indices
  probability: best.values
groups:
  encode: &stage
    batch: {max_rows: 32}
    queue: {capacity: 32, when_full: block}
  score: {<<: *stage, replicas: 1}
  pick: *stage
