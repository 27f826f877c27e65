"""What each operator means, in NumPy, with a bound on how far a right answer may lie from it.

Floats are worked in float64. Beside each element goes a running error bound: what the operands'
errors can become, plus the roundings of this step. It is 0 for integers, for data that was only
moved, and for sums and products that the type holds exactly; those must match to the bit.
"""

import math
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
APPROXIMATION = 16  # eps for the polynomials behind exp, tanh, erf and gelu, which promise 1e-6
FLUSHED = 1e-37  # kernels may turn what is near float32's least normal number into 0


class Unfit(Exception):
    """The operands do not suit the operator, or the answer could not be judged."""


class Bounded(NamedTuple):
    x: np.ndarray
    error: np.ndarray


class Ranking(NamedTuple):
    """Indices from top_k among values so close that several orders are right. Both arrays run
    along the last axis: what could be chosen, and what each rank must hold."""

    x: np.ndarray
    axis: int
    candidates: Bounded
    ranks: Bounded


def exact(x):
    return Bounded(np.asarray(x), np.zeros(np.shape(x)))


def working_eps(dtype):
    """Inside an operator, the 16-bit types are worked in float32."""
    return float(np.finfo("float64" if dtype == "float64" else "float32").eps)


def stored(dtype, y, error, holds=False):
    """Adds the rounding to `dtype`, except where `holds`. One eps is two roundings, which covers
    the reference's own in float64."""
    info = ml_dtypes.finfo(dtype)
    floor = max(float(info.smallest_subnormal), FLUSHED)
    error = np.where(holds, 0, error + float(info.eps) * (abs(y) + error) + floor)
    peak = np.max(abs(y), initial=0)
    if not peak < min(float(info.max) / 4, 1e15):
        raise Unfit("it could overflow")
    if not np.max(error, initial=0) <= max(peak / 4, 1e-3):
        raise Unfit("the bound would let a wrong answer pass")
    return Bounded(np.asarray(y), error)


def float_arithmetic(op, dtype, a, b):
    if op == "div":
        if not np.all(abs(b.x) > 2 * b.error):
            raise Unfit("the divisor could be 0")
        y = a.x / b.x
        return stored(dtype, y, (a.error + abs(y) * b.error) / (abs(b.x) - b.error))
    if op == "mul":
        y, error = a.x * b.x, abs(a.x) * b.error + abs(b.x) * a.error + a.error * b.error
    else:
        y, error = a.x + b.x if op == "add" else a.x - b.x, a.error + b.error
    fits = np.asarray(y).astype("float32" if dtype == "float64" else dtype).astype(float) == y
    return stored(dtype, y, error, fits & (a.error == 0) & (b.error == 0))


