# Sentence embeddings from a model on the Hugging Face hub, downloaded on first use.
#
#   sluice run configs/embed.yaml --input sentences.txt --output -
version: 1
name: embed
inputs:
  text: {dtype: string, shape: [rows]}
nodes:
  encoder: {op: model, path: "hf:Xenova/all-MiniLM-L6-v2", input: text, pooling: mean}
outputs:
  embedding: encoder.embedding
