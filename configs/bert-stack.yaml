# What BERT and its relatives do with their summed embeddings: a norm, and then the layers.
version: 1
parameters:
  model: {path: true}
  base: bert  # what a checkpoint with a head puts before its encoder's names
  names: {default: {}}  # those of bert-layer.yaml that the family spells otherwise
  # Where config.json is silent, the defaults are those of transformers' BertConfig.
  layers: {file: &config "${model}/config.json", key: num_hidden_layers, default: 12}
  heads: {file: *config, key: num_attention_heads, default: 12}
  width: {file: *config, key: hidden_size, default: 768}
  epsilon: {file: *config, key: layer_norm_eps, default: 1e-12}
  activation_key: hidden_act
  activation:
    file: *config
    key: ${activation_key}
    default: gelu
    choices:
      gelu: {op: gelu}
      gelu_python: {op: gelu}
      gelu_new: {op: gelu, approximate: tanh}
      gelu_fast: {op: gelu, approximate: tanh}
      gelu_pytorch_tanh: {op: gelu, approximate: tanh}
      relu: {op: relu}
      silu: {op: pipeline, path: bert-silu.yaml}
      swish: {op: pipeline, path: bert-silu.yaml}
  # These only refuse the variants that would need other nodes.
  positions: {file: *config, key: position_embedding_type, default: absolute, choices: [absolute]}
  decoder: {file: *config, key: is_decoder, default: false, choices: [false]}
  weights: ${model}/model.safetensors
inputs:
  x: {dtype: float32, shape: any}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
constants:
  zero: {value: 0, dtype: int64}
  one: {value: 1, dtype: int64}
nodes:
  embeddings:
    op: pipeline
    path: bert-norm.yaml
    input: x
    parameters:
      weights: ${weights}
      base: ${base}
      name: embeddings.LayerNorm
      epsilon: ${epsilon}

  size: {op: shape, input: attention_mask}
  rows: {op: gather, inputs: [size, zero]}
  tokens: {op: gather, inputs: [size, one]}

  # What attention adds to a key's score: 0 for a token, and the lowest float32 for padding.
  mask: {op: cast, input: attention_mask, to: float32}
  penalty: {op: scale, input: mask, bias: -1, factor: 3.4028234e38, bias_after: false}
  bias_shape: {op: stack, inputs: [rows, one, one, tokens], axis: 0}
  bias: {op: reshape, inputs: [penalty, bias_shape], allowzero: true}

  layer:
    op: pipeline
    path: bert-layer.yaml
    repeat: ${layers}
    inputs: {hidden: embeddings, bias: bias}
    parameters:
      <<: ${names}
      weights: ${weights}
      base: ${base}
      heads: ${heads}
      width: ${width}
      epsilon: ${epsilon}
      activation: ${activation}
outputs:
  hidden: layer.hidden