def arithmetic(op, dtype, a, b):
    if dtype in FLOATS:
        return float_arithmetic(op, dtype, a, b)
    if op != "div":
        return exact({"add": np.add, "sub": np.subtract, "mul": np.multiply}[op](a.x, b.x))
    if not b.x.all():
        raise Unfit("the divisor is 0")
    return exact((a.x - np.fmod(a.x, b.x)) // b.x)


def scale(dtype, a, factor=1, bias=0, bias_after=True):
    before, after = (0, bias) if bias_after else (bias, 0)
    if dtype in FLOATS:
        terms = (abs(a.x) + abs(before)) * abs(factor) + abs(after)
        error = a.error * abs(factor) + 2 * working_eps(dtype) * terms
        return stored(dtype, (a.x + before) * factor + after, error)
    wide = a.x.astype(np.int64 if isinstance(factor, int) else float)
    return exact(np.asarray((wide + before) * factor + after).astype(np.int64).astype(dtype))


def piecewise(function, _, a):
    return Bounded(np.asarray(function(a.x)), a.error)


def smooth(function, slope, dtype, a):
    error = slope * a.error + APPROXIMATION * working_eps(dtype) * (1 + abs(a.x))
    return stored(dtype, function(a.x), error)


def exp(dtype, a):
    y = np.exp(a.x)
    shift = a.error + working_eps(dtype) * (APPROXIMATION + abs(a.x))
    return stored(dtype, y, y * np.expm1(shift))


erf = np.vectorize(math.erf, otypes=[float])


def cast(dtype, a, to):
    if to not in FLOATS:
        return exact(a.x.astype(to))
    y = a.x.astype(float)
    return Bounded(y, a.error) if to == dtype else stored(to, y, a.error)


def softmax(dtype, a, axis=-1, log=False):
    most = partial(np.max, axis=axis, keepdims=True, initial=-1e300)
    shifted = a.x - most(a.x)
    logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    roundings = a.x.shape[axis] + APPROXIMATION + 2 * most(abs(a.x))
    shift = a.error + most(a.error) + working_eps(dtype) * roundings
    if log:
        return stored(dtype, logs, shift)
    return stored(dtype, np.exp(logs), np.exp(logs) * np.expm1(shift))


def matmul(dtype, a, b, flatten=0):
    if flatten:
        shape = math.prod(a.x.shape[:flatten]), math.prod(a.x.shape[flatten:])
        a = Bounded(a.x.reshape(shape), a.error.reshape(shape))
    if dtype not in FLOATS:
        return exact(a.x @ b.x)
    size_a, size_b = abs(a.x), abs(b.x)
    # A sum of k products in any order, and two roundings for factors moved into the weights.
    rounding = (a.x.shape[-1] + 2) * working_eps(dtype) * size_b
    error = size_a @ (b.error + rounding) + a.error @ (size_b + b.error)
    return stored(dtype, a.x @ b.x, error)


def layer_norm(dtype, a, gain, bias=None, axis=-1, epsilon=1e-5):
    if a.x.size == 0:
        return a
    over = {"axis": tuple(range(axis % a.x.ndim, a.x.ndim)), "keepdims": True}
    centred = a.x - a.x.mean(**over)
    spread = np.sqrt((centred**2).mean(**over) + epsilon)
    summing = (a.x.size / spread.size + 4) * working_eps(dtype)
    # Neither the mean nor the spread moves further than the element that moves most.
    moved = a.error.max(**over) + summing * abs(a.x).max(**over)
    y = float_arithmetic(
        "div", dtype, Bounded(centred, a.error + moved), Bounded(spread, moved + summing * spread)
    )
    y = float_arithmetic("mul", dtype, y, gain)
    return y if bias is None else float_arithmetic("add", dtype, y, bias)


def top_k(_, a, k, axis=-1, largest=True):
    if k > a.x.shape[axis]:
        raise Unfit("k is too large")
    line = Bounded(*(np.moveaxis(part, axis, -1) for part in a))
    sign = -1 if largest else 1
    key = line.x if not largest else -line.x if line.x.dtype.kind == "f" else ~line.x
    order = np.argsort(key, -1, kind="stable")[..., :k]
    best = np.take_along_axis(line.x, order, -1)
    values, indices = np.moveaxis(best, -1, axis), np.moveaxis(order, -1, axis)
    if not line.error.any():
        return [exact(values), exact(indices)]
    # Each rank's value lies between that rank of the lowest and of the highest possible elements.
    ends = [sign * np.sort(key + side * line.error, -1)[..., :k] for side in (-1, 1)]
    error = np.maximum(abs(ends[0] - best), abs(ends[1] - best))
    ranking = Ranking(indices, axis, line, Bounded(best, error))
    return [Bounded(values, np.moveaxis(error, -1, axis)), ranking]


def moving(function, data=None):
    """An operator whose first `data` operands (by default all) are only moved, bounds and all."""

    def run(_, *operands, **attributes):
        moved, rest = operands[:data], [each.x for each in operands[data or len(operands) :]]
        x, error = (function(*parts, *rest, **attributes) for parts in zip(*moved, strict=True))
        if isinstance(x, list):
            return list(map(Bounded, x, error))
        return Bounded(np.asarray(x, moved[0].x.dtype), np.asarray(error))

    return run


def split(x, axis=0, parts=None, sizes=None):
    if parts:
        size = -(-x.shape[axis] // parts)
        sizes = [size] * (parts - 1) + [x.shape[axis] - size * (parts - 1)]
    if min(sizes) < 0:
        raise Unfit("too many parts")
    return np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)


def take(x, indices, axis=0):
    size = x.shape[axis]
    if np.any((indices < -size) | (indices >= size)):
        raise Unfit("an index is out of range")
    return np.take(x, indices, axis)


def lookup_table(table, ids, padding_index=None):
    padded = np.concatenate([table, np.zeros((1, *table.shape[1:]), table.dtype)])
    if table.dtype == object:
        padded[-1:] = type(table.flat[0])() if table.size else ""
    return take(padded, np.where(ids == padding_index, len(table), ids))


def slice_(x, axes, starts, ends, steps, drop_axes=()):
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # ONNX moves a start before the first entry onto it, also when going backwards.
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return np.squeeze(x[tuple(index)], tuple(drop_axes))


def reshape(x, shape, allowzero=False):
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(shape)])


