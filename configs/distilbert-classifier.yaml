# distilbert.yaml with the head of a classifier or reranker, which reads each text's first token.
#
#   export MODEL=$(sluice pull hf:distilbert/distilbert-base-uncased-finetuned-sst-2-english)
#   sluice explain configs/distilbert-classifier.yaml
version: 1
name: distilbert-classifier
parameters:
  model: {path: true, env: MODEL}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
nodes:
  distilbert:
    op: pipeline
    path: distilbert.yaml
    inputs: [input_ids, attention_mask]
    parameters: {model: "${model}"}
  head:
    op: pipeline
    path: bert-head.yaml
    input: distilbert
    parameters:
      weights: ${model}/model.safetensors
      pooler: pre_classifier
      activation: relu
      classifier: classifier
outputs:
  logits: head
