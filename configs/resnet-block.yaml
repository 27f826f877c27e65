# One of resnet.yaml's residual blocks. Only a stage's first one shrinks and widens the picture.
version: 1
parameters:
  weights: {path: true}
  kind:
  stage:
  index:
  first_stride: 2
  first_projects: true
  name: resnet.encoder.stages.${stage}.layers.${index}
  stride: {default: "${index}", choices: {0: "${first_stride}"}, otherwise: 1}
  projects: {default: "${index}", choices: {0: "${first_projects}"}, otherwise: false}
  shortcut:
    default: ${projects}
    choices:
      false: {op: identity}
      true:
        op: pipeline
        path: resnet-conv.yaml
        parameters: {weights: "${weights}", name: "${name}.shortcut", stride: "${stride}"}
inputs:
  x: {dtype: float32, shape: any}
nodes:
  shortcut: {<<: "${shortcut}", input: x}
  branch:
    op: pipeline
    path: resnet-${kind}.yaml
    input: x
    parameters: {weights: "${weights}", name: "${name}.layer", stride: "${stride}"}
  sum: {op: add, inputs: [branch, shortcut]}
  y: {op: relu, input: sum}
outputs:
  x: y