# Each takes the first operand's type, the operands, and the attributes of a pipeline file.
MEANINGS = {
    **{op: partial(arithmetic, op) for op in ("add", "sub", "mul", "div")},
    "neg": partial(piecewise, np.negative),
    "abs": partial(piecewise, np.abs),
    "relu": partial(piecewise, lambda x: np.maximum(x, 0)),
    "tanh": partial(smooth, np.tanh, 1),
    "sigmoid": partial(smooth, lambda x: (1 + np.tanh(x / 2)) / 2, 0.25),
    "erf": partial(smooth, erf, 1.13),
    "gelu": partial(smooth, lambda x: x * (1 + erf(x / 2**0.5)) / 2, 1.13),
    "exp": exp,
    "cast": cast,
    "scale": scale,
    "softmax": softmax,
    "top_k": top_k,
    "matmul": matmul,
    "layer_norm": layer_norm,
    "transpose": moving(lambda x, perm=None: x.transpose(perm)),
    "split": moving(split),
    "concat": moving(lambda *xs, axis: np.concatenate(xs, axis)),
    "stack": moving(lambda *xs, axis: np.stack(xs, axis)),
    "gather": moving(take, data=1),
    "lookup_table": moving(lookup_table, data=1),
    "slice": moving(slice_),
    "reshape": moving(reshape),
    "unsqueeze": moving(lambda x, axes: np.expand_dims(x, tuple(axes))),
}


def assert_within(got, want, slack):
    wrong = ~(abs(got - want) <= slack)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} elements are wrong; at {np.argwhere(wrong)[0]} is "
        f"{got[wrong][0]}, expected {want[wrong][0]} within {slack[wrong][0]:.3g}"
    )


def assert_ranked(got, want):
    """Each index names a different element, and one that could hold that rank."""
    got = np.moveaxis(got, want.axis, -1)
    assert np.all((got >= 0) & (got < want.candidates.x.shape[-1])), "an index is out of range"
    assert np.diff(np.sort(got, -1)).all(), "an index comes twice"
    chosen, error = (np.take_along_axis(part, got, -1) for part in want.candidates)
    assert_within(chosen, want.ranks.x, error + want.ranks.error)


def assert_right(got, want, dtype):
    assert got.shape == want.x.shape, f"the shape is {got.shape}, expected {want.x.shape}"
    assert got.dtype.name == ("object" if dtype in ("string", "bytes") else dtype), got.dtype
    if isinstance(want, Ranking):
        assert_ranked(got, want)
    elif dtype in FLOATS:
        assert_within(got.astype(float), *want)
    elif not np.array_equal(got, want.x):
        np.testing.assert_array_equal(got, want.x)
