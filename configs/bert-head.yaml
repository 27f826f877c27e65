# The head of a classifier or reranker: two linear layers on each text's first token.
version: 1
parameters:
  weights: {path: true}
  pooler:  # the first layer's name in the checkpoint
  activation:
  classifier:  # the second's
inputs:
  hidden: {dtype: float32, shape: any}
nodes:
  first: {op: slice, input: hidden, axes: [1], starts: [0], ends: [1], drop_axes: [1]}
  pooler:
    op: pipeline
    path: bert-dense.yaml
    input: first
    parameters: {weights: "${weights}", name: "${pooler}"}
  pooled: {op: "${activation}", input: pooler}
  classifier:
    op: pipeline
    path: bert-dense.yaml
    input: pooled
    parameters: {weights: "${weights}", name: "${classifier}"}
outputs:
  logits: classifier
