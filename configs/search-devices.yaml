# search.yaml's job on three devices at once: the CPU cuts questions into tokens and looks up the
# answers, an XPU runs the encoder, and an NPU ranks the corpus. `sluice devices` lists the names.
#
#   echo "What should I cook tonight?" | sluice run configs/search-devices.yaml --input -
#   ENCODE_ON=opencl RANK_ON=openvino:CPU sluice serve configs/search-devices.yaml --trace trace.json
version: 1
name: search
parameters:
  encode_on: {env: ENCODE_ON, default: xpu}
  rank_on: {env: RANK_ON, default: npu}
  corpus: {path: true, env: CORPUS, default: ../demos/sentences.txt}
  model: {path: true, env: MODEL, default: "hf:sentence-transformers/all-MiniLM-L6-v2"}
  count: {env: MATCHES, default: 10}
inputs:
  question: {dtype: string, shape: [rows]}
constants:
  corpus: {file: "${corpus}", format: txt, trim: true}
  wanted: {value: "${count}", dtype: int64}
nodes:
  # These read only constants, so they run at load, where --device says.
  known: {op: model, path: "${model}", input: corpus}
  known_length: {op: reduce_l2, input: known.embedding, axes: [1]}
  known_unit: {op: div, inputs: [known.embedding, known_length]}
  columns: {op: transpose, input: known_unit, perm: [1, 0]}
  size: {op: size, input: corpus}
  k: {op: min, inputs: [wanted, size]}

  asked: {op: model, path: "${model}", input: question, group: encode}
  asked_length: {op: reduce_l2, input: asked.embedding, axes: [1], group: encode}
  asked_unit: {op: div, inputs: [asked.embedding, asked_length], group: encode}
  similarity: {op: matmul, inputs: [asked_unit, columns], group: rank}
  nearest: {op: top_k, inputs: [similarity, k], group: rank}
  lines: {op: gather, inputs: [corpus, nearest.indices]}
outputs:
  lines: lines
  scores: nearest.values
groups:
  encode: {device: "${encode_on}", replicas: 2}
  rank: {device: "${rank_on}"}
