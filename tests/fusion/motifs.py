"""Draws random graphs from motifs: single operators, and the patterns that rules look for.

Near misses come about in two ways. Each motif varies past what its rule accepts; and any value may
become an output, gain a second reader, or lie on the border between two groups.
"""

import contextlib
import math

from bounded import APPROXIMATION, FLOATS, INTEGERS, Unfit, working_eps
from drafts import Draft, is_fixed

NUMBERS = FLOATS + INTEGERS
FAR = 2**63 - 1


def need(condition):
    if not condition:
        raise Unfit


def spelt(g, axis, rank):
    return axis - rank if g.chance(0.5) else axis


def any_axis(g, x, last=0.0):
    axes = [i for i, n in enumerate(x.shape) if not (g.spares_rows and n == g.rows)]
    return spelt(g, g.pick(*(axes[-1:] if g.chance(last) else axes)), x.rank)


def fixed_axis(g, x):
    return spelt(g, g.pick(*(i for i, n in enumerate(x.shape) if is_fixed(n))), x.rank)


def permutation(g, rank):
    return g.random.sample(range(rank), rank)


def operand(g, dtype, shape, span=None, constant=None):
    """A value of that shape, from the graph if it has one; sizes without a name become 1."""
    alike = [v for v in g.values if (v.dtype, v.shape) == (dtype, shape)]
    if alike and not span and not constant and g.chance(0.4):
        return g.pick(*alike)
    shape = [n if g.is_named(n) else 1 for n in shape]
    return g.source(dtype, [1, *shape[1:]] if shape[:1] == [g.tokens] else shape, span, constant)


def broadcastable(g, shape):
    some = [n if g.chance(0.5) else 1 for n in shape]
    wider = [g.pick(1, 2), *shape] if g.chance(0.3) else [n if n != 1 else 3 for n in shape]
    return g.pick(shape, shape, shape[-1:], shape[-1:], [], some, some[1:], wider)


def either_way(g, op, a, b):
    return g.apply(op, *((a, b) if g.chance(0.6) else (b, a)))


def unary(g, x):
    need(x.dtype in NUMBERS and x.dtype != "uint8")
    smooth = ("tanh", "sigmoid", "gelu", "exp", "erf", "relu") if x.dtype in FLOATS else ()
    return g.apply(g.pick("neg", "abs", "relu", *smooth), x)


def activation(g, x):
    if x.dtype in FLOATS and g.chance(0.8):
        return g.apply(g.pick("relu", "gelu", "tanh", "sigmoid"), x)
    return unary(g, x)


def binary(g, x, op=None, shape=None, constant=None):
    need(x.dtype in NUMBERS)
    op = op or g.pick("add", "add", "sub", "mul", "mul", "div")
    shape = broadcastable(g, x.shape) if shape is None else shape
    if op == "div" and g.chance(0.8):
        return g.apply(op, x, operand(g, x.dtype, shape, (1, 8), constant))
    return either_way(g, op, x, operand(g, x.dtype, shape, constant=constant))


def scale(g, x):
    need(x.dtype in NUMBERS)
    if g.onnx or g.chance(0.3):
        return binary(g, x, g.pick("mul", "div"), [], constant=True)
    factors = (0.125, 0.3, -1.5, 1, 20, 0) if x.dtype in FLOATS else (1, 2, -3, 0.5)
    settings = {"factor": g.pick(*factors), "bias": g.pick(0, 0, 1, 3)}
    return g.apply("scale", x, **settings, bias_after=g.chance(0.6))


def cast(g, x):
    need(x.dtype in NUMBERS)
    to = g.pick(x.dtype, "float32", g.pick(*(FLOATS if x.dtype in FLOATS else NUMBERS)))
    return g.apply("cast", x, to=to)


def bias(g, x):
    op = g.pick("add", "add", "add", "add", "sub", "mul", "div")
    return binary(g, x, op) if g.chance(0.2) else binary(g, x, op, x.shape[-1:], constant=True)


