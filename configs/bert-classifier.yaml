# bert.yaml with the head of a classifier or reranker, which reads each text's first token.
#
#   export MODEL=$(sluice pull hf:cross-encoder/ms-marco-MiniLM-L6-v2)
#   sluice explain configs/bert-classifier.yaml
version: 1
name: bert-classifier
parameters:
  model: {path: true, env: MODEL}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
  token_type_ids: {dtype: int64, shape: [rows, tokens]}
nodes:
  bert:
    op: pipeline
    path: bert.yaml
    inputs: [input_ids, attention_mask, token_type_ids]
    parameters: {model: "${model}"}
  first: {op: slice, input: bert, axes: [1], starts: [0], ends: [1], drop_axes: [1]}
  pooler:
    op: pipeline
    path: bert-dense.yaml
    input: first
    parameters: {weights: "${model}/model.safetensors", name: pooler.dense}
  pooled: {op: tanh, input: pooler}
  classifier:
    op: pipeline
    path: bert-dense.yaml
    input: pooled
    parameters: {weights: "${model}/model.safetensors", name: classifier}
outputs:
  logits: classifier
