# DistilBERT on a checkpoint's own model.safetensors: bert.yaml without token types, under other
# names. The binary holds this file as builtin:distilbert.yaml.
#
#   export MODEL=$(sluice pull hf:distilbert/distilbert-base-uncased)
#   sluice explain configs/distilbert.yaml
version: 1
name: distilbert
parameters:
  model: {path: true, env: MODEL}
  # Where config.json is silent, the defaults are those of transformers' DistilBertConfig.
  layers: {file: &config "${model}/config.json", key: n_layers, default: 6}
  heads: {file: *config, key: n_heads, default: 12}
  width: {file: *config, key: dim, default: 768}
inputs:
  input_ids: {dtype: int64, shape: [rows, tokens]}
  attention_mask: {dtype: int64, shape: [rows, tokens]}
constants:
  word_table:
    <<: &checkpoint {file: "${model}/model.safetensors", cast: float32}
    key: [embeddings.word_embeddings.weight, distilbert.embeddings.word_embeddings.weight]
  position_table:
    <<: *checkpoint
    key: [embeddings.position_embeddings.weight, distilbert.embeddings.position_embeddings.weight]
nodes:
  size: {op: shape, input: input_ids}
  end: {op: slice, input: size, starts: [1], ends: [2]}
  positions: {op: slice, inputs: {x: position_table, ends: end}, starts: [0]}
  words: {op: lookup_table, inputs: [word_table, input_ids]}
  placed: {op: add, inputs: [words, positions]}
  encoder:
    op: pipeline
    path: bert-stack.yaml
    inputs: [placed, attention_mask]
    parameters:
      model: ${model}
      layers: ${layers}
      heads: ${heads}
      width: ${width}
      epsilon: 1e-12
      activation_key: activation
      base: distilbert
      names:
        stack: transformer
        query: attention.q_lin
        key: attention.k_lin
        value: attention.v_lin
        projection: attention.out_lin
        attention_norm: sa_layer_norm
        widening: ffn.lin1
        narrowing: ffn.lin2
        output_norm: output_layer_norm
outputs:
  last_hidden_state: encoder
