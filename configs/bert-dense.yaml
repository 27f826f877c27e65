# A checkpoint's linear layer, whose matrix is stored as [outputs, inputs].
version: 1
parameters:
  weights: {path: true}
  name:
  base: bert  # what a checkpoint with a head puts before its encoder's names
inputs:
  x: {dtype: float32, shape: any}
constants:
  weight: {file: "${weights}", key: ["${name}.weight", "${base}.${name}.weight"], cast: float32}
  bias: {file: "${weights}", key: ["${name}.bias", "${base}.${name}.bias"], cast: float32}
nodes:
  matrix: {op: transpose, input: weight, perm: [1, 0]}
  product: {op: matmul, inputs: [x, matrix]}
  y: {op: add, inputs: [product, bias]}
outputs:
  y: y
