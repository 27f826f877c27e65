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
  head:
    op: pipeline
    path: bert-head.yaml
    input: bert
    parameters:
      weights: ${model}/model.safetensors
      pooler: pooler.dense
      activation: tanh
      classifier: classifier
outputs:
  logits: head
