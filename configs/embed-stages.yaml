# What embed.yaml's `model` node stands for, written out and cut into two stages.
#
#   export MODEL=$(sluice pull hf:Xenova/all-MiniLM-L6-v2)
#   sluice explain configs/embed-stages.yaml
version: 1
name: embed
inputs:
  text: {dtype: string, shape: [rows]}
nodes:
  tokens:
    op: tokenize
    input: text
    tokenizer: ${MODEL}/tokenizer.json
    max_tokens: ${MAX_TOKENS:-512}
    group: prepare
  encoder:
    op: onnx
    path: ${MODEL}/onnx/model.onnx
    inputs:
      input_ids: tokens.input_ids
      attention_mask: tokens.attention_mask
      token_type_ids: tokens.token_type_ids
    group: encode
  sentence:
    op: pool
    inputs: [encoder.last_hidden_state, tokens.attention_mask]
    mode: mean
    normalize: true
    group: encode
outputs:
  embedding: sentence
groups:
  prepare:
    replicas: 1
    queue: {capacity: 1024, when_full: block}
  encode:
    batch: {max_tokens: 512, wait: 0ms}
