# Multi-head self-attention, written the obvious way: 4 heads of 32 move into the batch axis and
# back with split and concat. `sluice explain configs/attention.yaml` shows what that becomes.
#
#   python3 configs/make_samples.py attention
#   sluice bench configs/attention.yaml --input configs/samples/attention/x.npy
version: 1
name: attention
inputs:
  x: {dtype: float32, shape: [rows, tokens, 128]}
constants:
  w_query: {file: samples/attention/w_query.npy}
  w_key: {file: samples/attention/w_key.npy}
  w_value: {file: samples/attention/w_value.npy}
  w_out: {file: samples/attention/w_out.npy}
  b_out: {file: samples/attention/b_out.npy}
nodes:
  q: {op: matmul, inputs: [x, w_query]}
  k: {op: matmul, inputs: [x, w_key]}
  v: {op: matmul, inputs: [x, w_value]}

  # [rows, tokens, 128] to [4 * rows, tokens, 32]
  q_split: {op: split, input: q, axis: 2, parts: 4}
  k_split: {op: split, input: k, axis: 2, parts: 4}
  v_split: {op: split, input: v, axis: 2, parts: 4}
  q_heads: {op: concat, inputs: [q_split.0, q_split.1, q_split.2, q_split.3], axis: 0}
  k_heads: {op: concat, inputs: [k_split.0, k_split.1, k_split.2, k_split.3], axis: 0}
  v_heads: {op: concat, inputs: [v_split.0, v_split.1, v_split.2, v_split.3], axis: 0}

  k_turned: {op: transpose, input: k_heads, perm: [0, 2, 1]}
  scores: {op: matmul, inputs: [q_heads, k_turned]}
  scaled: {op: scale, input: scores, factor: 0.1767766953}  # 1 / sqrt(32)
  weights: {op: softmax, input: scaled, axis: -1}
  mixed: {op: matmul, inputs: [weights, v_heads]}

  # And back to [rows, tokens, 128]
  heads: {op: split, input: mixed, axis: 0, parts: 4}
  joined: {op: concat, inputs: [heads.0, heads.1, heads.2, heads.3], axis: 2}
  projected: {op: matmul, inputs: [joined, w_out]}
  y: {op: add, inputs: [projected, b_out]}
outputs:
  y: y
