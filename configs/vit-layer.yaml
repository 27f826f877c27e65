# One of vit.yaml's layers. Unlike BERT's, it has no mask, and a norm before each of its two parts.
version: 1
parameters:
  weights: {path: true}
  index:
  heads:
  width:
  epsilon:
  layer: vit.encoder.layer.${index}
inputs:
  hidden: {dtype: float32, shape: [rows, tokens, "${width}"]}
nodes:
  before:
    <<: &norm {op: pipeline, path: bert-norm.yaml}
    input: hidden
    parameters: {weights: "${weights}", name: "${layer}.layernorm_before", epsilon: "${epsilon}"}
  query:
    <<: &dense {op: pipeline, path: bert-dense.yaml}
    input: before
    parameters: {weights: "${weights}", name: "${layer}.attention.attention.query"}
  key:
    <<: *dense
    input: before
    parameters: {weights: "${weights}", name: "${layer}.attention.attention.key"}
  value:
    <<: *dense
    input: before
    parameters: {weights: "${weights}", name: "${layer}.attention.attention.value"}

  query_split: {<<: &split {op: reshape, shape: [0, 0, "${heads}", -1]}, input: query}
  key_split: {<<: *split, input: key}
  value_split: {<<: *split, input: value}
  query_heads: {op: transpose, input: query_split, perm: [0, 2, 1, 3]}
  key_heads: {op: transpose, input: key_split, perm: [0, 2, 3, 1]}
  value_heads: {op: transpose, input: value_split, perm: [0, 2, 1, 3]}
  depth: {op: shape, input: query_split, start: 3}
  real_depth: {op: cast, input: depth, to: float32}
  spread: {op: sqrt, input: real_depth}
  scores: {op: matmul, inputs: [query_heads, key_heads]}
  scaled: {op: div, inputs: [scores, spread]}
  odds: {op: softmax, input: scaled}
  mixed: {op: matmul, inputs: [odds, value_heads]}
  mixed_tokens: {op: transpose, input: mixed, perm: [0, 2, 1, 3]}
  attention: {op: reshape, input: mixed_tokens, shape: [0, 0, "${width}"]}
  projected:
    <<: *dense
    input: attention
    parameters: {weights: "${weights}", name: "${layer}.attention.output.dense"}
  attended: {op: add, inputs: [projected, hidden]}

  after:
    <<: *norm
    input: attended
    parameters: {weights: "${weights}", name: "${layer}.layernorm_after", epsilon: "${epsilon}"}
  wide:
    <<: *dense
    input: after
    parameters: {weights: "${weights}", name: "${layer}.intermediate.dense"}
  activated: {op: gelu, input: wide}
  narrow:
    <<: *dense
    input: activated
    parameters: {weights: "${weights}", name: "${layer}.output.dense"}
  output: {op: add, inputs: [narrow, attended]}
outputs:
  hidden: output
