"""Every arithmetic, logic, reduction and normalising operator against NumPy or ONNX Runtime.

Each case is a model of one node, with inputs of any shape. One server holds them all."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy the name bfloat16)
import numpy as np
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import TensorProto, helper

from harness import Client, RpcError, Server
from models import node, onnx_model

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int64", "int32", "int16", "int8", "uint8"]
NUMBERS = FLOATS + INTEGERS
# A few units in each type's last place; float32 also allows for the fitted functions.
TOLERANCE = {"float64": 1e-12, "float32": 3e-6, "float16": 3e-3, "bfloat16": 2.5e-2}

SHAPES: list[Shape] = [(), (0, 3), (1,), (3, 37), (2, 1100)]
PAIRS: list[tuple[Shape, Shape]] = [
    ((), ()),
    ((2, 0, 3), (3,)),
    ((3, 37), (3, 37)),
    ((2100,), ()),
    ((1, 1), (5, 300)),
    ((700, 3), (3,)),
    ((700, 1), (700, 3)),
    ((2, 500, 1), (2, 1, 5)),
    ((3, 1, 1, 1100), (2, 2, 1)),
    ((2, 1, 2, 1, 2, 1, 2, 1), (1, 3, 1, 2, 1, 3, 1, 2)),
]
rng = np.random.default_rng(7)


def sample(dtype: str, shape: Shape, special: bool = True) -> Array:
    """Small numbers with many ties, and unless `special` is off, the type's awkward values."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype == "object":
        return np.asarray(rng.choice(["", "a", "ab", "é"], shape), object)
    awkward: list[float]
    if dtype in FLOATS:
        values = np.asarray(np.round(rng.normal(0, 2, shape) * 8) / 8, dtype)
        awkward = [math.nan, math.inf, -math.inf, -0.0, 80]
    else:
        limits = np.iinfo(dtype)
        values = np.asarray(rng.integers(max(limits.min, -4), 6, shape), dtype)
        awkward = [limits.min, limits.max]
    odd = rng.random(shape) < (0.2 if special else 0)
    return np.where(odd, rng.choice(np.array(awkward, dtype), shape), values)


@dataclass
class Case:
    op: str
    trials: list[list[Array]]
    reference: Callable[..., Any] | None = None  # ONNX Runtime for None
    attributes: dict[str, Any] = field(default_factory=dict)
    gives: str | None = None  # the first input's type for None
    tolerance: float | None = None
    ports: str = "abc"  # a space leaves an optional input out

    def write(self, path: Path) -> Path:
        names = [port.strip() for port in self.ports]
        while len([name for name in names if name]) > len(self.trials[0]):
            names.pop()
        inputs = {n: (x.dtype, None) for n, x in self.feed(self.trials[0]).items()}
        nodes = [node(self.op, names, "y", **self.attributes)]
        return onnx_model(path, nodes, inputs, ["y"], opset=21)

    def feed(self, trial: list[Array]) -> dict[str, Array]:
        return dict(zip(self.ports.replace(" ", ""), trial, strict=False))

    def expected(self, trial: list[Array], path: Path) -> Array:
        if self.reference is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            session = onnxruntime.InferenceSession(path, options)
            return np.asarray(session.run(None, self.feed(trial))[0])
        with np.errstate(all="ignore"):
            wide = [x.astype(np.float64) if x.dtype.name in FLOATS else x for x in trial]
            return np.asarray(self.reference(*wide)).astype(self.gives or trial[0].dtype)


def singles(dtype: str) -> list[list[Array]]:
    return [[sample(dtype, shape)] for shape in SHAPES]


def pairs(dtype: str, divisor: bool = False) -> list[list[Array]]:
    trials = [[sample(dtype, a), sample(dtype, b)] for a, b in PAIRS]
    if divisor and dtype in INTEGERS:
        return [[a, np.where(b == 0, np.array(-1).astype(dtype), b)] for a, b in trials]
    return trials


def triples(*dtypes: str) -> list[list[Array]]:
    shapes = [(a, b, b[-1:]) for a, b in PAIRS] + [((), (), (4, 300)), ((9, 1), (1, 1), (2, 9, 5))]
    return [[sample(t, s) for t, s in zip(dtypes, three, strict=True)] for three in shapes]


def divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def power(a: Array, b: Array) -> Any:
    """NumPy's own takes a square root for 0.5, which differs from C's pow at -inf."""
    return np.float_power(a, np.broadcast_to(b, np.broadcast(a, b).shape).copy())


