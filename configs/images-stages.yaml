# images.yaml written out, for an ONNX classifier that comes without a preprocessor_config.json. The
# numbers are those of torchvision's first ImageNet models; change them to your model's.
#
#   MODEL=resnet18.onnx LABELS=classes.txt sluice run configs/images-stages.yaml --input photos
version: 1
name: images
parameters:
  model: {path: true, env: MODEL}
  labels: {path: true, env: LABELS}  # a name on each line, or a config.json
inputs:
  image: {dtype: bytes, shape: [rows]}
nodes:
  picture: {op: decode_image, input: image, resize: 256, crop: 224, crop_rounding: even}
  pixels:
    op: normalize_image
    input: picture
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
  logits: {op: onnx, path: "${model}", input: pixels}
  odds: {op: softmax, input: logits}
  best: {op: top_k, input: odds, k: 5, labels: "${labels}"}
outputs:
  labels: best.labels
  scores: best.values
