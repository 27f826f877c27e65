# A vision transformer's classifier on a checkpoint's own model.safetensors, with the input and
# output of its ONNX export. The binary holds this file as builtin:vit.yaml.
#
#   export MODEL=$(sluice pull hf:google/vit-base-patch16-224)
#   sluice explain configs/vit.yaml
version: 1
name: vit
parameters:
  model: {path: true, env: MODEL}
  # Where config.json is silent, the defaults are those of transformers' ViTConfig.
  layers: {file: &config "${model}/config.json", key: num_hidden_layers, default: 12}
  heads: {file: *config, key: num_attention_heads, default: 12}
  width: {file: *config, key: hidden_size, default: 768}
  epsilon: {file: *config, key: layer_norm_eps, default: 1e-12}
  channels: {file: *config, key: num_channels, default: 3}
  side: {file: *config, key: image_size, default: 224}
  patch: {file: *config, key: patch_size, default: 16}
  # These only refuse the variants that would need other nodes.
  activation: {file: *config, key: hidden_act, default: gelu, choices: [gelu]}
  biased: {file: *config, key: qkv_bias, default: true, choices: [true]}
  weights: ${model}/model.safetensors
inputs:
  pixel_values: {dtype: float32, shape: [rows, "${channels}", "${side}", "${side}"]}
constants:
  filters:
    <<: &checkpoint {file: "${weights}", cast: float32}
    key: vit.embeddings.patch_embeddings.projection.weight
  bias: {<<: *checkpoint, key: vit.embeddings.patch_embeddings.projection.bias}
  class_token: {<<: *checkpoint, key: vit.embeddings.cls_token}
  positions: {<<: *checkpoint, key: vit.embeddings.position_embeddings}
  ones: {value: [1, 1], dtype: int64}
nodes:
  grid: {op: conv, inputs: [pixel_values, filters, bias], strides: ["${patch}", "${patch}"]}
  listed: {op: reshape, input: grid, shape: [0, 0, -1]}
  patches: {op: transpose, input: listed, perm: [0, 2, 1]}
  rows: {op: shape, input: pixel_values, end: 1}
  one_each: {op: concat, inputs: [rows, ones], axis: 0}
  class_tokens: {op: expand, inputs: [class_token, one_each]}
  tokens: {op: concat, inputs: [class_tokens, patches], axis: 1}
  placed: {op: add, inputs: [tokens, positions]}
  layer:
    op: pipeline
    path: vit-layer.yaml
    repeat: ${layers}
    input: placed
    parameters: {weights: "${weights}", heads: "${heads}", width: "${width}", epsilon: "${epsilon}"}
  first: {op: slice, input: layer, axes: [1], starts: [0], ends: [1], drop_axes: [1]}
  normed:
    op: pipeline
    path: bert-norm.yaml
    input: first
    parameters: {weights: "${weights}", name: vit.layernorm, epsilon: "${epsilon}"}
  classifier:
    op: pipeline
    path: bert-dense.yaml
    input: normed
    parameters: {weights: "${weights}", name: classifier}
outputs:
  logits: classifier
