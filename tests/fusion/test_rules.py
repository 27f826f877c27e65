"""Each rule fires where it should, stays away from a near miss, and changes no answer."""

import numpy as np
import pytest

from models import node, onnx_model, tiny_bert
from plans import assert_matches_onnx, explain, nodes, ops

RNG = np.random.default_rng(0)
CONSTANTS = {
    "w": RNG.normal(size=(6, 6)),
    "row": RNG.normal(size=6),
    "row2": RNG.normal(size=(1, 6)),
    "column": RNG.normal(size=(3, 1)),
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "root2": 2**0.5,
    "eps": 1e-5,
    "slope": (2 / np.pi) ** 0.5,
    "cubic": 0.044715,
}


def graph(text):
    """From "Op a b > c; ..." to nodes."""
    made = []
    for line in text.split(";"):
        left, _, outputs = line.partition(">")
        op, *inputs = left.split()
        attributes = {
            "ReduceMean": {"axes": [-1]},
            "ReduceMean1": {"axes": [1]},
            "Cast": {"to": 1},
            "Cast1": {"to": 11},
        }
        made.append(node(op.removesuffix("1"), inputs, outputs, **attributes.get(op, {})))
    return made


NORM = (
    "ReduceMean x > m; Sub x m > d; Pow d two > p; ReduceMean p > v; Add v eps > e; Sqrt e > s;"
    "Div d s > n; Mul n row > y"
)
NORM_OPS = ["reduce_mean", "sub", "pow", "reduce_mean", "elementwise", "elementwise"]
STEP = "Div x root2 > d; Erf d > e; Add e one > s;"
CUBIC = "Pow x three > c; Mul c cubic > d; Add x d > e; Mul slope e > a;"
FACTORED = "Mul x slope > b; Mul cubic x > c; Mul c x > d; Add one d > e; Mul b e > a;"
BY_TANH = "Tanh a > t; Add one t > s; Mul half x > p; Mul p s > y"

# name: graph, outputs, operators left, the reason given for a near miss
CASES = {
    "cast to itself": ("Cast x > c; Neg c > y", "y", ["neg"], None),
    "cast to another": ("Cast1 x > y", "y", ["cast"], None),
    "norm": (NORM, "y", ["layer_norm"], None),
    "norm by mul": (NORM.replace("Pow d two", "Mul d d"), "y", ["layer_norm"], None),
    "norm and bias": (NORM + "; Add row2 y > z", "z", ["layer_norm"], None),
    "norm and column": (NORM + "; Add y column > z", "z", ["layer_norm", "add"], "per column"),
    "norm of another axis": (NORM.replace("ReduceMean", "ReduceMean1"), "y", NORM_OPS, "also read"),
    "norm whose mean is read": (NORM, "y m", NORM_OPS, "also read"),
    "gelu": (STEP + "Mul x s > p; Mul p half > y", "y", ["gelu"], None),
    "gelu, halved first": (STEP + "Mul half x > p; Mul s p > y", "y", ["gelu"], None),
    "gelu with a third": (STEP + "Mul x s > p; Div p three > y", "y", ["elementwise"], None),
    "gelu by tanh": (CUBIC + BY_TANH, "y", ["gelu"], None),
    "gelu by tanh, factored": (FACTORED + BY_TANH, "y", ["gelu"], None),
    "gelu by tanh of a square": (
        CUBIC.replace("three", "two") + BY_TANH,
        "y",
        ["elementwise"],
        None,
    ),
    "gelu by tanh of erf's argument": ("Div x root2 > a;" + BY_TANH, "y", ["elementwise"], None),
    "bias": ("MatMul x w > p; Add row p > q; Add q one > y", "y", ["linear"], None),
    "bias by row": ("MatMul x w > p; Add p column > y", "y", ["matmul", "add"], "per column"),
    "bias, product read": ("MatMul x w > p; Add p row > y", "y p", ["matmul", "add"], "also read"),
    "activation": ("MatMul x w > p; Add p row > q; Relu q > y", "y", ["linear"], None),
    "two activations": (
        "MatMul x w > p; Tanh p > q; Relu q > y",
        "y",
        ["linear", "relu"],
        "already",
    ),
    "bias after activation": (
        "MatMul x w > p; Relu p > q; Add q row > y",
        "y",
        ["linear", "add"],
        None,
    ),
    "residual": ("MatMul x w > p; Sigmoid p > q; Add x q > y", "y", ["linear"], None),
    "activation after residual": (
        "MatMul x w > p; Add x p > q; Relu q > y",
        "y",
        ["linear", "relu"],
        "residual",
    ),
    "residual that broadcasts": (
        "MatMul x w > p; ReduceMean x > m; Add p m > y",
        "y",
        ["matmul", "reduce_mean", "add"],
        "broadcast",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_rule(tmp_path, name):
    text, outputs, left, reason = CASES[name]
    constants = {k: np.asarray(v, np.float32) for k, v in CONSTANTS.items() if k in text.split()}
    inputs = {"x": ("float32", ["rows", 3, 6])}
    model = onnx_model(tmp_path / "m.onnx", graph(text), inputs, outputs.split(), constants)
    report = explain(model)
    assert ops(report) == left
    reasons = [miss["reason"] for miss in report["near_misses"]]
    assert any(reason in given for given in reasons) if reason else not reasons
    assert_matches_onnx(model, [{"x": RNG.normal(size=(5, 3, 6)).astype(np.float32)}])


def test_bert_loses_its_shape_arithmetic_and_fuses_its_layers(tmp_path):
    folder = tiny_bert(tmp_path)
    report = explain(folder)
    assert not {"shape", "concat", "reduce_mean", "erf"} & set(ops(report))
    norms = [n for n in nodes(report) if n["op"] == "layer_norm"]
    assert [len(n["fused"]) for n in norms] == [9] * 4
    assert [fusion["rule"] for fusion in report["fusions"]].count("lookup_table+layer_norm") == 1
    assert [stage["batch"]["rows"] for stage in report["stages"]] == ["independent"] * 2
    unfused = ops(explain(folder, "--no-fuse"))
    assert "erf" in unfused and "shape" not in unfused


def test_nothing_fuses_across_groups(tmp_path):
    config = tmp_path / "p.yaml"
    config.write_text("""
version: 1
inputs: {x: {dtype: float32, shape: [rows, 2]}}
constants: {w: {value: [[1, 2], [3, 4]], dtype: float32}}
nodes:
  product: {op: matmul, inputs: [x, w], group: a}
  y: {op: relu, input: product, group: b}
outputs: {y: y}
groups: {a: {replicas: 1}, b: {replicas: 3}}
""")
    report = explain(config)
    assert [(s["name"], s["replicas"]) for s in report["stages"]] == [("a", 1), ("b", 3)]
    assert "different groups" in report["near_misses"][0]["reason"]
