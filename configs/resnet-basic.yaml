# The branch of a block in ResNet-18 and ResNet-34: two 3x3 convolutions.
version: 1
parameters:
  weights: {path: true}
  name:
  stride:
inputs:
  x: {dtype: float32, shape: any}
nodes:
  first:
    <<: &conv {op: pipeline, path: resnet-conv.yaml}
    input: x
    parameters: {weights: "${weights}", name: "${name}.0", pad: 1, stride: "${stride}"}
  activated: {op: relu, input: first}
  second:
    <<: *conv
    input: activated
    parameters: {weights: "${weights}", name: "${name}.1", pad: 1}
outputs:
  y: second
