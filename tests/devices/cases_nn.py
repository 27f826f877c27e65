"""Conformance cases of products, softmax, top_k, layer norm and pooling."""

from cases_math import EDGES, LARGE
from fillings import FLOATS, NUMBERS, TYPES, around, between, mask, shuffled, summable, weights
from sheets import CLOSE, EQUAL, LONG, ROWS, TOKENS, Case, Node, given, stored


def data(t, *shape, salt=0):
    return given(t, ROWS, *shape, fill=summable, salt=salt)


def matrix(t, *shape, salt=0):
    return stored(t, *shape, fill=weights, salt=salt)


def products(t):
    yield Case("weights", t, Node("matmul", data(t, 19), matrix(t, 19, 7)), CLOSE)
    yield Case("batches", t, Node("matmul", data(t, 3, 5), data(t, 5, 4)), CLOSE)


def wider_products(t):
    for inner, outer in (1, 1), (16, 16), (17, 65), (64, 33), (257, 3):
        product = Node("matmul", data(t, 3, inner), matrix(t, inner, outer))
        yield Case(f"{inner} x {outer}", t, product, CLOSE)
    shapes = {
        "broadcast batches": (data(t, 2, 1, 3, 5), data(t, 1, 4, 5, 2)),
        "weights for each head": (data(t, 2, 3, 5), matrix(t, 2, 5, 4)),
        "weights first": (matrix(t, 6, 3), data(t, 3, 5)),
        "by a vector": (data(t, 3, 5), matrix(t, 5)),
        "of a vector": (matrix(t, 3), data(t, 3, 5)),
        "of nothing": (data(t, 3, 0), data(t, 0, 4)),
        "tiles": (data(t, 65, 17), data(t, 17, 70)),
    }
    yield from (Case(label, t, Node("matmul", *pair), CLOSE) for label, pair in shapes.items())
    yield Case("flatten", t, Node("matmul", data(t, 3, 5), matrix(t, 15, 4), flatten=1), CLOSE)
    yield Case("long", t, Node("matmul", data(t, LARGE), matrix(t, LARGE, 2)), LONG)


def softmaxes(t):
    yield Case("", t, Node("softmax", data(t, 67)), CLOSE)
    yield Case("log, axis 1", t, Node("softmax", data(t, 5, 6), axis=1, log=True), CLOSE)
    yield Case("near 1000", t, Node("softmax", given(t, ROWS, 9, fill=around(1000))), CLOSE)
    yield Case("hard values", t, Node("softmax", given(t, ROWS, 9, 2, fill=shuffled)), CLOSE)


def norms(t):
    gain, bias = stored(t, 67), stored(t, 67, salt=1)
    yield Case("", t, Node("layer_norm", data(t, 67), gain, bias), CLOSE)
    two_axes = Node("layer_norm", data(t, 5, 6), stored(t, 5, 6), axis=1, epsilon=0.25)
    yield Case("two axes", t, two_axes, CLOSE)
    yield Case("one gain", t, Node("layer_norm", data(t, 5, 6), stored(t, 1), stored(t, 6)), CLOSE)
    far = given(t, ROWS, 67, fill=around(1000))
    yield Case("near 1000", t, Node("layer_norm", far, gain), LONG)


def rankings(t):
    x = given(t, ROWS, 67, fill=shuffled)
    yield Case("", t, Node("top_k", x, k=25), EQUAL, ports=2)
    yield Case("smallest", t, Node("top_k", x, k=25, largest=False), EQUAL, ports=2)
    cube = given(t, ROWS, 5, 6, fill=shuffled)
    yield Case("all of axis 1", t, Node("top_k", cube, k=5, axis=-2), EQUAL, ports=2)


def pools(t, mask_type):
    hidden, kept = data(t, TOKENS, 67), given(mask_type, ROWS, TOKENS, fill=mask)
    for mode in "mean", "cls":
        pool = Node("pool", hidden, kept, mode=mode, normalize=mask_type == "int64")
        yield Case(f"{mode}, {mask_type} mask", t, pool, CLOSE, ports=2)


def sizes(t):
    for size in (*EDGES, LARGE):
        x, label, tolerance = data(t, size), f"{size} wide", LONG if size == LARGE else CLOSE
        yield Case(label, t, Node("softmax", x, log=size > 256), CLOSE)
        yield Case(label, t, Node("layer_norm", x, stored(t, size)), tolerance)
        yield Case(label, t, Node("top_k", x, k=min(size, 10)), EQUAL, ports=2)
    for k in 0, 1, 300:
        yield Case(f"k {k}", t, Node("top_k", data(t, 1025), k=k), EQUAL, ports=2)
    weighted = given(t, ROWS, TOKENS, fill=between(0, 3))
    for size in 1, 257:
        pool = Node("pool", data(t, TOKENS, size), weighted, normalize=True)
        yield Case(f"weighted, {size} wide", t, pool, CLOSE, ports=2)


def cases():
    for t in NUMBERS:
        yield from products(t)
        yield from rankings(t)
    for t in FLOATS:
        yield from softmaxes(t)
        yield from norms(t)
        yield from pools(t, "int64")
    for mask_type in TYPES:
        yield from pools("float32", mask_type) if mask_type != "int64" else ()
    yield from wider_products("float32")
    yield from sizes("float32")
    images, filters = data("float32", 2, 5, 6), matrix("float32", 3, 2, 3, 3)
    yield Case("", "float32", Node("conv", images, filters, pads=[1, 0, 1, 2]), CLOSE)


def across_rows():
    t = "float32"
    x = data(t, 6)
    yield Case("down the rows", t, Node("softmax", x, axis=0), CLOSE)
    yield Case("over the tokens", t, Node("softmax", data(t, TOKENS)), CLOSE)
    yield Case("over the rows", t, Node("layer_norm", x, stored(t, 6), axis=0), CLOSE)
    yield Case("rows by rows", t, Node("matmul", x, Node("transpose", x)), CLOSE)
    yield Case("over the rows", t, Node("matmul", Node("transpose", x), x), CLOSE)
    yield Case("flatten 2", t, Node("matmul", data(t, 3, 5), matrix(t, 5, 4), flatten=2), CLOSE)
