# A question in, the ten nearest lines of a text file out, with their cosine similarities. The file
# is embedded once, while the pipeline loads. Without CORPUS, it is the demo's sample sentences.
#
#   echo "What should I cook tonight?" | sluice run configs/search.yaml --input -
#   CORPUS=notes.txt sluice serve configs/search.yaml
version: 1
name: search
parameters:
  corpus: {path: true, env: CORPUS, default: ../demos/sentences.txt}
  model: {path: true, env: MODEL, default: "hf:sentence-transformers/all-MiniLM-L6-v2"}
  count: {env: MATCHES, default: 10}
inputs:
  question: {dtype: string, shape: [rows]}
constants:
  corpus: {file: "${corpus}", format: txt, trim: true}
  wanted: {value: "${count}", dtype: int64}
nodes:
  # These read only constants, so they run at load.
  known: {op: model, path: "${model}", input: corpus}
  known_length: {op: reduce_l2, input: known.embedding, axes: [1]}
  known_unit: {op: div, inputs: [known.embedding, known_length]}
  columns: {op: transpose, input: known_unit, perm: [1, 0]}
  size: {op: size, input: corpus}
  k: {op: min, inputs: [wanted, size]}

  asked: {op: model, path: "${model}", input: question}
  asked_length: {op: reduce_l2, input: asked.embedding, axes: [1]}
  asked_unit: {op: div, inputs: [asked.embedding, asked_length]}
  similarity: {op: matmul, inputs: [asked_unit, columns]}
  nearest: {op: top_k, inputs: [similarity, k]}
  lines: {op: gather, inputs: [corpus, nearest.indices]}
outputs:
  lines: lines
  scores: nearest.values
