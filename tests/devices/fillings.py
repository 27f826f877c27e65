"""What the conformance cases are fed. A filling gives ordinary numbers, or hard ones on request."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8")
NUMBERS = FLOATS + INTEGERS
TYPES = (*NUMBERS, "bool")
IDS = ("int32", "int64")


class Draw(NamedTuple):
    random: np.random.Generator
    dtype: str
    shape: tuple[int, ...]
    hard: bool


def hard_values(dtype):
    """At most 21, so that a tensor of 441 elements holds every pair of them."""
    if dtype == "bool":
        return [False, True]
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        # Past what float16, float32, int32 and float64 can count.
        wide = [2049, 2**24 + 1, -(2**24) - 3, 2**31, 2**32 + 1, -(2**32) - 5, 2**53 + 1, 2**53]
        wanted = [0, 1, -1, 2, -7, 100, 200, low, low + 1, high, high - 1, *wide]
        return [n for n in wanted if low <= n <= high]
    high = float(ml_dtypes.finfo(dtype).max)
    wanted = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-4, 20, -100, 300.75, 65504, -65520, 3e9, -1e19]
    return [n for n in wanted if abs(n) <= high] + [high, -high, math.inf, -math.inf, math.nan]


def ordinary(draw):
    if draw.dtype in FLOATS:
        return draw.random.normal(size=draw.shape)
    low, high = {"bool": (0, 2), "uint8": (0, 10)}.get(draw.dtype, (-9, 10))
    return draw.random.integers(low, high, draw.shape)


def extreme(draw, operand=0):
    """Operands 0 and 1 of one shape meet in every pair of hard values."""
    if not draw.hard:
        return ordinary(draw)
    values = np.array(hard_values(draw.dtype), draw.dtype)
    places = np.arange(math.prod(draw.shape)).reshape(draw.shape)
    return values[places // len(values) ** operand % len(values)]


def second(draw):
    return extreme(draw, 1)


def divisor(draw):
    x = second(draw)
    return x if draw.dtype in FLOATS else np.where(x == 0, np.ones_like(x) * 3, x)


def shuffled(draw):
    """Hard values in any order, with many ties."""
    if not draw.hard:
        return ordinary(draw)
    return draw.random.choice(np.array(hard_values(draw.dtype), draw.dtype), draw.shape)


def any_bits(draw):
    """For moves, which must also keep the subnormal numbers that arithmetic may flush."""
    if not draw.hard or draw.dtype not in FLOATS:
        return shuffled(draw)
    least = ml_dtypes.finfo(draw.dtype).smallest_subnormal
    return draw.random.choice(np.array([*hard_values(draw.dtype), least], draw.dtype), draw.shape)


def spoilt(draw, x):
    """One special number in each of the first rows, and one row of nothing but minus infinity."""
    if draw.hard and draw.dtype in FLOATS and x.ndim and x.size:
        rows = x.reshape(len(x), -1)
        for row, special in zip(rows[1:], (math.nan, math.inf, -math.inf, -0.0), strict=False):
            row[draw.random.integers(len(row))] = special
        rows[5:6] = -math.inf
    return x


def summable(draw):
    """No huge floats, whose sum would hang on its order. Integers wrap alike in any order."""
    return spoilt(draw, ordinary(draw)) if draw.dtype in FLOATS else shuffled(draw)


def quarters(draw):
    """Equal or far apart, so that rounding cannot change their ranking."""
    return spoilt(draw, draw.random.integers(-16, 17, draw.shape) / 4)


def around(centre):
    return lambda draw: centre + ordinary(draw)


def weights(draw):
    """Products with them stay near 1."""
    x = ordinary(draw)
    return x / math.sqrt(draw.shape[-2:][0]) if draw.dtype in FLOATS else x


def between(low, high):
    """Whole numbers from `low` up to `high`, both of which occur."""

    def fill(draw):
        x = draw.random.integers(low, high + 1, draw.shape)
        x.flat[:1], x.flat[x.size - 1 :] = low, high
        return x

    return fill


def mask(draw):
    """Padded on the right; or, if hard, with holes, a row padded on the left and an empty one."""
    rows, tokens = draw.shape
    if not draw.hard:
        return np.arange(tokens) < draw.random.integers(1, tokens + 1, (rows, 1))
    kept = draw.random.random(draw.shape) < 0.7
    kept[0], kept[-1] = np.arange(tokens) >= tokens // 2, False
    return kept
