"""Element-wise chains, and the transposes before them, run in one pass and change no answer."""

import itertools

import numpy as np
import pytest

from harness import Server
from models import node, onnx_model
from plans import assert_matches_onnx, explain, nodes, ops

RNG = np.random.default_rng(3)
NUMBERS = {"half": 0.5, "two": 2, "low": -0.3, "wide": [[[[2]]]]}
ONE = ["elementwise"]


def write(tmp_path, text, shapes, outputs="y", dtype="float32"):
    """From "Op a b > c; Transpose:102 c > d; ..." to a model. "-" leaves an operand out."""
    made = []
    for line in text.split(";"):
        left, _, results = line.partition(">")
        head, *inputs = left.split()
        op, _, digits = head.partition(":")
        attributes = {"perm": [int(d) for d in digits]} if digits else {}
        attributes |= {"axis": -1, "num_outputs": 2} if op == "Split" else {}
        made.append(node(op, [name.strip("-") for name in inputs], results, **attributes))
    constants = {k: np.asarray(v, dtype) for k, v in NUMBERS.items() if k in text.split()}
    types = {name: (dtype, shape) for name, shape in shapes.items()}
    return onnx_model(tmp_path / "m.onnx", made, types, outputs.split(), constants, opset=20)


def sample(shapes, rows=5, dtype="float32"):
    sizes = {name: [rows if d == "rows" else d for d in shape] for name, shape in shapes.items()}
    return {name: np.asarray(RNG.normal(0, 2, size), dtype) for name, size in sizes.items()}


def reasons(report):
    return " | ".join(miss["reason"] for miss in report["near_misses"])


def assert_same_bits(model, requests):
    with Server(model) as fused, Server(model, "--no-fuse") as unfused:
        clients = fused.connect(), unfused.connect()
        for inputs in requests:
            got, want = (client.infer(inputs) for client in clients)
            np.testing.assert_array_equal(got["y"], want["y"], strict=True)


X = {"x": ["rows", 3, 7]}
XZ = X | {"z": ["rows", 3, 7]}
MIXED = X | {"row": [7], "column": ["rows", 3, 1], "one": []}
LONG = "Neg x > v0;" + "".join(f"Add v{i} x > v{i + 1};" for i in range(69)) + "Tanh v69 > y"
MANY = {f"x{i}": ["rows", 3] for i in range(15)}
MANY_SUMS = "Neg x0 > s0;" + ";".join(f"Add s{i} x{i + 1} > s{i + 1}" for i in range(14))

