"""Conformance cases of element-wise operators, casts and reductions."""

from fillings import FLOATS, IDS, INTEGERS, NUMBERS, TYPES, between, divisor, second, summable
from sheets import CLOSE, EQUAL, LONG, ROUNDED, ROWS, Case, Node, Tolerance, given, number, stored

WIDTH = 67  # with 7 rows, room for every pair of hard values
EDGES = (1, 3, 4, 63, 64, 65, 255, 256, 257, 1025)  # of vectors and work-groups
LARGE = 20011
STEEP = Tolerance(2e-5, 1e-37)  # exp and pow multiply their argument's rounding by up to 88

UNARY = {
    **dict.fromkeys(("neg", "abs", "relu"), (NUMBERS, EQUAL)),
    **dict.fromkeys(("floor", "ceil", "is_nan", "is_inf"), (FLOATS, EQUAL)),
    **dict.fromkeys(("sqrt", "reciprocal"), (FLOATS, ROUNDED)),
    **dict.fromkeys(("log", "erf", "tanh", "sigmoid", "gelu"), (FLOATS, CLOSE)),
    "exp": (FLOATS, STEEP),
    "not": (("bool",), EQUAL),
}
BINARY = {
    **dict.fromkeys(("add", "sub", "mul", "sum"), (NUMBERS, ROUNDED)),
    **dict.fromkeys(("min", "max", "less", "less_or_equal"), (NUMBERS, EQUAL)),
    **dict.fromkeys(("greater", "greater_or_equal"), (NUMBERS, EQUAL)),
    **dict.fromkeys(("and", "or", "xor"), (("bool",), EQUAL)),
    "equal": (TYPES, EQUAL),
}


def first_of(t):
    return given(t, ROWS, WIDTH)


def second_of(t, fill=second):
    return given(t, ROWS, WIDTH, fill=fill)


def plain():
    for op, (types, tolerance) in UNARY.items():
        yield from (Case("", t, Node(op, first_of(t)), tolerance) for t in types)
    for op, (types, tolerance) in BINARY.items():
        yield from (Case("", t, Node(op, first_of(t), second_of(t)), tolerance) for t in types)
    for t in TYPES:
        condition = given("bool", ROWS, 1, fill=between(0, 1))
        yield Case("", t, Node("where", condition, first_of(t), second_of(t)), EQUAL)


def with_attributes(t):
    a, b = first_of(t), second_of(t, divisor)
    yield Case("", t, Node("div", a, b), ROUNDED)
    yield Case("by a constant", t, Node("div", a, number(t, 3)), ROUNDED)
    yield Case("fmod", t, Node("mod", a, b, fmod=True), ROUNDED)
    yield Case("", t, Node("pow", a, second_of(t, between(0, 5))), STEEP)
    yield Case("square", t, Node("pow", a, number("int64", 2)), STEEP)
    yield Case("", t, Node("clip", a, number(t, 1), number(t, 5)), EQUAL)
    yield Case("bias after", t, Node("scale", a, factor=-3, bias=2), CLOSE)
    yield Case("bias before", t, Node("scale", a, factor=0.5, bias=3, bias_after=False), CLOSE)
    if t in INTEGERS:
        yield Case("", t, Node("mod", a, b), EQUAL)
    else:
        yield Case("real exponents", t, Node("pow", a, second_of(t)), STEEP)
        yield Case("tanh", t, Node("gelu", a, approximate="tanh"), CLOSE)
        yield Case("positive", t, Node("is_inf", a, detect_negative=False), EQUAL)
        three = [given(t, ROWS, WIDTH, fill=summable, salt=salt) for salt in range(3)]
        yield Case("", t, Node("mean", *three), CLOSE if t == "float32" else Tolerance(0.01, 0.01))


def broadcasts(t):
    cube = given(t, ROWS, 5, 6)
    others = {
        "a number": number(t, 3),
        "a row": stored(t, 6),
        "a column": given(t, 5, 1, fill=second),
        "one for each row": given(t, ROWS, 1, 1, fill=second),
    }
    for label, other in others.items():
        yield Case(f"from {label}", t, Node("sub", other, cube), ROUNDED)
    column, row = given(t, ROWS, 5, 1), given(t, ROWS, 1, 6, fill=second)
    yield Case("both ways", t, Node("mul", column, row), ROUNDED)
    yield Case("three", t, Node("max", column, row, cube), EQUAL)
    yield Case("one", t, Node("min", cube), EQUAL)
    yield Case("crossed", t, Node("clip", cube, number(t, 2), number(t, -2)), EQUAL)
    yield Case("above only", t, Node("clip", cube, None, number(t, 1)), EQUAL)
    turned = Node("transpose", given(t, ROWS, 6, 5, fill=second), perm=[0, 2, 1])
    yield Case("a view", t, Node("add", cube, turned), ROUNDED)
    truth = Node("less", column, row)
    yield Case("computed condition", t, Node("where", truth, number(t, 7), cube), EQUAL)


