# RoBERTa, XLM-RoBERTa or CamemBERT on a checkpoint's own model.safetensors: bert.yaml with one
# token type and other positions. The binary holds this file as builtin:roberta.yaml.
#
#   export MODEL=$(sluice pull hf:FacebookAI/roberta-base)
#   sluice explain configs/roberta.yaml
version: 1
name: roberta
parameters:
  model: {path: true, env: MODEL}
  pad_id: {file: "${model}/config.json", key: pad_token_id, default: 1}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
constants:
  word_table:
    <<: &checkpoint {file: "${model}/model.safetensors", cast: float32}
    key: [embeddings.word_embeddings.weight, roberta.embeddings.word_embeddings.weight]
  type_table:
    <<: *checkpoint
    key: [embeddings.token_type_embeddings.weight, roberta.embeddings.token_type_embeddings.weight]
  position_table:
    <<: *checkpoint
    key: [embeddings.position_embeddings.weight, roberta.embeddings.position_embeddings.weight]
  pad_id: {value: "${pad_id}", dtype: int64}
nodes:
  # Tokens count up from one past the padding token's id, and that token has the id as its position.
  is_padding: {op: equal, inputs: [input_ids, pad_id]}
  is_token: {op: not, input: is_padding}
  step: {op: cast, input: is_token, to: int64}
  so_far: {op: cum_sum, input: step, axis: 1}
  count: {op: mul, inputs: [so_far, step]}
  position_ids: {op: add, inputs: [count, pad_id]}

  # Every token has type 0, so that row is added to the positions once, at load.
  type: {op: slice, input: type_table, starts: [0], ends: [1]}
  typed_table: {op: add, inputs: [position_table, type]}
  positions: {op: lookup_table, inputs: [typed_table, position_ids]}
  words: {op: lookup_table, inputs: [word_table, input_ids]}
  placed: {op: add, inputs: [words, positions]}
  encoder:
    op: pipeline
    path: bert-stack.yaml
    inputs: [placed, attention_mask]
    parameters: {model: "${model}", base: roberta}
outputs:
  last_hidden_state: encoder
