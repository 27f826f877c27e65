# A ResNet classifier on a transformers checkpoint's own model.safetensors, with the input and output
# of its ONNX export. The binary holds this file as builtin:resnet.yaml.
#
#   export MODEL=$(sluice pull hf:microsoft/resnet-50)
#   sluice explain configs/resnet.yaml
version: 1
name: resnet
parameters:
  model: {path: true, env: MODEL}
  # Where config.json is silent, the defaults are those of transformers' ResNetConfig.
  kind: {file: &config "${model}/config.json", key: layer_type, default: bottleneck}
  # A bottleneck widens the first stage's input, so that stage's shortcut needs a projection too.
  widens: {default: "${kind}", choices: {basic: false, bottleneck: true}}
  depth_0: {file: *config, key: depths.0}
  depth_1: {file: *config, key: depths.1}
  depth_2: {file: *config, key: depths.2}
  depth_3: {file: *config, key: depths.3}
  channels: {file: *config, key: num_channels, default: 3}
  # These only refuse the variants that would need other nodes.
  depth_4: {file: *config, key: depths.4, default: none, choices: [none]}
  activation: {file: *config, key: hidden_act, default: relu, choices: [relu]}
  early_stride: {file: *config, key: downsample_in_first_stage, default: false, choices: [false]}
  outer_stride: {file: *config, key: downsample_in_bottleneck, default: false, choices: [false]}
  weights: ${model}/model.safetensors
  shared: {default: {weights: "${weights}", kind: "${kind}"}}
inputs:
  pixel_values: {dtype: float32, shape: [rows, "${channels}", height, width]}
nodes:
  stem:
    op: pipeline
    path: resnet-conv.yaml
    input: pixel_values
    parameters: {weights: "${weights}", name: resnet.embedder.embedder, stride: 2, pad: 3}
  activated: {op: relu, input: stem}
  pooled: {op: max_pool, input: activated, kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1]}
  stage_0:
    <<: &blocks {op: pipeline, path: resnet-block.yaml}
    input: pooled
    repeat: ${depth_0}
    parameters: {<<: "${shared}", stage: 0, first_stride: 1, first_projects: "${widens}"}
  stage_1: {<<: *blocks, input: stage_0, repeat: "${depth_1}", parameters: {<<: "${shared}", stage: 1}}
  stage_2: {<<: *blocks, input: stage_1, repeat: "${depth_2}", parameters: {<<: "${shared}", stage: 2}}
  stage_3: {<<: *blocks, input: stage_2, repeat: "${depth_3}", parameters: {<<: "${shared}", stage: 3}}
  mean: {op: global_average_pool, input: stage_3}
  features: {op: flatten, input: mean}
  classifier:
    op: pipeline
    path: bert-dense.yaml
    input: features
    parameters: {weights: "${weights}", name: classifier.1}
outputs:
  logits: classifier
