# A checkpoint's convolution and the batch norm after it.
version: 1
parameters:
  weights: {path: true}
  name:
  stride: 1
  pad: 0
inputs:
  x: {dtype: float32, shape: any}
constants:
  filters: {<<: &checkpoint {file: "${weights}", cast: float32}, key: "${name}.convolution.weight"}
  gain: {<<: *checkpoint, key: "${name}.normalization.weight"}
  bias: {<<: *checkpoint, key: "${name}.normalization.bias"}
  mean: {<<: *checkpoint, key: "${name}.normalization.running_mean"}
  variance: {<<: *checkpoint, key: "${name}.normalization.running_var"}
nodes:
  conv:
    op: conv
    inputs: [x, filters]
    strides: ["${stride}", "${stride}"]
    pads: ["${pad}", "${pad}", "${pad}", "${pad}"]
  y: {op: batch_normalization, inputs: [conv, gain, bias, mean, variance]}
outputs:
  y: y
