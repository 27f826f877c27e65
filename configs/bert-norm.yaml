# A checkpoint's layer norm. Those that came from TensorFlow call its weights gamma and beta.
version: 1
parameters:
  weights: {path: true}
  name:
  epsilon:
  base: bert  # what a checkpoint with a head puts before its encoder's names
inputs:
  x: {dtype: float32, shape: any}
constants:
  gain:
    file: ${weights}
    key: ["${name}.weight", "${base}.${name}.weight", "${name}.gamma", "${base}.${name}.gamma"]
    cast: float32
  bias:
    file: ${weights}
    key: ["${name}.bias", "${base}.${name}.bias", "${name}.beta", "${base}.${name}.beta"]
    cast: float32
nodes:
  y: {op: layer_norm, inputs: [x, gain, bias], epsilon: "${epsilon}"}
outputs:
  y: y
