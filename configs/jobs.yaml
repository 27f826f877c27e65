# Embeds texts as durable jobs. Start as many workers as you like; see docs/nats.md.
#
#   nats-server -js &
#   sluice serve configs/jobs.yaml --nats nats://127.0.0.1:4222
version: 1
name: embed
inputs:
  text: {dtype: string, shape: [rows]}
nodes:
  encoder: {op: model, input: text, path: "${MODEL:-hf:Xenova/all-MiniLM-L6-v2}"}
outputs:
  embedding: encoder.embedding
sources:
  texts: {kind: jetstream, subject: texts, ack_wait: 5s}
sinks:
  vectors: {kind: jetstream, subject: vectors}
