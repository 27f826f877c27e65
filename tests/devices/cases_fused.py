"""Conformance cases of the operators that only the planner makes, spelt as what fuses into them."""

import math

import numpy as np
from cases_math import LARGE
from cases_nn import data, matrix
from fillings import IDS, NUMBERS, TYPES, any_bits, between, mask, ordinary, quarters, second
from sheets import CLOSE, ROUNDED, ROWS, SAME, TOKENS, Case, Node, given, number, stored

F = "float32"
LEAST = float(np.finfo(F).min)
UNARY = ("neg", "abs", "sqrt", "reciprocal", "exp", "log", "erf", "tanh", "sigmoid", "relu", "gelu")
BINARY = ("add", "sub", "mul", "div", "pow", "min", "max", "sum", "mean")


def turned(x):
    return Node("transpose", x, perm=[0, 2, 1])


def chains():
    def chain(label, last):
        return Case(label, F, last, CLOSE, "elementwise")

    a, b = given(F, ROWS, 67), given(F, ROWS, 67, fill=second)
    yield from (chain(op, Node(op, Node("neg", a))) for op in (*UNARY, "floor", "ceil"))
    yield from (chain(op, Node("neg", Node(op, a, b))) for op in BINARY)
    yield chain("gelu by tanh", Node("gelu", Node("neg", a), approximate="tanh"))
    yield chain(
        "clip", Node("clip", Node("scale", a, factor=2, bias=1), number(F, -1), number(F, 3))
    )
    x = data(F, 5, 6)
    shared = Node("mul", x, stored(F, 6))
    yield chain("a tree", Node("sub", Node("tanh", shared), Node("div", shared, stored(F, 5, 1))))
    yield chain("transposed", Node("mul", turned(data(F, 33, 17)), data(F, 17, 33)))
    back = Node("slice", data(F, 12), axes=[1], starts=[-1], ends=[0], steps=[-2])
    yield chain("sliced", Node("relu", Node("add", back, data(F, 6))))
    total = x
    for salt in range(1, 12):
        total = Node("add" if salt % 2 else "max", total, data(F, 5, 6, salt=salt))
    yield chain("12 operands", total)


def regroups():
    def regroup(label, t, op, pieces, axis, tolerance=SAME):
        return Case(label, t, Node(op, *pieces, axis=axis), tolerance, "regroup")

    for t in TYPES:
        cut = Node("split", given(t, ROWS, 5, 12, fill=any_bits), axis=-1, sizes=[3, 8, 1])
        yield regroup("reordered", t, "concat", [cut[2], cut[0], cut[1], cut[0]], -1)
    for t in F, "int8":
        cut = Node("split", given(t, ROWS, 5, 12, fill=any_bits), axis=-1, parts=3)
        yield regroup("stacked", t, "stack", [cut[0], cut[1], cut[2]], 1)
        yield regroup("to another axis", t, "concat", [cut[2], cut[1]], 1)
    for t in F, "float16", "int32":
        cut = Node("split", given(t, ROWS, 5, 12), axis=-1, parts=2)
        steps = [Node("mul", cut[1], stored(t, 6)), Node("relu", cut[0])]
        yield regroup("with steps", t, "concat", steps, -1, ROUNDED)


def products():
    def linear(label, last):
        return Case(label, F, last, CLOSE, "linear")

    plain = Node("matmul", data(F, 3, 19), matrix(F, 19, 33))
    biased = Node("add", plain, stored(F, 33))
    yield linear("bias", biased)
    yield linear("one bias for all", Node("sub", plain, number(F, 2)))
    yield from (linear(op, Node(op, biased)) for op in ("relu", "gelu", "tanh", "sigmoid"))
    yield linear("gelu by tanh", Node("gelu", biased, approximate="tanh"))
    yield linear("alpha", Node("scale", biased, factor=-0.5, bias=1))
    scaled = Node("mul", biased, stored(F, 33, salt=1))
    yield linear("everything", Node("add", Node("relu", scaled), data(F, 3, 33)))
    weights = Node("transpose", matrix(F, 65, 64))
    yield linear("transposed weights", Node("relu", Node("matmul", data(F, 64), weights)))
    yield linear("of a view", Node("relu", Node("matmul", turned(data(F, 5, 3)), matrix(F, 5, 4))))
    yield linear(
        "flatten", Node("tanh", Node("matmul", data(F, 3, 5), matrix(F, 15, 4), flatten=1))
    )

    for t in NUMBERS:
        pair = Node("matmul", data(t, 3, 5), turned(data(t, 4, 5)))
        yield Case("b transposed", t, pair, CLOSE, "product")
    both = Node("matmul", turned(data(F, 17, 33)), turned(data(F, 18, 17)))
    yield Case("both transposed", F, both, CLOSE, "product")
    after = Node("add", Node("mul", Node("scale", both, factor=0.25), stored(F, 18)), stored(F, 18))
    yield Case("scale, bias and tanh", F, Node("tanh", after), CLOSE, "product")


