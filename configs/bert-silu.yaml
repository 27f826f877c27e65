# The activation that config.json calls silu or swish.
version: 1
inputs:
  x: {dtype: float32, shape: any}
nodes:
  gate: {op: sigmoid, input: x}
  y: {op: mul, inputs: [x, gate]}
outputs:
  y: y