def chain(g, x):
    earlier = [x]
    for _ in range(g.pick(1, 2, 3, 4, 9)):
        if x.dtype in NUMBERS and g.chance(0.2):
            x = either_way(g, g.pick("add", "sub", "mul"), x, g.pick(*earlier))
        else:
            x = g.pick(unary, binary, binary, scale)(g, x)
        earlier.append(x)
    return x


def spelt_gelu(g, x):
    need(x.dtype in FLOATS)
    step = g.apply("erf", g.apply("div", x, g.scalar(x.dtype, g.pick(2**0.5, 2**0.5, 1.5))))
    step = either_way(g, "add", step, g.scalar(x.dtype, 1))
    y = either_way(g, "mul", either_way(g, "mul", x, step), g.scalar(x.dtype, 0.5))
    # The one kernel that may replace these has an error that does not shrink with x.
    slack = APPROXIMATION * working_eps(x.dtype)
    y.cases = [case._replace(error=case.error + slack) for case in y.cases]
    return y


def softmax(g, x):
    need(x.dtype in FLOATS)
    return g.apply("softmax", x, axis=any_axis(g, x, last=0.6), log=g.chance(0.25))


def top_k(g, x, axis=None):
    need(x.dtype in NUMBERS)
    axis = any_axis(g, x, last=0.6) if axis is None else axis
    size = x.shape[axis] if is_fixed(x.shape[axis]) else min(x.shape[axis])
    k = min(size, g.pick(1, 1, 2, 3, 5, 20, size, g.pick(0, size // 2)))
    return g.apply("top_k", x, k=k, axis=axis, largest=g.chance(0.8))[0]


def softmax_top_k(g, x):
    odds = softmax(g, x)
    return top_k(g, odds, g.nodes[-1].attributes["axis"] if g.chance(0.8) else None)


def layer_norm(g, x):
    need(x.dtype in FLOATS)
    axis = any_axis(g, x, last=0.6)
    shape = [n if is_fixed(n) else 1 for n in x.shape[axis:]]
    weights = [g.source(x.dtype, shape) for _ in range(g.pick(1, 1, 2))]
    epsilon = g.pick(2**-17, 0.25)  # the same number in ONNX, whose attributes are float32
    y = g.apply("layer_norm", x, *weights, axis=axis, epsilon=epsilon)
    return bias(g, y) if g.chance(0.7) else y


def transpose(g, x):
    need(x.rank)
    if g.chance(0.15):
        return g.apply("transpose", x)
    swap = [*range(x.rank - 2), *range(x.rank)[-2:][::-1]]
    return g.apply("transpose", x, perm=swap if g.chance(0.4) else permutation(g, x.rank))


def transposed_operand(g, dtype, shape):
    """A value of that shape that comes out of a transpose."""
    need(shape)
    perm = permutation(g, len(shape))
    before = [shape[perm.index(axis)] for axis in range(len(shape))]
    return g.apply("transpose", operand(g, dtype, before), perm=perm)


def transposes(g, x):
    perm = permutation(g, x.rank)
    need(perm)
    y = g.apply("transpose", x, perm=perm)
    if g.chance(0.5):
        return g.apply("transpose", y, perm=[perm.index(axis) for axis in range(x.rank)])
    return transpose(g, y)


def transpose_mul(g, x):
    need(x.dtype in NUMBERS)
    y, op = transpose(g, x), g.pick("mul", "mul", "mul", "add", "sub")
    if g.chance(0.25):
        return g.apply(op, y, transposed_operand(g, x.dtype, y.shape))
    return binary(g, y, op, y.shape if g.chance(0.6) else None)


def product(g, x):
    need(x.dtype in NUMBERS and x.rank)
    if g.chance(0.35):
        x = transpose(g, x)
    if not g.onnx and g.chance(0.15):
        flatten = g.pick(*range(1, x.rank + 1))
        need(all(map(is_fixed, x.shape[flatten:])))
        weights = operand(g, x.dtype, [math.prod(x.shape[flatten:]), g.size()])
        return g.apply("matmul", x, weights, flatten=flatten)
    if x.rank > 1 and g.chance(0.15):
        perm = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return g.apply("matmul", x, g.apply("transpose", operand(g, x.dtype, x.shape), perm=perm))
    make = transposed_operand if g.chance(0.35) else operand
    batch = g.pick([], [], x.shape[:-2], broadcastable(g, x.shape[:-2]))
    if x.rank > 1 and g.chance(0.15):
        return g.apply("matmul", make(g, x.dtype, [*batch, g.size(), x.shape[-2]]), x)
    shape = x.shape[-1:] if g.chance(0.07) else [*batch, x.shape[-1], g.size()]
    return g.apply("matmul", x, make(g, x.dtype, shape))


def dense(g, x):
    """A product, then some of bias, scale, activation and residual, not always in that order."""
    need(x.dtype in NUMBERS and x.rank)
    if g.chance(0.7) and is_fixed(x.shape[-1]):
        y = g.apply("matmul", x, operand(g, x.dtype, [x.shape[-1], g.size()], constant=True))
    else:
        y = product(g, x)
    steps = [
        bias,
        scale,
        g.pick(bias, scale),
        activation,
        lambda g, y: binary(g, y, "add", y.shape),
    ]
    if g.chance(0.3):
        g.random.shuffle(steps)
    for step in steps:
        y = step(g, y) if g.chance(0.55) else y
    return y


def split(g, x):
    if g.chance(0.1):
        return g.apply("split", x, axis=any_axis(g, x), parts=2)
    axis = fixed_axis(g, x)
    size = x.shape[axis]
    if g.chance(0.7):
        even = [n for n in (2, 3, 4, 5, 8) if size % n == 0]
        return g.apply("split", x, axis=axis, parts=g.pick(*even, *even, g.pick(1, 2, 3)))
    cuts = sorted(g.random.choices(range(size + 1), k=g.pick(1, 2, 3)))
    sizes = [end - start for start, end in zip([0, *cuts], [*cuts, size], strict=True)]
    return g.apply("split", x, axis=axis, sizes=sizes)


def slices(g, x):
    """Like a split: ranges that follow each other, or single entries without their axis."""
    axis = any_axis(g, x)
    size = x.shape[axis] if is_fixed(x.shape[axis]) else min(x.shape[axis])
    if not g.onnx and 0 < size < 6 and g.chance(0.4):
        ends, drop = range(1, size + 1), {"drop_axes": [axis]}
    else:
        ends, drop = [*sorted(g.random.choices(range(size + 1), k=g.pick(1, 2))), FAR], {}
    step = g.pick(1, 1, 1, 2)
    return axis, [
        g.apply("slice", x, axes=[axis], starts=[start], ends=[end], steps=[step], **drop)
        for start, end in zip([0, *ends[:-1]], ends, strict=True)
    ]


def split_concat(g, x):
    if g.chance(0.25):
        axis, pieces = slices(g, x)
    else:
        pieces = split(g, x)
        axis = g.nodes[-1].attributes["axis"]
    if g.chance(0.35):
        count = g.pick(len(pieces), len(pieces), max(len(pieces) - 1, 1))
        pieces = g.pick(g.random.sample, g.random.sample, g.random.choices)(pieces, k=count)
    if x.dtype in NUMBERS and g.chance(0.35):
        step = g.pick(unary, scale, binary)
        first = step(g, pieces[0])
        pieces = [first] + [
            repeat(g, first, pieces[0], each) if g.chance(0.9) else step(g, each)
            for each in pieces[1:]
        ]
    if g.chance(0.1):
        pieces = [*pieces, operand(g, x.dtype, pieces[0].shape)]
    dropped = pieces[0].rank < x.rank
    op = "stack" if not g.onnx and g.chance(0.8 if dropped else 0.1) else "concat"
    same = g.chance(0.35) and (op == "stack" or not dropped)
    return g.apply(op, *pieces, axis=axis if same else any_axis(g, pieces[0]))


def heads(g, x):
    """Into the first axis and back."""
    need(x.rank > 1 and is_fixed(x.shape[-1]))
    parts = g.pick(*(n for n in (2, 3, 4) if x.shape[-1] % n == 0))
    y = g.apply("concat", *g.apply("split", x, axis=-1, parts=parts), axis=0)
    if x.dtype in NUMBERS:
        y = g.pick(unary, dense, softmax)(g, y)
    return g.apply("concat", *g.apply("split", y, axis=0, parts=parts), axis=-1)


def producer(g, value):
    return g.pick(*(node for node in g.nodes if value in node.outputs))


def repeat(g, value, old=None, new=None):
    """The node behind `value` once more, reading `new` in place of `old`."""
    node = producer(g, value)
    again = g.apply(node.op, *(new if v is old else v for v in node.inputs), **node.attributes)
    return again[node.outputs.index(value)] if isinstance(again, list) else again


def twins(g, x):
    """The same node twice, or nearly the same."""
    step = g.pick(unary, binary, scale, softmax, transpose, product, slice_, top_k, gather)
    y = step(g, x)
    node = producer(g, y)
    if step is binary and g.chance(0.4):
        return g.apply(node.op, *node.inputs[::-1])
    return repeat(g, y) if g.chance(0.6) else step(g, x)


def join(g, x):
    parts = [x] + [operand(g, x.dtype, x.shape) for _ in range(g.pick(0, 1, 1, 2, 4))]
    g.random.shuffle(parts)
    place = g.pick(*range(x.rank + 1))
    kind = g.pick("concat", "unsqueeze", "unsqueeze", *(() if g.onnx else ("stack",)))
    if kind == "concat":
        return g.apply(kind, *parts, axis=any_axis(g, x))
    if kind == "stack":
        return g.apply(kind, *parts, axis=spelt(g, place, x.rank + 1))
    parts = [g.apply(kind, part, axes=[spelt(g, place, x.rank + 1)]) for part in parts]
    axis = spelt(g, place, x.rank + 1) if g.chance(0.8) else any_axis(g, parts[0])
    return g.apply("concat", *parts, axis=axis)


def gather(g, x):
    axis = any_axis(g, x)
    size = x.shape[axis] if is_fixed(x.shape[axis]) else min(x.shape[axis])
    need(size)
    shape = g.pick([], [g.size()], [2, 3], [g.rows])
    indices = g.source(g.pick("int32", "int64"), shape, (-size, size))
    return g.apply("gather", x, indices, axis=axis)


def lookup(g, dtype, ids_shape, row):
    entries = g.size() + 1
    table = g.source(dtype, [entries, *row], constant=g.chance(0.9))
    ids = g.source(g.pick("int32", "int64"), ids_shape, (0, entries))
    if g.onnx or g.chance(0.2):
        return g.apply("gather", table, ids)
    padding = {"padding_index": g.pick(0, entries - 1, -1)} if g.chance(0.5) else {}
    return g.apply("lookup_table", table, ids, **padding)


def lookups(g, x):
    ids_shape = g.pick([g.rows], [g.rows, g.tokens], [g.rows, g.size()])
    row = g.pick([g.size()], [g.size()], [g.size()], [], [2, g.size()])
    y = lookup(g, x.dtype, ids_shape, row)
    for _ in range(g.pick(0, 1, 1, 2, 3) if x.dtype in NUMBERS else 0):
        if g.chance(0.6):
            shape = ids_shape if g.chance(0.7) else [g.rows, 1][: len(ids_shape)]
            y = either_way(g, "add", y, lookup(g, x.dtype, shape, row if g.chance(0.9) else [1]))
        else:
            y = binary(g, y, "add")
    return layer_norm(g, y) if y.dtype in FLOATS and g.chance(0.35) else y


def residual_norm(g, x):
    return layer_norm(g, binary(g, x, "add", x.shape if g.chance(0.8) else None))


def slice_(g, x):
    need(x.rank)
    bounds = {"axes": [], "starts": [], "ends": [], "steps": []}
    dropped = []
    for axis in g.random.sample(range(x.rank), g.pick(1, 1, min(x.rank, 2))):
        size = x.shape[axis] if is_fixed(x.shape[axis]) else 4
        at = g.pick(*range(size + 1))
        ranges = [(0, FAR, 1), (at, FAR, 1), (0, at + 1, 1), (1, -1, 1), (at - size, size + 3, 2)]
        chosen = g.pick(*ranges, (-1, -FAR, -1), (at, 0, -2))
        if not g.onnx and at < size and is_fixed(x.shape[axis]) and g.chance(0.25):
            chosen = at, at + 1, 1
            dropped.append(spelt(g, axis, x.rank))
        for key, number in zip(bounds, (spelt(g, axis, x.rank), *chosen), strict=True):
            bounds[key].append(number)
    return g.apply("slice", x, **bounds, **({"drop_axes": dropped} if dropped else {}))


def reshape(g, x):
    need(x.rank)
    if g.chance(0.2):
        return g.apply("unsqueeze", x, axes=[spelt(g, g.pick(*range(x.rank + 1)), x.rank + 1)])
    kept = g.pick(*range(x.rank))
    tail = x.shape[kept + 1 :]
    need(all(is_fixed(n) and n for n in tail))
    count = math.prod(tail)
    factor = g.pick(*(n for n in (1, 2, 3, 4) if count % n == 0))
    tail = g.pick(tail, [count], [factor, count // factor], tail[::-1])
    return g.apply("reshape", x, shape=g.pick([0] * (kept + 1), [-1]) + tail)


MOTIFS = {
    chain: 3,
    cast: 1,
    spelt_gelu: 0.7,
    softmax: 1,
    top_k: 1,
    softmax_top_k: 2,
    layer_norm: 1.5,
    residual_norm: 0.7,
    transpose: 1,
    transposes: 1.5,
    transpose_mul: 2,
    product: 3,
    dense: 4,
    lambda g, x: g.pick(*split(g, x)): 0.5,
    split_concat: 4,
    heads: 1,
    twins: 1.5,
    join: 2,
    gather: 1,
    lookups: 1.5,
    slice_: 2,
    reshape: 1.5,
    lambda g, x: reshape(g, reshape(g, x)): 1,
}


def first_input(g):
    others = (*NUMBERS, "bool", "string", *(() if g.onnx else ("bytes",)))
    dtype = "float32" if g.chance(0.6) else g.pick(*others)
    while True:
        shape = [g.size() for _ in range(g.pick(1, 2, 2, 2, 3, 3, 3, 4))]
        if g.chance(0.85):
            shape[0] = g.rows
        if len(shape) > 2 and g.chance(0.25):
            shape[1] = g.tokens
        with contextlib.suppress(Unfit):
            return g.source(dtype, shape, constant=False)


def draw(seed):
    g = Draft(seed)
    x = first_input(g)
    g.values.append(x)
    wanted = g.pick(3, 6, 10, 16, 24)
    while len(g.nodes) < wanted:
        (motif,) = g.random.choices(list(MOTIFS), list(MOTIFS.values()))
        # What a motif had added before it turned out not to fit stays in the graph.
        with contextlib.suppress(Unfit):
            y = motif(g, x if g.chance(0.75) else g.pick(*g.values))
            x = y if 0 not in y.shape or g.chance(0.3) else x
    made = [value for node in g.nodes for value in node.outputs]
    tapped = g.pick(0, 0, 0.05, 0.25)
    g.outputs = [v for v in made if g.chance(tapped if v.readers else 0.85)] or made[-1:]
    if not g.onnx and g.chance(0.1):
        g.outputs.append(g.pick(*g.outputs, *g.inputs, *g.constants))
    return g