def gelu(x: Array, approximate: str) -> Array:
    bent = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    gate = (1 + (bent if approximate == "tanh" else erf(x / math.sqrt(2)))) / 2
    return np.where(gate == 0, 0, x * gate)


def softmax(x: Array, axis: int, log: bool) -> Any:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return logs if log else np.exp(logs)


def layer_norm(x: Array, gain: Array, bias: Any = 0, *, axis: int) -> Any:
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axes, keepdims=True) + 0.125) * gain + bias


def cum_sum(x: Array, axis: Array, exclusive: int, reverse: int) -> Any:
    turn = partial(np.flip, axis=int(axis)) if reverse else np.asarray
    return turn(np.cumsum(turn(x), int(axis))) - exclusive * x


def spell(x: Array) -> Array:
    return np.array([str(number).lower() for number in x.ravel().tolist()], object).reshape(x.shape)


def read(x: Array, dtype: str) -> Array:
    parse: Any = {"f": float, "b": "true".__eq__}.get(np.dtype(dtype).kind, int)
    return np.array([parse(text) for text in x.flat], dtype).reshape(x.shape)


def cast(x: Array, to: str) -> Array:
    if x.dtype.kind != "f" or to not in INTEGERS:
        return x
    limits = np.iinfo(to)
    whole = [int(max(limits.min, min(limits.max, v))) for v in np.nan_to_num(x).ravel().tolist()]
    return np.array(whole, to).reshape(x.shape)


erf = np.vectorize(math.erf, [float])
UNARY: dict[str, tuple[Callable[..., Any], list[str]]] = {
    "Neg": (np.negative, NUMBERS),
    "Abs": (np.abs, NUMBERS),
    "Relu": (lambda x: np.maximum(x, 0), NUMBERS),
    "Sqrt": (np.sqrt, FLOATS),
    "Reciprocal": (np.reciprocal, FLOATS),
    "Exp": (np.exp, FLOATS),
    "Log": (np.log, FLOATS),
    "Erf": (erf, FLOATS),
    "Tanh": (np.tanh, FLOATS),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), FLOATS),
    "Floor": (np.floor, FLOATS),
    "Ceil": (np.ceil, FLOATS),
    "Sign": (np.sign, NUMBERS),
    "Round": (np.rint, FLOATS),
    "Sin": (np.sin, FLOATS),
    "Cos": (np.cos, FLOATS),
    "Expm1": (np.expm1, FLOATS),
    "Log1p": (np.log1p, FLOATS),
    "Softplus": (partial(np.logaddexp, 0), FLOATS),
    "HardSwish": (lambda x: np.where(x <= -3, 0, x * np.clip(x / 6 + 0.5, 0, 1)), FLOATS),
    "HardSigmoid": (lambda x: np.clip(0.2 * x + 0.5, 0, 1), FLOATS),
    "LeakyRelu": (lambda x: np.where(x < 0, 0.01 * x, x), FLOATS),
    "Elu": (lambda x: np.where(x < 0, np.expm1(x), x), FLOATS),
    "Not": (np.logical_not, ["bool"]),
}
BINARY: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": divide,
    "Mod": np.mod,
    "Min": np.minimum,
    "Max": np.maximum,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
}
PREDICATES: dict[str, tuple[Callable[..., Any], list[str]]] = {
    "Equal": (np.equal, [*NUMBERS, "bool", "object"]),
    "Less": (np.less, NUMBERS),
    "LessOrEqual": (np.less_equal, NUMBERS),
    "Greater": (np.greater, NUMBERS),
    "GreaterOrEqual": (np.greater_equal, NUMBERS),
    "And": (np.logical_and, ["bool"]),
    "Or": (np.logical_or, ["bool"]),
    "Xor": (np.logical_xor, ["bool"]),
}
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x.astype(float) ** 2, **how)),
}


