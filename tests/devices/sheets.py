"""Many small cases side by side in one pipeline, and the comparison of two devices' answers."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from fillings import FLOATS, Draw, extreme, ordinary

ROWS, TOKENS = "rows", "tokens"


class Tolerance(NamedTuple):
    """For float32. NaN and the infinities must always match, and integers are always equal."""

    relative: float
    absolute: float
    signed_zeros: bool = False


SAME = Tolerance(0, 0, signed_zeros=True)  # moves
EQUAL = Tolerance(0, 0)  # choices, of which one between 0 and -0 may go either way
ROUNDED = Tolerance(4e-7, 1e-37)  # OpenCL lets one step be 3 ulp off, and flush subnormals
CLOSE = Tolerance(2e-5, 2e-5)  # approximations and sums of numbers near 1
LONG = Tolerance(1e-3, 1e-3)  # sums of thousands, or of numbers near 1000


class Source(NamedTuple):
    dtype: str
    shape: tuple[int | str, ...]
    fill: Callable[[Draw], Any]
    constant: bool
    salt: int


def given(dtype, *shape, fill=extreme, salt=0):
    """An input. Equal ones are one value, which `salt` prevents."""
    return Source(dtype, shape, fill, False, salt)


def stored(dtype, *shape, fill=ordinary, salt=0):
    return Source(dtype, shape, fill, True, salt)


def number(dtype, value):
    return stored(dtype, fill=lambda _: value)


class Node:
    def __init__(self, op, *inputs, **attributes):
        self.op, self.inputs, self.attributes = op, inputs, attributes

    def __getitem__(self, port):
        return Port(self, port)


class Port(NamedTuple):
    node: Node
    index: int


@dataclass
class Case:
    label: str
    dtype: str
    last: Node
    tolerance: Tolerance
    op: str = ""  # what the last node fuses into, if it does
    ports: int = 1

    def __post_init__(self):
        self.op = self.op or self.last.op
        self.name = f"{self.op} {self.dtype} {self.label}".strip()


class Request(NamedTuple):
    rows: int
    tokens: int = 1
    hard: bool = False

    def __str__(self):
        return f"{self.rows} x {self.tokens}{', hard' * self.hard}"


def draw(name, source, request):
    sizes = {ROWS: request.rows, TOKENS: request.tokens}
    shape = tuple(sizes.get(size, size) for size in source.shape)
    random = np.random.default_rng([zlib.crc32(name.encode()), *request])
    return np.asarray(source.fill(Draw(random, source.dtype, shape, request.hard))).astype(
        source.dtype
    )


class Sheet:
    """With `private`, no two cases share a value, since a second reader would prevent fusion."""

    def __init__(self, cases, private=False):
        self.cases = {f"c{index}": case for index, case in enumerate(cases)}
        self.sources, self.nodes, self.outputs = {}, {}, {}
        self._names = {}
        for key, case in self.cases.items():
            self._names = {} if private else self._names
            self._add(case.last, key)
            self.outputs |= {f"{key}_{port}": f"{key}.{port}" for port in range(case.ports)}

    def _add(self, node, name):
        inputs = [self._value(each, name.partition("_")[0]) for each in node.inputs]
        self.nodes[name] = {"op": node.op, "inputs": inputs, **node.attributes, "group": "all"}

    def _value(self, value, case_key):
        if value is None:
            return None
        if isinstance(value, Port):
            return f"{self._value(value.node, case_key)}.{value.index}"
        if value not in self._names:
            name = self._names[value] = f"{case_key}_n{len(self._names)}"
            if isinstance(value, Source):
                self.sources[name] = value
            else:
                self._add(value, name)
        return self._names[value]

    def _constant(self, name, folder):
        source = self.sources[name]
        x = draw(name, source, Request(0))
        if source.dtype == "bfloat16":  # which .npy lacks
            return {"value": x.astype(float).tolist(), "dtype": source.dtype}
        np.save(folder / f"{name}.npy", x)
        return {"file": f"{name}.npy"}

    def write(self, folder: Path, device: str) -> Path:
        sources = self.sources.items()
        sections = {
            "inputs": {
                n: {"dtype": s.dtype, "shape": s.shape} for n, s in sources if not s.constant
            },
            "constants": {n: self._constant(n, folder) for n, s in sources if s.constant},
            "nodes": self.nodes,
            "outputs": self.outputs,
            "groups": {"all": {"device": device}},
        }
        lines = []
        for title, entries in sections.items():
            lines += [f"{title}:"] if entries else []
            lines += [f"  {name}: {json.dumps(entry)}" for name, entry in entries.items()]
        (folder / "sheet.yaml").write_text("\n".join([*lines, ""]))
        return folder / "sheet.yaml"

    def inputs(self, request):
        return {n: draw(n, s, request) for n, s in self.sources.items() if not s.constant}

    def differences(self, got, want):
        """For each case that differs, by its key, how."""
        found = {}
        for output in self.outputs:
            key = output.partition("_")[0]
            if how := difference(got[output], want[output], self.cases[key].tolerance):
                found.setdefault(key, f"port {output.partition('_')[2]}: {how}")
        return found


def agreement(got, want, tolerance):
    if want.dtype.name not in FLOATS:
        return got == want
    relative, absolute, signed_zeros = tolerance
    if relative and want.itemsize == 2:
        # Both compute in float32, and a difference there may round to the next number here.
        info = ml_dtypes.finfo(want.dtype)
        relative += float(info.eps)
        absolute += float(info.smallest_subnormal)
    got, want = got.astype(float), want.astype(float)
    with np.errstate(all="ignore"):
        close = np.isclose(got, want, relative, absolute, equal_nan=True)
    return close & ((np.signbit(got) == np.signbit(want)) | np.isnan(want) | (not signed_zeros))


def difference(got, want, tolerance):
    """Empty if there is none."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype} {got.shape}, the CPU has {want.dtype} {want.shape}"
    if got.tobytes() == want.tobytes():
        return ""
    wrong = np.argwhere(~np.atleast_1d(agreement(got, want, tolerance)))
    places = [tuple(at.tolist())[: got.ndim] for at in wrong[:2]]
    shown = "; ".join(f"{list(at)} is {got[at]}, not {want[at]}" for at in places)
    return shown and f"{len(wrong)} of {want.size} differ: {shown}"
