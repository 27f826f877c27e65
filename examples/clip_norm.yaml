# Uses the operator of clip_norm.c, whose first lines say how to build it.
plugins: [libclip_norm.so]
inputs:
  x: {dtype: float32, shape: [rows, width]}
nodes:
  clipped: {op: example_clip_norm, input: x, limit: 5}
outputs:
  y: clipped.y
  norm: clipped.norm