def sizes():
    for size in (*EDGES, LARGE):
        a, b = given("float32", ROWS, size), given("float32", size, fill=second)
        yield Case(f"{size} wide", "float32", Node("add", a, b), ROUNDED)
    for t in "float16", "int8":
        for size in 1, 3, 257:
            yield Case(f"{size} wide", t, Node("neg", given(t, ROWS, size)), EQUAL)


def narrow_steps():
    """A value in between must be rounded or wrapped to its type, though it stays on the device."""
    for t in "float16", "int8", "int16", "int32":
        square = Node("mul", first_of(t), first_of(t))
        yield Case("after an overflow", t, Node("div", square, number(t, 64)), ROUNDED)
        there = Node("cast", first_of("float32"), to=t)
        yield Case("there and back", t, Node("cast", there, to="float32"), EQUAL)


def casts():
    for t in TYPES:
        yield from (Case(f"to {to}", t, Node("cast", first_of(t), to=to), EQUAL) for to in TYPES)
        yield Case("", t, Node("cast_like", first_of("int16"), first_of(t)), EQUAL)


def reductions(t):
    cube = given(t, ROWS, 5, 6, fill=summable)
    for op in "reduce_sum", "reduce_max", "reduce_min":
        yield Case("last axis", t, Node(op, given(t, ROWS, WIDTH, fill=summable), axes=[-1]), CLOSE)
    for op in "reduce_mean", "reduce_prod", "reduce_l2":
        yield Case("axis 1", t, Node(op, cube, axes=[1], keepdims=False), CLOSE)
    if t in FLOATS + IDS:
        yield Case("", t, Node("cum_sum", cube, number("int64", 1)), CLOSE)


def wider_reductions():
    t = "float32"
    cube = given(t, ROWS, 4, 5, 6, fill=summable)
    for size in 1, 64, 257, LARGE:
        x = given(t, ROWS, size, fill=summable)
        yield Case(f"{size} wide", t, Node("reduce_sum", x, axes=[1]), LONG)
    yield Case("axes apart", t, Node("reduce_mean", cube, axes=[1, -1]), CLOSE)
    yield Case("two axes", t, Node("reduce_max", cube, axes=[2, 3], keepdims=False), EQUAL)
    yield Case("no axes", t, Node("reduce_sum", cube, noop_with_empty_axes=True), EQUAL)
    yield Case("of nothing", t, Node("reduce_sum", given(t, ROWS, 0), axes=[1]), EQUAL)
    backwards = Node("cum_sum", cube, number("int32", -1), exclusive=True, reverse=True)
    yield Case("backwards", t, backwards, CLOSE)
    for op in "reduce_max", "reduce_min":
        yield Case("", "bool", Node(op, given("bool", ROWS, 2), axes=[1]), EQUAL)


def cases():
    yield from plain()
    for t in NUMBERS:
        yield from with_attributes(t)
        yield from reductions(t)
    for t in "float32", "int16", "int64":
        yield from broadcasts(t)
    for family in sizes, narrow_steps, casts, wider_reductions:
        yield from family()


def across_rows():
    for t in "float32", "int32":
        x = given(t, ROWS, 6, fill=summable)
        yield Case("all axes", t, Node("reduce_sum", x, keepdims=False), CLOSE)
        yield Case("down the rows", t, Node("cum_sum", x, number("int64", 0)), CLOSE)
        yield Case("rows by rows", t, Node("sub", given(t, ROWS, 1), given(t, ROWS)), ROUNDED)
        yield Case("numbers", t, Node("mul", given(t), given(t, fill=second)), ROUNDED)
        rows = Node("cast", Node("gather", Node("shape", x), number("int64", 0)), to=t)
        yield Case("by the count of rows", t, Node("mul", x, rows), ROUNDED)
