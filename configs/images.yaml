# JPEG or PNG bytes in, five labels out. The model's own files say how its pictures are prepared.
#
#   sluice serve configs/images.yaml
#   curl localhost:7401/infer --data-binary @cat.jpg
#
# MODEL names another classifier: a folder or hf:ORG/NAME, with ONNX or a built-in family's weights.
version: 1
name: images
parameters:
  model: {path: true, env: MODEL, default: "hf:microsoft/resnet-50"}
inputs:
  image: {dtype: bytes, shape: [rows]}
nodes:
  classifier: {op: model, path: "${model}", input: image}
outputs:
  labels: classifier.labels
  scores: classifier.scores