# name: graph, inputs, outputs, operators left, the reason given for a near miss
CASES = {
    "line": ("Mul x half > a; Sub two a > b; Gelu b > c; Pow c two > y", X, "y", ONE, None),
    "activations": (
        "Sin x > a; Cos a > b; Mul x b > c; Elu c > d; LeakyRelu d > e;"
        "PRelu e row > f; HardSwish f > g; Softplus g > h; HardSigmoid h > i;"
        "Round x > j; Sign j > k; Mul i k > y",
        MIXED,
        "y",
        ONE,
        None,
    ),
    "tree": ("Exp x > a; Abs z > b; Sqrt b > c; Div c a > y", XZ, "y", ONE, None),
    "diamond": ("Add x z > t; Sigmoid t > s; Mul t s > p; Sub p t > y", XZ, "y", ONE, None),
    "broadcasts": ("Add x row > a; Sub column a > b; Mul b one > y", MIXED, "y", ONE, None),
    "clips": ("Clip x low half > a; Clip a - one > b; Clip b one > y", MIXED, "y", ONE, None),
    "folds": ("Max x row one > a; Mean a x column > b; Sum b > y", MIXED, "y", ONE, None),
    "constant that adds an axis": ("Neg x > a; Mul a wide > y", X, "y", ONE, None),
    "views": (
        "Split x > a b; Sigmoid a > s; Mul s b > y",
        {"x": ["rows", 3, 8]},
        "y",
        ["split", "elementwise"],
        None,
    ),
    "too long": (LONG, X, "y", ONE * 3, "at most 32 steps"),
    "too many operands": (MANY_SUMS + "; Neg s14 > y", MANY, "y", ONE * 2, "12 operands"),
    "smaller": ("Exp row > e; Add x e > y", MIXED, "y", ["exp", "add"], "computed again"),
    "read elsewhere": ("Exp x > e; Neg e > y", X, "y e", ["exp", "neg"], "also read"),
    "transpose": (
        "Transpose:021 x > t; Mul t z > y",
        X | {"z": ["rows", 7, 3]},
        "y",
        ONE,
        None,
    ),
    "transposes before a chain": (
        "Transpose:021 x > t; Transpose:021 z > u; Mul t u > p; Add p t > q; Relu q > y",
        XZ,
        "y",
        ONE,
        None,
    ),
    "value beside its transpose": (
        "Relu x > r; Transpose:021 r > t; Sub r t > y",
        {"x": ["rows", 4, 4]},
        "y",
        ["relu", "elementwise"],
        "read transposed",
    ),
    "transpose read elsewhere": (
        "Transpose:021 x > t; Exp t > y",
        X,
        "y t",
        ["transpose", "exp"],
        "also read",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_chain(tmp_path, name):
    text, shapes, outputs, left, reason = CASES[name]
    model = write(tmp_path, text, shapes, outputs)
    report = explain(model)
    assert ops(report) == left
    assert reason in reasons(report) if reason else not reasons(report)
    assert all(stage["batch"]["rows"] == "independent" for stage in report["stages"])
    assert_matches_onnx(model, [sample(shapes, rows) for rows in (1, 0, 5, 700)])


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_other_types_are_a_near_miss(tmp_path, dtype):
    report = explain(write(tmp_path, "Transpose:021 x > t; Abs t > a; Neg a > y", X, dtype=dtype))
    assert ops(report) == ["transpose", "abs", "neg"]
    assert {miss["rule"] for miss in report["near_misses"]} == {"elementwise", "transpose+mul"}
    assert "only float32" in reasons(report)


def test_rows_follow_a_transpose(tmp_path):
    shapes = {"x": ["rows", 6], "z": [6, 1]}
    model = write(tmp_path, "Transpose x > t; Mul t z > y", shapes)
    report = explain(model)
    assert [len(made["fused"]) for made in nodes(report)] == [2]
    assert report["stages"][0]["batch"]["rows"] == "independent"
    shared = sample(shapes)
    assert_matches_onnx(model, [shared | {"x": sample(shapes, r)["x"]} for r in range(1, 20)])


@pytest.mark.parametrize("perm", list(itertools.permutations(range(3)))[1:])
def test_every_permutation_at_odd_sizes(tmp_path, perm):
    text = f"Transpose:{''.join(map(str, perm))} a > t; Transpose b > u; Sub t u > d; Mul d c > y"
    model = write(tmp_path, text, {name: [f"{name}{i}" for i in range(3)] for name in "abc"})
    assert "transpose" not in ops(explain(model))
    requests = []
    for out in [(3, 5, 2), (1, 1, 1), (67, 33, 70), (2, 513, 129), (300, 2, 256), (9, 1030, 3)]:
        a = [out[perm.index(axis)] for axis in range(3)]
        requests.append(sample({"a": a, "b": out[::-1], "c": out}))
        requests.append(sample({"a": a, "b": (out[2], out[1], 1), "c": (out[0], 1, 1)}))
        requests.append(sample({"a": [n if i != perm[0] else 1 for i, n in enumerate(a)],
                                "b": (1, 1, 1), "c": out}))  # fmt: skip
    assert_same_bits(model, requests)


@pytest.mark.parametrize("shape", [(200, 1024), (1030, 2048)])
def test_a_transpose_whose_rows_compete_for_the_cache(tmp_path, shape):
    """The second is large enough to be fetched ahead."""
    shapes = {"a": shape, "b": shape[::-1]}
    model, inputs = write(tmp_path, "Transpose a > t; Mul t b > y", shapes), sample(shapes)
    assert ops(explain(model)) == ONE
    with Server(model) as server:
        got = server.connect().infer(inputs)["y"]
    np.testing.assert_array_equal(got, inputs["a"].T * inputs["b"], strict=True)


def test_special_values_round_as_unfused(tmp_path):
    text = "Div x z > a; Clip a low > b; Log b > c; Min c z > d; Mul d half > e; Add e x > y"
    values = np.array([0, -0.0, 1e-42, 1 / 3, -7, 3e38, np.inf, -np.inf, np.nan], np.float32)
    x, z = (np.ascontiguousarray(grid) for grid in np.meshgrid(values, values))
    model = write(tmp_path, text, {"x": ["rows", 9], "z": ["rows", 9]})
    assert ops(explain(model)) == ONE
    assert_same_bits(model, [{"x": x, "z": z}])
