"""Conformance cases of the operators that only move elements."""

from fillings import IDS, TYPES, any_bits, between
from sheets import ROWS, SAME, Case, Node, given, number, stored

FAR = 2**62


def data(dtype, *shape, salt=0):
    return given(dtype, ROWS, *shape, fill=any_bits, salt=salt)


def move(label, dtype, op, *inputs, ports=1, **attributes):
    return Case(label, dtype, Node(op, *inputs, **attributes), SAME, ports=ports)


def hard_table(draw):
    return any_bits(draw._replace(hard=True))


def lookups(t):
    table = stored(t, 11, 67, fill=hard_table)
    for ids in IDS:
        inside, any_side = between(0, 10), between(-5, 4)
        yield move(f"{ids} ids", t, "lookup_table", table, given(ids, ROWS, 3, fill=inside))
        padded = given(ids, ROWS, 3, fill=between(-1, 10))
        yield move(f"{ids} padding outside", t, "lookup_table", table, padded, padding_index=-1)
        picks = given(ids, 2, 3, fill=any_side)
        yield move(f"{ids} axis 1", t, "gather", data(t, 5, 6), picks, axis=1)
        places = given(ids, ROWS, 3, 6, fill=any_side)
        yield move(ids, t, "gather_elements", data(t, 5, 6), places, axis=1)
        tuples = given(ids, ROWS, 4, 1, fill=any_side)
        yield move(ids, t, "gather_nd", data(t, 5, 6), tuples, batch_dims=1)
    ids = given("int64", ROWS, 3, fill=between(0, 10))
    yield move("padding inside", t, "lookup_table", table, ids, padding_index=0)
    yield move("rows of a table", t, "gather", table, given("int32", ROWS, fill=between(-11, 10)))
    yield move("one constant index", t, "gather", data(t, 5, 6), number("int64", -2), axis=-1)


def wider_lookups(t):
    ids = given("int64", ROWS, fill=between(0, 10))
    for row in [], [1], [2, 3], [256], [1027]:
        yield move(f"rows of {row}", t, "lookup_table", stored(t, 11, *row), ids, padding_index=10)
    yield move("table in the request", t, "lookup_table", given(t, 11, 5, fill=any_bits), ids)
    yield move("padding past 2^32", t, "lookup_table", stored(t, 11, 4), ids, padding_index=2**32)
    picks = stored("int32", 300, fill=between(-257, 256))
    yield move("constant indices", t, "gather", data(t, 257), picks, axis=-1)
    pairs = given("int64", ROWS, 2, fill=between(-3, 2))
    yield move("pairs", t, "gather_nd", stored(t, 3, 4, 5), pairs)


def slices(t):
    x = data(t, 5, 6)
    yield move("two axes", t, "slice", x, axes=[1, -1], starts=[1, -4], ends=[FAR, -1])
    yield move("backwards", t, "slice", x, axes=[2], starts=[-1], ends=[-FAR], steps=[-2])
    yield move("drop_axes", t, "slice", x, axes=[1], starts=[3], ends=[4], drop_axes=[1])
    yield move("sizes", t, "split", x, axis=1, sizes=[1, 4], ports=2)
    yield move("uneven parts", t, "split", data(t, 67), axis=-1, parts=3, ports=3)


def wider_slices(t):
    x = data(t, 5, 6)
    both = {"axes": [1, 2], "starts": [-1, 2], "ends": [FAR, 3]}
    yield move("two dropped", t, "slice", x, **both, drop_axes=[-2, 2])
    yield move("empty", t, "slice", x, axes=[1], starts=[4], ends=[2])
    yield move("huge step", t, "slice", x, axes=[1], starts=[1], ends=[FAR], steps=[2**32 + 1])
    yield move(
        "clamped", t, "slice", x, axes=[1, 2], starts=[FAR, -FAR], ends=[0, 9], steps=[-3, 4]
    )
    yield move("an empty piece", t, "split", x, axis=2, sizes=[2, 0, 4], ports=3)
    yield move("many parts", t, "split", data(t, 257), axis=1, parts=20, ports=20)


def joins(t):
    x, y = data(t, 5, 6), data(t, 5, 6, salt=1)
    yield move("last axis", t, "concat", x, data(t, 5, 1), y, axis=-1)
    yield move("middle axis", t, "concat", x, y, axis=1)
    yield move("last axis", t, "stack", x, y, x, axis=-1)
    yield move("axis 1", t, "stack", x, y, axis=1)


