# roberta.yaml with the head of a classifier or reranker, which reads each text's first token.
#
#   MODEL=./my-classifier sluice explain configs/roberta-classifier.yaml
version: 1
name: roberta-classifier
parameters:
  model: {path: true, env: MODEL}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
nodes:
  roberta:
    op: pipeline
    path: roberta.yaml
    inputs: [input_ids, attention_mask]
    parameters: {model: "${model}"}
  head:
    op: pipeline
    path: bert-head.yaml
    input: roberta
    parameters:
      weights: ${model}/model.safetensors
      pooler: classifier.dense
      activation: tanh
      classifier: classifier.out_proj
outputs:
  logits: head
