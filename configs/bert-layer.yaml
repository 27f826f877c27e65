# One of bert.yaml's layers: self-attention, then a feed-forward block.
version: 1
parameters:
  weights: {path: true}
  index:
  heads:
  width:
  epsilon:
  activation:
    choices:
      gelu: {op: gelu}
      gelu_python: {op: gelu}
      gelu_new: {op: gelu, approximate: tanh}
      gelu_fast: {op: gelu, approximate: tanh}
      gelu_pytorch_tanh: {op: gelu, approximate: tanh}
      relu: {op: relu}
      silu: {op: pipeline, path: bert-silu.yaml}
      swish: {op: pipeline, path: bert-silu.yaml}
  layer: encoder.layer.${index}
inputs:
  hidden: {dtype: float32, shape: [rows, tokens, "${width}"]}
  bias: {dtype: float32, shape: [rows, 1, 1, tokens]}
constants:
  width: {value: "${width}", dtype: int64}
  heads: {value: "${heads}", dtype: int64}
  same: {value: 0, dtype: int64}  # in a shape, the size that the axis had
nodes:
  query:
    <<: &dense {op: pipeline, path: bert-dense.yaml}
    input: hidden
    parameters: {weights: "${weights}", name: "${layer}.attention.self.query"}
  key:
    <<: *dense
    input: hidden
    parameters: {weights: "${weights}", name: "${layer}.attention.self.key"}
  value:
    <<: *dense
    input: hidden
    parameters: {weights: "${weights}", name: "${layer}.attention.self.value"}

  # From [rows, tokens, width] to [rows, heads, tokens, depth]; the keys' last two axes swapped.
  depth: {op: div, inputs: [width, heads]}
  split_shape: {op: stack, inputs: [same, same, heads, depth], axis: 0}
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
    parameters: {weights: "${weights}", name: "${layer}.attention.output.dense"}
  attention_sum: {op: add, inputs: [projected, hidden]}
  attended:
    <<: &norm {op: pipeline, path: bert-norm.yaml}
    input: attention_sum
    parameters:
      weights: ${weights}
      name: ${layer}.attention.output.LayerNorm
      epsilon: ${epsilon}

  wide:
    <<: *dense
    input: attended
    parameters: {weights: "${weights}", name: "${layer}.intermediate.dense"}
  activated: {<<: "${activation}", input: wide}
  narrow:
    <<: *dense
    input: activated
    parameters: {weights: "${weights}", name: "${layer}.output.dense"}
  output_sum: {op: add, inputs: [narrow, attended]}
  output:
    <<: *norm
    input: output_sum
    parameters: {weights: "${weights}", name: "${layer}.output.LayerNorm", epsilon: "${epsilon}"}
outputs:
  hidden: output