def sums():
    def lookup(ids, width, *shape, salt=0, **padding):
        chosen = given(ids, ROWS, *shape, fill=between(0, 10), salt=salt)
        return Node("lookup_table", stored(F, 11, width, salt=salt), chosen, **padding)

    def norm(x, width, biased=True):
        return Node("layer_norm", x, stored(F, width), *[stored(F, width, salt=1)] * biased)

    for width in 1, 67, 256, 1025:
        total = Node("add", data(F, 3, width), data(F, 3, width, salt=1))
        yield Case(f"{width} wide", F, norm(total, width, width > 67), CLOSE, "add_layer_norm")
    for ids, width in zip(IDS, (67, 257), strict=True):
        total = Node("add", lookup(ids, width, 3, padding_index=0), lookup(ids, width, 1, salt=1))
        yield Case(f"{ids} ids", F, total, ROUNDED, "lookup_sum")
        gathered = Node("gather", stored(F, 5, width), given(ids, ROWS, 3, fill=between(-5, 4)))
        total = Node("add", Node("add", total, gathered), stored(F, 3, width))
        yield Case(f"{ids} ids and a norm", F, norm(total, width), CLOSE, "lookup_sum")
    total = data(F, 2, 6)
    for salt in range(7):
        total = Node("add", total, lookup(IDS[salt % 2], 6, 2, salt=salt))
    yield Case("8 terms", F, total, ROUNDED, "lookup_sum")


def selections():
    for size, k, log in (1, 1, False), (67, 5, False), (257, 40, True), (LARGE, 10, True):
        odds = Node("softmax", given(F, ROWS, size, fill=quarters), log=log)
        yield Case(f"{k} of {size}", F, Node("top_k", odds, k=k), CLOSE, "softmax_top_k", 2)


def cases():
    for family in chains, regroups, products, sums, selections:
        yield from family()


def added(fill):
    """As older exports mask the scores."""

    def apply(scores, kept):
        hidden = Node("sub", number(F, 1), Node("cast", kept, to=F))
        return Node("softmax", Node("add", scores, Node("mul", hidden, number(F, fill))))

    return apply


def selected(scores, kept):
    return Node("softmax", Node("where", Node("cast", kept, to="bool"), scores, number(F, LEAST)))


def blind(scores, kept):
    """A row without a key gives NaN."""
    bias = Node("where", Node("cast", kept, to="bool"), number(F, 0), number(F, -math.inf))
    return Node("softmax", Node("add", scores, bias))


def zeroed(scores, kept):
    odds = blind(scores, kept)
    return Node("where", Node("is_nan", odds), number(F, 0), odds)


def unmasked(scores, _):
    return Node("softmax", scores)


def by_position(scores, _):
    return Node("softmax", Node("add", scores, given(F, ROWS, 1, TOKENS, TOKENS, fill=ordinary)))


def attend(x, kept, masking, heads=3, depth=4, keys=None):
    width = heads * depth

    def project(source, salt, perm):
        y = Node("matmul", source, matrix(F, width, width, salt=salt))
        return Node("transpose", Node("reshape", y, shape=[0, 0, heads, depth]), perm=perm)

    q, k = project(x, 0, [0, 2, 1, 3]), project(keys or x, 1, [0, 2, 3, 1])
    scores = Node("div", Node("matmul", q, k), number(F, math.sqrt(depth)))
    odds = masking(scores, Node("unsqueeze", kept, axes=[1, 2]))
    mixed = Node("matmul", odds, project(keys or x, 2, [0, 2, 1, 3]))
    return Node("reshape", Node("transpose", mixed, perm=[0, 2, 1, 3]), shape=[0, 0, width])


def tokens(t=F, width=12, salt=0):
    return given(t, ROWS, TOKENS, width, fill=ordinary, salt=salt)


def mask_of(t="int64"):
    return given(t, ROWS, TOKENS, fill=mask)


def padded_attention():
    def attention(label, last):
        return Case(label, F, last, CLOSE, "attention")

    for masking in selected, blind, zeroed, unmasked, by_position:
        yield attention(masking.__name__, attend(tokens(), mask_of(), masking))
    yield attention("a mild mask", attend(tokens(), mask_of(), added(-3)))
    for t in TYPES:
        yield attention(f"{t} mask", attend(tokens(), mask_of(t), added(LEAST)))
    yield attention("other keys", attend(tokens(), mask_of(), selected, keys=tokens(salt=1)))
    yield attention("NaN", attend(data(F, TOKENS, 12), mask_of(), added(LEAST)))
    for heads, depth in (2, 1), (2, 33), (2, 64), (1, 160):
        x = tokens(width=heads * depth)
        yield attention(f"depth {depth}", attend(x, mask_of(), selected, heads, depth))


def packed_attention():
    """No output shows a padded position, so a device that can will take the padding out."""

    def first(x):
        return Node("gather", x, number("int64", 0), axis=1)

    def encoder(label, last, ports=1):
        return Case(label, F, last, CLOSE, "encoder", ports)

    for t in TYPES:
        kept, x = mask_of(t), Node("cast", tokens(t), to=F)
        hidden = Node("add", attend(x, kept, added(LEAST)), x)
        yield encoder(f"mean of {t}", Node("pool", hidden, kept, normalize=True), 2)
        hidden = Node("add", attend(tokens(salt=1), kept, selected), x)
        yield encoder(f"first of {t}", first(hidden))
    kept = mask_of()
    for masking in blind, zeroed:
        x = tokens(width=66)
        hidden = Node("add", attend(x, kept, masking, 2, 33), x)
        yield encoder(masking.__name__, first(attend(hidden, kept, masking, 2, 33)))
    yield encoder("cls", Node("pool", attend(tokens(), kept, selected), kept, mode="cls"), 2)
    for t in "float16", "bfloat16", "float64":
        hidden = Node("cast", attend(tokens(), kept, selected), to=t)
        rounded = CLOSE._replace(absolute=0.02)  # each token was, before the mean
        yield Case("pooled", t, Node("pool", hidden, kept), rounded, "encoder", 2)
    placed = Node("add", tokens(), given(F, 1, TOKENS, 12, fill=ordinary))
    yield encoder("with positions", Node("pool", attend(placed, kept, selected), kept), 2)
