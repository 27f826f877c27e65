"""Users' values to the protocol's tensors, and tensors to NumPy arrays."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error, InvalidInputError

Inputs: TypeAlias = Mapping[str, Any] | ArrayLike | Sequence[Any]
"""Values by input name, or only the value for a pipeline that needs one input."""

Outputs: TypeAlias = dict[str, NDArray[Any]]
"""Arrays by output name."""

Declared: TypeAlias = Mapping[str, Any]  # one input, as `describe` gives it

_TEXTS = ("string", "bytes")
_EXACT_IN_FLOAT64 = 2**53


@functools.cache
def _dtype(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name).newbyteorder("<")
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Error("bfloat16 needs the package ml_dtypes, which is not installed") from None
    return dtype


def _within(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """Which floats an integer type spans. Both bounds are exact in float64; its maximum is not."""
    limits = np.iinfo(dtype)
    wide = array.astype(np.promote_types(array.dtype, np.float64))
    return (wide >= float(limits.min)) & (wide < float(limits.max + 1))


def _cast(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Rounds floats to a float type. Any other change of a value is an error."""
    dtype = _dtype(name)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    source, target = array.dtype.kind, dtype.kind
    if source not in "biuf":
        raise ValueError(f"expected numbers that fit {name}, got values of type {array.dtype}")
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if source == "b":
            return cast
        if target == "b":
            kept = (array == 0) | (array == 1)
        elif target in "iu" and source == "f":
            kept = _within(array, dtype) & (array == np.trunc(array))
        elif target in "iu":
            kept = (cast.astype(array.dtype) == array) & ((cast < 0) == (array < 0))
        elif source == "f":
            kept = np.isfinite(cast) | ~np.isfinite(array)
        else:
            wide = cast.astype(np.float64)
            kept = _within(wide, array.dtype) & (wide.astype(array.dtype) == array)
    if not np.all(kept):
        index = int(np.argmin(kept))
        raise ValueError(f"item {index}: {name} cannot hold {array.flat[index]}")
    return cast


def _numbers(value: Any, declared: Declared) -> Any:
    name = declared["dtype"]
    array = np.asarray(value)
    if array.dtype.kind == "O":
        value = array.tolist()
        array = np.asarray(value)
    if isinstance(value, list | tuple):
        if array.shape == (0,):
            return []  # the server knows the axes that an empty list cannot show
        # One float in a list makes NumPy round its large integers.
        rounded = array.dtype.kind == "f" and name == "int64"
        if rounded and np.any(np.abs(array) >= _EXACT_IN_FLOAT64):
            raise ValueError("expected only integers that fit int64 in a list with such large ones")
    if array.dtype != _dtype(name):
        if declared.get("pcm") and array.dtype.kind == "i" and array.itemsize == 2:
            name = "int16"
        array = _cast(array, name)
    return {"dtype": name, "shape": array.shape, "data": array.tobytes()}


def _texts(value: Any, name: str) -> Any:
    if isinstance(value, str | bytes | bytearray | memoryview | list | tuple):
        return value
    array = np.asarray(value)
    if array.ndim == 0 and not isinstance(value, np.ndarray):
        raise TypeError(f"expected a string, a list or an array, got {type(value).__name__}")
    return {"dtype": name, "shape": array.shape, "data": array.ravel().tolist()}


def _only_input(declared: Mapping[str, Declared]) -> str:
    names = [name for name, entry in declared.items() if not entry.get("optional")]
    if len(names) != 1:
        raise InvalidInputError(f"expected a mapping from input names to values: {list(declared)}")
    return names[0]


def encode(inputs: Inputs, declared: Mapping[str, Declared]) -> dict[str, Any]:
    """The `inputs` of a request, each in its declared type."""
    named = inputs if isinstance(inputs, Mapping) else {_only_input(declared): inputs}
    encoded: dict[str, Any] = {}
    for name, value in named.items():
        entry = declared.get(name)
        try:
            if entry is None or value is None:
                encoded[name] = None  # the server says which names it has
            elif entry["dtype"] in _TEXTS:
                encoded[name] = _texts(value, entry["dtype"])
            else:
                encoded[name] = _numbers(value, entry)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidInputError(f"input '{name}': {error}") from None
    return encoded


def plain(value: Any) -> Any:
    """For MessagePack, a NumPy value that stands in a list of texts or in an option."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"cannot send a value of type {type(value).__name__}")


def decode(tensors: Mapping[str, Any]) -> Outputs:
    """Arrays that own their memory, and so are writable."""
    outputs = {}
    for name, tensor in tensors.items():
        dtype, shape, data = tensor["dtype"], tensor["shape"], tensor["data"]
        if dtype in _TEXTS:
            outputs[name] = np.array(data, object).reshape(shape)
        else:
            outputs[name] = np.frombuffer(data, _dtype(dtype)).reshape(shape).copy()
    return outputs