def elementwise_cases() -> Iterator[Case]:
    for op, (reference, dtypes) in UNARY.items():
        yield from (Case(op, singles(dtype), reference) for dtype in dtypes)
    for (op, reference), dtype in itertools.product(BINARY.items(), NUMBERS):
        yield Case(op, pairs(dtype, divisor=True), reference, tolerance=0)
    for op, (reference, dtypes) in PREDICATES.items():
        yield from (Case(op, pairs(dtype), reference, gives="bool") for dtype in dtypes)
    for dtype in [*NUMBERS, "bool", "object"]:
        yield Case("Where", triples("bool", dtype, dtype), np.where, gives=dtype, tolerance=0)
    for dtype in NUMBERS:
        yield Case("Mod", pairs(dtype, divisor=True), np.fmod, {"fmod": 1}, tolerance=0)
        yield Case("Max", triples(dtype, dtype, dtype), lambda *xs: reduce(np.maximum, xs))
        yield Case("Clip", triples(dtype, dtype, dtype), np.clip)
        yield Case("Clip", pairs(dtype), np.minimum, ports="a c")
        yield Case("Clip", pairs(dtype), np.maximum)
        yield from (Case(op, singles(dtype), np.asarray) for op in ["Clip", "Sum"])
    for dtype in FLOATS:
        yield Case("Sum", triples(dtype, dtype, dtype), lambda *xs: sum(xs))
        yield Case("Mean", triples(dtype, dtype, dtype), lambda *xs: sum(xs) / 3)
        yield Case("IsNaN", singles(dtype), np.isnan, gives="bool")
        yield Case("IsInf", singles(dtype), np.isinf, gives="bool")
        yield Case("IsInf", singles(dtype), np.isposinf, {"detect_negative": 0}, "bool")
        yield Case("IsInf", singles(dtype), np.isneginf, {"detect_positive": 0}, "bool")
        for form in ["none", "tanh"]:
            yield Case(
                "Gelu", singles(dtype), partial(gelu, approximate=form), {"approximate": form}
            )


def activation_cases() -> Iterator[Case]:
    trials = [[sample("float32", (3, 37), False)]]
    yield Case("LeakyRelu", trials, attributes={"alpha": 1.5})
    yield Case("Elu", trials, attributes={"alpha": 0.25})
    yield Case("HardSigmoid", trials, attributes={"alpha": -0.75, "beta": 0.25})
    far = [[np.geomspace(1e-30, 3e38, 999).astype(np.float32) * np.float32(s)] for s in (1, -1)]
    yield from (Case("Sin", far, np.sin), Case("Cos", far, np.cos))
    yield Case("Round", far, np.rint, tolerance=0)


