# Made-up numbers from -1 to 1, the same on every run, for the demos' tables and weights. Inlined
# with a constant `shape`, it is computed at load. Number i is (a*i + seed)^2 modulo a prime.
version: 1
parameters:
  seed: 1
inputs:
  shape: {dtype: int64, shape: [axes], rows: false}
constants:
  zero: {value: 0, dtype: int64}
  a: {value: 1299709, dtype: int64}
  prime: {value: 16777213, dtype: int64}
  seed: {value: "${seed}", dtype: int64}
nodes:
  count: {op: reduce_prod, input: shape, keepdims: false}
  span: {op: mul, inputs: [count, a]}
  end: {op: add, inputs: [seed, span]}
  steps: {op: range, inputs: [seed, end, a]}
  roots: {op: mod, inputs: [steps, prime]}
  squares: {op: mul, inputs: [roots, roots]}
  residues: {op: mod, inputs: [squares, prime]}
  reals: {op: cast, input: residues, to: float32}
  flat: {op: scale, input: reals, factor: 1.1920929e-7, bias: -1}
  y: {op: reshape, inputs: [flat, shape]}
outputs:
  y: y
