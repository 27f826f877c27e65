# One of bert-stack.yaml's layers: self-attention, then a feed-forward block.
version: 1
parameters:
  weights: {path: true}
  index:
  heads:
  width:
  epsilon:
  activation:  # a node without its input
  # The checkpoint's names for its parts.
  base: bert
  stack: encoder
  layer: ${stack}.layer.${index}
  query: attention.self.query
  key: attention.self.key
  value: attention.self.value
  projection: attention.output.dense
  attention_norm: attention.output.LayerNorm
  widening: intermediate.dense
  narrowing: output.dense
  output_norm: output.LayerNorm
  checkpoint: {default: {weights: "${weights}", base: "${base}"}}
inputs:
  hidden: {dtype: float32, shape: [rows, tokens, "${width}"]}
  bias: {dtype: float32, shape: [rows, 1, 1, tokens]}
constants:
  same: {value: [0, 0], dtype: int64}  # in a shape, the sizes that the axes had
  one: {value: 1, dtype: int64}
nodes:
  query:
    <<: &dense {op: pipeline, path: bert-dense.yaml}
    input: hidden
    parameters: {<<: "${checkpoint}", name: "${layer}.${query}"}
  key:
    <<: *dense
    input: hidden
    parameters: {<<: "${checkpoint}", name: "${layer}.${key}"}
  value:
    <<: *dense
    input: hidden
    parameters: {<<: "${checkpoint}", name: "${layer}.${value}"}

  # Cutting one token at load finds the depth, and refuses heads that do not divide the width.
  token: {op: constant_of_shape, shape: ["${width}"]}
  token_heads: {op: reshape, input: token, shape: ["${heads}", -1], allowzero: true}
  heads_and_depth: {op: shape, input: token_heads}
  depth: {op: gather, inputs: [heads_and_depth, one]}

  # From [rows, tokens, width] to [rows, heads, tokens, depth]; the keys' last two axes swapped.
  split_shape: {op: concat, inputs: [same, heads_and_depth], axis: 0}
  query_split: {op: reshape, inputs: [query, split_shape]}
  key_split: {op: reshape, inputs: [key, split_shape]}
  value_split: {op: reshape, inputs: [value, split_shape]}
  query_heads: {op: transpose, input: query_split, perm: [0, 2, 1, 3]}
  key_heads: {op: transpose, input: key_split, perm: [0, 2, 3, 1]}
  value_heads: {op: transpose, input: value_split, perm: [0, 2, 1, 3]}

  real_depth: {op: cast, input: depth, to: float32}
  spread: {op: sqrt, input: real_depth}
  scores: {op: matmul, inputs: [query_heads, key_heads]}
  scaled: {op: div, inputs: [scores, spread]}
  masked: {op: add, inputs: [scaled, bias]}
  odds: {op: softmax, input: masked, axis: -1}
  mixed: {op: matmul, inputs: [odds, value_heads]}
  mixed_tokens: {op: transpose, input: mixed, perm: [0, 2, 1, 3]}
  attention: {op: reshape, input: mixed_tokens, shape: [0, 0, "${width}"]}

  projected:
    <<: *dense
    input: attention
    parameters: {<<: "${checkpoint}", name: "${layer}.${projection}"}
  attention_sum: {op: add, inputs: [projected, hidden]}
  attended:
    <<: &norm {op: pipeline, path: bert-norm.yaml}
    input: attention_sum
    parameters: {<<: "${checkpoint}", name: "${layer}.${attention_norm}", epsilon: "${epsilon}"}

  wide:
    <<: *dense
    input: attended
    parameters: {<<: "${checkpoint}", name: "${layer}.${widening}"}
  activated: {<<: "${activation}", input: wide}
  narrow:
    <<: *dense
    input: activated
    parameters: {<<: "${checkpoint}", name: "${layer}.${narrowing}"}
  output_sum: {op: add, inputs: [narrow, attended]}
  output:
    <<: *norm
    input: output_sum
    parameters: {<<: "${checkpoint}", name: "${layer}.${output_norm}", epsilon: "${epsilon}"}
outputs:
  hidden: output
