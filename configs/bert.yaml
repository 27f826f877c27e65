# BERT on a checkpoint's own model.safetensors, with the inputs and output of its ONNX export. The
# binary holds this file as builtin:bert.yaml, and runs it for a model folder that has no export.
#
#   export MODEL=$(sluice pull hf:intfloat/e5-small-v2)
#   sluice explain configs/bert.yaml
version: 1
name: bert
parameters:
  model: {path: true, env: MODEL}
  # Where config.json is silent, the defaults are those of transformers' BertConfig.
  layers: {file: &config "${model}/config.json", key: num_hidden_layers, default: 12}
  heads: {file: *config, key: num_attention_heads, default: 12}
  width: {file: *config, key: hidden_size, default: 768}
  epsilon: {file: *config, key: layer_norm_eps, default: 1e-12}
  activation:
    file: *config
    key: hidden_act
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
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
  token_type_ids: {dtype: int64, shape: [rows, tokens]}
constants:
  word_table:
    <<: &checkpoint {file: "${weights}", cast: float32}
    key: [embeddings.word_embeddings.weight, bert.embeddings.word_embeddings.weight]
  type_table:
    <<: *checkpoint
    key: [embeddings.token_type_embeddings.weight, bert.embeddings.token_type_embeddings.weight]
  position_table:
    <<: *checkpoint
    key: [embeddings.position_embeddings.weight, bert.embeddings.position_embeddings.weight]
  zero: {value: 0, dtype: int64}
  one: {value: 1, dtype: int64}
nodes:
  size: {op: shape, input: input_ids}
  rows: {op: gather, inputs: [size, zero]}
  tokens: {op: gather, inputs: [size, one]}
  end: {op: stack, input: tokens, axis: 0}

  words: {op: lookup_table, inputs: [word_table, input_ids]}
  types: {op: lookup_table, inputs: [type_table, token_type_ids]}
  positions: {op: slice, inputs: {x: position_table, ends: end}, starts: [0]}
  typed: {op: add, inputs: [words, types]}
  placed: {op: add, inputs: [typed, positions]}
  embeddings:
    op: pipeline
    path: bert-norm.yaml
    input: placed
    parameters: {weights: "${weights}", name: embeddings.LayerNorm, epsilon: "${epsilon}"}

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
      weights: ${weights}
      heads: ${heads}
      width: ${width}
      epsilon: ${epsilon}
      activation: ${activation}
outputs:
  last_hidden_state: layer.hidden
