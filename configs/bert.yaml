# BERT on a checkpoint's own model.safetensors, with the inputs and output of its ONNX export. The
# binary holds this file as builtin:bert.yaml, and runs it for a model folder that has no export.
#
#   export MODEL=$(sluice pull hf:intfloat/e5-small-v2)
#   sluice explain configs/bert.yaml
version: 1
name: bert
parameters:
  model: {path: true, env: MODEL}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
  token_type_ids: {dtype: int64, shape: [rows, tokens]}
constants:
  word_table:
    <<: &checkpoint {file: "${model}/model.safetensors", cast: float32}
    key: [embeddings.word_embeddings.weight, bert.embeddings.word_embeddings.weight]
  type_table:
    <<: *checkpoint
    key: [embeddings.token_type_embeddings.weight, bert.embeddings.token_type_embeddings.weight]
  position_table:
    <<: *checkpoint
    key: [embeddings.position_embeddings.weight, bert.embeddings.position_embeddings.weight]
nodes:
  size: {op: shape, input: input_ids}
  end: {op: slice, input: size, starts: [1], ends: [2]}
  positions: {op: slice, inputs: {x: position_table, ends: end}, starts: [0]}
  words: {op: lookup_table, inputs: [word_table, input_ids]}
  types: {op: lookup_table, inputs: [type_table, token_type_ids]}
  typed: {op: add, inputs: [words, types]}
  placed: {op: add, inputs: [typed, positions]}
  encoder:
    op: pipeline
    path: bert-stack.yaml
    inputs: [placed, attention_mask]
    parameters: {model: "${model}"}
outputs:
  last_hidden_state: encoder