def arg_extreme(x: Array, pick: Any, axis: int, keepdims: int, select_last_index: int) -> Any:
    found = pick(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - found if select_last_index else found


def arg_extreme_cases() -> Iterator[Case]:
    picks = {"ArgMax": np.argmax, "ArgMin": np.argmin}
    for (op, pick), dtype, last in itertools.product(picks.items(), NUMBERS, [0, 1]):
        shapes = [(0, 2), (3, 1), (4, 9), (5, 700), (2, 5, 3), (2, 3, 300)]
        trials = [[sample(dtype, shape, special)] for shape in shapes for special in (False, True)]
        how = {"axis": 1, "keepdims": 1 - last, "select_last_index": last}
        yield Case(op, trials, partial(arg_extreme, pick=pick, **how), how, "int64")
    yield Case("ArgMax", [[sample("float32", (4, 5), False)]])


def power_cases() -> Iterator[Case]:
    for dtype in FLOATS:
        fixed = [[sample(dtype, (50,)), np.array(b, dtype)] for b in [2, 3, 0.5, -1]]
        yield Case("Pow", pairs(dtype) + fixed, power)
        yield Case("Pow", [[sample(dtype, (50,)), sample("int64", (50,), False)]], power)
    for dtype in INTEGERS:
        yield Case("Pow", [[a, b & 63] for a, b in pairs(dtype)], np.power)
    yield Case("Pow", [[np.array([2, 1, -1, -1, -3]), np.array([-1, -5, -3, -2, -1])]])
    yield Case("Pow", [[np.array([2, 9, 10], np.int32), np.array([3, 0.5, -1], np.float32)]])


def cast_cases() -> Iterator[Case]:
    for source, to in itertools.product([*NUMBERS, "bool"], repeat=2):
        number = helper.np_dtype_to_tensor_dtype(np.dtype(to))
        yield Case("Cast", singles(source), partial(cast, to=to), {"to": number}, to, 0)
    for dtype in ["float32", "float64", "int64", "uint8", "bool"]:
        numbers = [x for (x,) in singles(dtype)]
        number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        spelt = [[spell(x)] for x in numbers]
        yield Case("Cast", spelt, partial(read, dtype=dtype), {"to": number}, dtype, 0)
        yield Case("Cast", [[x] for x in numbers], spell, {"to": TensorProto.STRING}, "object")
    texts = np.array([" 1e3 ", "-INF", "NaN", "+7", "100.5", "9007199254740993"], object)
    reals, whole = [1e3, -np.inf, np.nan, 7, 100.5, 2**53], [1000, -(2**63), 0, 7, 100, 2**53 + 1]
    yield Case("Cast", [[texts]], lambda _: reals, {"to": TensorProto.DOUBLE}, "float64", 0)
    yield Case("Cast", [[texts]], lambda _: whole, {"to": TensorProto.INT64}, "int64")
    like = [[sample("int64", (3, 5)), sample("float32", (2,))]]
    yield Case("CastLike", like)


def axes_of(*axes: int) -> Array:
    return np.array(axes, np.int64)


def reduction_cases() -> Iterator[Case]:
    subsets = [axes for n in range(1, 5) for axes in itertools.combinations([0, -3, 2, -1], n)]
    layouts: list[tuple[Shape, Shape]] = [((3, 2, 4, 5), axes) for axes in subsets]
    layouts.append(((2, 1, 3, 1), (1, 2)))
    long: list[tuple[Shape, Shape]] = [((3, 1100), (1,)), ((3, 1100), (0,)), ((600, 2), (0,))]
    for (op, function), dtype, keep in itertools.product(REDUCTIONS.items(), NUMBERS, [0, 1]):
        picks = op in ("ReduceMin", "ReduceMax")
        chosen = layouts + (long if picks or dtype in ("float32", "int32") else [])
        if op == "ReduceProd" and dtype in FLOATS:
            chosen = layouts
        trials = [[sample(dtype, shape, picks), axes_of(*axes)] for shape, axes in chosen]

        def reference(x: Array, axes: Array, f: Any = function, keep: int = keep) -> Any:
            return f(x, axis=tuple(axes), keepdims=bool(keep))

        yield Case(op, trials, reference, {"keepdims": keep})
    for op, dtype in itertools.product(REDUCTIONS, ["float32", "int32"]):
        x = sample(dtype, (3, 4), False)
        yield Case(op, [[x], [sample(dtype, (), False)]])
        yield Case(op, [[x, axes_of()]], attributes={"noop_with_empty_axes": 1})
        yield Case(op, [[sample(dtype, (2, 0, 3)), axes_of(axis)] for axis in range(3)])
    flags = [[sample("bool", (40, n)), axes_of(1)] for n in (0, 2)]
    yield Case("ReduceMin", flags, lambda x, _: x.all(1, keepdims=True))
    yield Case("ReduceMax", flags, lambda x, _: x.any(1, keepdims=True))
    # Single precision alone would stop counting at 2^24.
    tall = np.array([[2.0**24] * 2] + [[1, 1]] * 100, np.float32)
    yield Case("ReduceSum", [[tall, axes_of(0)]], lambda x, _: x.sum(0, keepdims=True), tolerance=0)


def cum_sum_cases() -> Iterator[Case]:
    layouts = [((2, 9, 3), 0), ((2, 9, 3), -2), ((2, 9, 3), 2), ((3, 300), 0), ((2, 0), 1)]
    for dtype, exclusive, reverse in itertools.product([*FLOATS, "int32", "int64"], [0, 1], [0, 1]):
        how: dict[str, Any] = {"exclusive": exclusive, "reverse": reverse}
        trials = [[sample(dtype, s, dtype in INTEGERS), np.array(axis)] for s, axis in layouts]
        yield Case("CumSum", trials, partial(cum_sum, **how), how)


def normalising_cases() -> Iterator[Case]:
    for dtype, axis, log in itertools.product(FLOATS, [0, 1, -1], [False, True]):
        shapes = [(3, 5, 7), (2, 3, 150), (2, 0, 3), (4, 1, 1)]
        trials = [[sample(dtype, shape, special)] for shape in shapes for special in (False, True)]
        if dtype == "float32" and axis == -1:
            trials += [[sample(dtype, (2, width), False) * 9] for width in (30522, 70001)]
        op = "LogSoftmax" if log else "Softmax"
        yield Case(op, trials, partial(softmax, axis=axis, log=log), {"axis": axis})
    masked = np.full((3, 70001), -np.inf, np.float32)
    masked[0, -2:], masked[1, 0] = 3e38, -3e38
    yield Case("Softmax", [[masked], [masked[:, -9:].copy()]])

    images = [[sample("float32", shape, False)] for shape in [(2, 7, 3, 100), (1, 2, 1, 1)]]
    yield Case("LRN", images, attributes={"size": 5, "alpha": 0.5, "beta": 0.625, "bias": 2.0})

    gains: list[Shape] = [(19,), (1, 1, 19), (), (5, 19), (5, 1), (19, 1, 1), (19, 5, 19)]
    for dtype, axis in itertools.product(FLOATS, [0, 1, -1]):
        shapes = [(19, 5, 19)]
        trials = [
            [sample(dtype, shape, False) / np.array(4, dtype) for shape in three]
            for three in itertools.product(shapes, gains, gains[::3])
        ]
        attributes = {"axis": axis, "epsilon": 0.125}
        for some in trials, [trial[:2] for trial in trials[::3]]:
            yield Case("LayerNormalization", some, partial(layer_norm, axis=axis), attributes)
    gain = sample("float32", (384,), False)
    yield Case("LayerNormalization", [[sample("float32", (n, 384), False), gain] for n in (0, 9)])


CASES = [
    *elementwise_cases(),
    *activation_cases(),
    *arg_extreme_cases(),
    *power_cases(),
    *cast_cases(),
    *reduction_cases(),
    *cum_sum_cases(),
    *normalising_cases(),
]


@pytest.fixture(scope="module")
def paths(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    folder = tmp_path_factory.mktemp("operators")
    return [case.write(folder / f"case{index}.onnx") for index, case in enumerate(CASES)]


@pytest.fixture(scope="module")
def client(paths: list[Path]) -> Iterator[Client]:
    with Server(*paths) as server:
        yield server.connect()


def assert_same(got: Array, want: Array, tolerance: float | None, what: str) -> None:
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    if want.dtype.name not in FLOATS:
        np.testing.assert_array_equal(got, want, what)
        return
    limit = TOLERANCE[want.dtype.name] if tolerance is None else tolerance
    np.testing.assert_allclose(got.astype(float), want.astype(float), limit, limit, err_msg=what)


@pytest.mark.parametrize("op", sorted({case.op for case in CASES}))
def test_operator(client: Client, paths: list[Path], op: str) -> None:
    for case, path in zip(CASES, paths, strict=True):
        for trial in case.trials if case.op == op else []:
            what = f"{case.attributes} on {[(x.dtype.name, x.shape) for x in trial]}"
            got = client.infer(case.feed(trial), path.stem)["y"]
            assert_same(got, case.expected(trial, path), case.tolerance, what)


def ints(*values: int) -> Array:
    return np.array(values, np.int32)


def ones(*shape: int) -> Array:
    return np.ones(shape, np.float32)


@pytest.mark.parametrize(
    ("op", "trial", "message"),
    [
        ("Div", [ints(1, 2), ints(1, 0)], "division by zero"),
        ("Mod", [ints(1, 2), ints(0)], "division by zero"),
        ("Pow", [ints(0), ints(-1)], "division by zero"),
        ("Add", [ones(2, 3), ones(2)], "shapes [2, 3] and [2] do not broadcast"),
        ("ReduceSum", [ones(2, 3), axes_of(2)], "axis 2 is out of range"),
        ("CumSum", [ones(2), axes_of(0, 0)], "axis must be one number"),
        ("CumSum", [ones(2), axes_of(-2)], "axis -2 is out of range"),
        ("ArgMax", [ones(2, 0)], "axis 1 of [2, 0] has no element to choose"),
        ("ArgMin", [ones(2)], "axis 1 is out of range"),
        *(
            ("Cast", [np.array(["1", bad], object)], "string 1 is not a number")
            for bad in ("", "1x", "1\0", "1" * 999)
        ),
        ("Softmax", [ones()], "out of range"),
        ("LayerNormalization", [ones(2, 1), ones(3)], "gain has shape [3]"),
        ("LayerNormalization", [ones(3), ones(3), ones(1, 3)], "bias has shape [1, 3]"),
    ],
)
def test_bad_input_fails_its_request(
    client: Client, paths: list[Path], op: str, trial: Sequence[Array], message: str
) -> None:
    case, path = next(
        (case, path)
        for case, path in zip(CASES, paths, strict=True)
        if case.op == op and [x.dtype for x in case.trials[0]] == [x.dtype for x in trial]
    )
    with pytest.raises(RpcError) as failure:
        client.infer(case.feed(list(trial)), path.stem)
    assert failure.value.code == "invalid_input"
    assert message in failure.value.message
    assert "y" in client.infer(case.feed(case.trials[0]), path.stem)
