# The ten items that suit each user best. Write the sample tables, then ask for three users:
#
#   python3 configs/make_samples.py recommend
#   sluice run configs/recommend.yaml --input configs/samples/recommend/user.npy --output -
version: 1
name: recommend
inputs:
  user: {dtype: int64, shape: [rows]}
constants:
  users: {file: samples/recommend/users.npy}
  items: {file: samples/recommend/items.npy}
nodes:
  # User 0 stands for an unknown one, for whom all items are equally likely.
  profile: {op: lookup_table, inputs: [users, user], padding_index: 0}
  items_t: {op: transpose, input: items, perm: [1, 0]}
  scores:  {op: matmul, inputs: [profile, items_t], group: rank}
  odds:    {op: softmax, input: scores, axis: -1, group: rank}
  best:    {op: top_k, input: odds, k: 10, group: rank}
outputs:
  item: best.indices
  probability: best.values
groups:
  rank:
    device: cpu
    batch: {max_rows: 64, wait: 0ms}
    queue: {capacity: 256, when_full: block}