def wider_joins(t):
    many = [data(t, 3, salt=salt) for salt in range(19)]
    yield move("many", t, "concat", *many, axis=1)
    yield move("many", t, "stack", *many, axis=2)
    yield move("one", t, "stack", many[0], axis=1)
    yield move("an empty part", t, "concat", data(t, 257), data(t, 0), many[0], axis=1)


def layouts(t):
    x, thin = data(t, 5, 6), data(t, 5, 1)
    yield move("last two", t, "transpose", data(t, 17, 33), perm=[0, 2, 1])
    yield move("heads", t, "transpose", data(t, 3, 4, 5), perm=[0, 2, 1, 3])
    yield move("", t, "reshape", x, shape=[0, 3, 2, 5])
    yield move("", t, "flatten", x, axis=1)
    yield move("", t, "squeeze", thin, axes=[-1])
    yield move("", t, "unsqueeze", x, axes=[1, -1])
    yield move("", t, "identity", x)
    yield move("", t, "expand", thin, shape=[1, 5, 7])
    yield move("", t, "tile", x, repeats=[1, 2, 3])
    yield move("constant", t, "pad", x, pads=[0, 1, 2, 0, 0, -1], value=1)
    for ids in IDS:
        yield move(
            f"upper, {ids} k", t, "trilu", x, given(ids, fill=lambda draw: -2 if draw.hard else 1)
        )


def wider_layouts(t):
    x = data(t, 5, 6)
    for shape in (1, 70), (16, 16), (65, 31), (32, 64):
        yield move(f"{shape}", t, "transpose", data(t, *shape), perm=[0, 2, 1])
    yield move("keys", t, "transpose", data(t, 3, 4, 5), perm=[0, 2, 3, 1])
    yield move("8 axes", t, "transpose", data(t, *[2, 3] * 3, 2), perm=[0, 7, 2, 1, 5, 3, 6, 4])
    yield move("lower", t, "trilu", x, upper=False)
    for mode in "reflect", "edge", "wrap":
        yield move(mode, t, "pad", x, pads=[0, 2, 1, 0, 1, 3], mode=mode)
    # Views of views, which a back end may read in place.
    back = Node("slice", x, axes=[2], starts=[-1], ends=[0], steps=[-2])
    turned = Node("transpose", back, perm=[0, 2, 1])
    yield move("of a view", t, "reshape", turned, shape=[0, 15])
    yield move("of views", t, "concat", turned, Node("transpose", x, perm=[0, 2, 1]), axis=1)
    yield move("of a view", t, "gather", turned, given("int64", 4, fill=between(0, 4)), axis=2)


def cases():
    for dtype in TYPES:
        for family in lookups, slices, joins, layouts:
            yield from family(dtype)
    for dtype in "float32", "int8":
        for family in wider_lookups, wider_slices, wider_joins, wider_layouts:
            yield from family(dtype)


def across_rows():
    """These tie rows together, so padding the rows would change their answers."""
    for t in "float32", "int16":
        x = data(t, 5, 6)
        yield move("all axes reversed", t, "transpose", x)
        yield move("rows reversed", t, "slice", x, axes=[0], starts=[-1], ends=[-FAR], steps=[-1])
        yield move("all but a row", t, "slice", x, starts=[1], ends=[FAR])
        yield move("rows", t, "concat", x, stored(t, 2, 5, 6), x, axis=0)
        yield move("axis 0", t, "stack", x, data(t, 5, 6, salt=1), axis=0)
        yield move("into one axis", t, "reshape", x, shape=[-1])
        yield move("axis 2", t, "flatten", x, axis=2)
        yield move("rows", t, "split", Node("concat", x, x, axis=0), axis=0, parts=2, ports=2)
        yield move("rows", t, "tile", x, repeats=[2, 1, 1])
    for t in TYPES:
        size = Node("shape", data(t, 5, 6))
        yield move("to another's shape", t, "expand", given(t, 6, fill=any_bits), size)
        yield move("to another's shape", t, "reshape", data(t, 30), size, allowzero=True)
        yield move("", t, "shape", data(t, 5, 6), start=-3, end=2)
        yield move("", t, "size", data(t, 5, 6))
        yield move("", t, "constant_of_shape", size, value={"value": [1], "dtype": t})
    rows = Node("gather", Node("shape", data("float32", 5, 6)), number("int64", 0))
    yield move("up", "int64", "range", number("int64", -3), rows, number("int64", 2))
    yield move("down", "int64", "range", rows, number("int64", -(2**35)), number("int64", -(2**32)))
