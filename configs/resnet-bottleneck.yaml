# The branch of a block in ResNet-50 and up: a 3x3 convolution on fewer channels, between two 1x1.
version: 1
parameters:
  weights: {path: true}
  name:
  stride:
inputs:
  x: {dtype: float32, shape: any}
nodes:
  narrow:
    <<: &conv {op: pipeline, path: resnet-conv.yaml}
    input: x
    parameters: {weights: "${weights}", name: "${name}.0"}
  narrow_activated: {op: relu, input: narrow}
  middle:
    <<: *conv
    input: narrow_activated
    parameters: {weights: "${weights}", name: "${name}.1", pad: 1, stride: "${stride}"}
  middle_activated: {op: relu, input: middle}
  wide:
    <<: *conv
    input: middle_activated
    parameters: {weights: "${weights}", name: "${name}.2"}
outputs:
  y: wide
