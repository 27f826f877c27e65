"""Transposes and epilogues of matrix products, and the choice of their kernels."""

import numpy as np
import pytest

from harness import Server, sluice
from models import node, onnx_model
from plans import MODES, assert_matches_onnx, explain, nodes, ops

RNG = np.random.default_rng(3)
CONSTANTS = {
    "w": RNG.normal(size=(6, 6)),
    "tall": RNG.normal(size=(3, 6)),
    "row": RNG.uniform(1, 2, size=6),
    "row3": RNG.uniform(1, 2, size=3),
    "holed": np.arange(6),
    "column": RNG.uniform(1, 2, size=(3, 1)),
    "half": 0.5,
    "huge": 1e30,
    "deep": np.full((1, 1, 1, 1), 2),
}
PERMS = {"Swap": [0, 2, 1], "Outer": [1, 0, 2], "Flip": [1, 0]}
GRAM = "Swap x > t; MatMul x t > p"

# name: graph, outputs, operators left (None: a matmul), the reason given for a near miss
CASES = {
    "right": (GRAM, "p", ["product"], None),
    "left": ("Swap x > t; MatMul t x > p", "p", ["product"], None),
    "both": ("Swap x > t; Swap z > u; MatMul t z > q; MatMul q u > p", "p", ["product"] * 2, None),
    "shared": (GRAM + "; MatMul t z > q", "p q", ["product"] * 2, None),
    "batch axes": ("Outer x > t; MatMul t w > p", "p", ["linear"], None),
    "into weights": ("Swap x > t; MatMul t tall > p", "p", ["linear"], None),
    "transpose read": (GRAM, "p t", ["transpose", "matmul"], "also read"),
    "constant": ("Flip tall > t; MatMul x t > p", "p", ["linear"], None),
    "constant both ways": (
        "Flip w > t; MatMul x t > a; MatMul a w > b; MatMul b t > c; MatMul c w > p",
        "p",
        ["linear", "matmul"] * 2,
        None,
    ),
    "constant read": ("Flip w > t; MatMul x t > p", "p t", ["matmul"], None),
    "constant folded on": ("Flip w > t; Neg t > n; MatMul x n > p", "p", ["matmul"], None),
    "constant on the left": ("Flip tall > t; MatMul t x > p", "p", ["matmul"], None),
    "scalar": ("MatMul x w > p; Mul half p > y", "y", ["linear"], None),
    "around a bias": (
        "MatMul x w > p; Div p row > q; Sub q row > r; Mul r row > s; Div s half > u; Relu u > y",
        "y",
        ["linear"],
        None,
    ),
    "run-time epilogue": (
        GRAM + "; Mul p half > q; Add q row3 > r; Div r row3 > s; Tanh s > y",
        "y",
        ["product"],
        None,
    ),
    "vector": ("MatMul x row > p; Mul p half > q; Relu q > y", "y", ["product"], None),
    "row after a vector": ("MatMul x row > p; Mul p row3 > y", "y", None, "per column"),
    "bias after a vector": ("MatMul x row > p; Add p half > y", "y", None, "fixed number"),
    "by row": ("MatMul x w > p; Mul p column > y", "y", None, "per column"),
    "more axes": ("MatMul x w > p; Mul p deep > y", "y", None, "per column"),
    "by zero": ("MatMul x w > p; Div p holed > y", "y", None, "zero"),
    "overflow": ("MatMul x w > p; Div p huge > q; Div q huge > y", "y", ["linear", "div"], "range"),
    "divisor": ("MatMul x w > p; Exp p > q; Div half q > y", "y", None, None),
    "activated": ("MatMul x w > p; Tanh p > q; Mul q half > y", "y", ["linear", "mul"], "between"),
    "residual": ("MatMul x w > p; Add p z > q; Mul q half > y", "y", ["linear", "mul"], "between"),
}


def graph(text):
    made = []
    for line in text.split(";"):
        op, *inputs, _, output = line.split()
        attributes = {"perm": PERMS[op]} if op in PERMS else {}
        made.append(node("Transpose" if attributes else op, inputs, output, **attributes))
    return made


@pytest.mark.parametrize("name", CASES)
def test_rule(tmp_path, name):
    text, outputs, left, reason = CASES[name]
    constants = {k: np.asarray(v, np.float32) for k, v in CONSTANTS.items() if k in text.split()}
    inputs = {k: ("float32", ["rows", 3, 6]) for k in "xz" if k in text.split()}
    model = onnx_model(tmp_path / "m.onnx", graph(text), inputs, outputs.split(), constants)
    report = explain(model)
    assert ops(report) == left if left else ops(report)[0] == "matmul"
    reasons = [miss["reason"] for miss in report["near_misses"] if "matmul" in miss["rule"]]
    assert any(reason in given for given in reasons) if reason else not reasons
    requests = [{k: RNG.normal(size=(n, 3, 6)).astype(np.float32) for k in inputs} for n in (5, 1)]
    assert_matches_onnx(model, requests)


@pytest.mark.parametrize("weights", ["constants", "inputs"])
def test_flatten_takes_the_whole_epilogue(tmp_path, weights):
    w = RNG.normal(size=(5, 12)).astype(np.float32)
    np.save(tmp_path / "w.npy", w)
    given = weights == "inputs"
    config = tmp_path / "p.yaml"
    config.write_text(f"""
version: 1
inputs:
  x: {{dtype: float32, shape: [rows, 4, 3]}}
  {"w: {dtype: float32, shape: [5, 12]}" if given else ""}
{"" if given else "constants: {w: {file: w.npy}}"}
nodes:
  turned: {{op: transpose, input: x, perm: [0, -1, 1], group: g}}
  w_t: {{op: transpose, input: w{", group: g" if given else ""}}}
  p: {{op: matmul, inputs: [turned, w_t], flatten: 1, group: g}}
  s: {{op: scale, input: p, factor: -0.5, bias: 2, bias_after: false, group: g}}
  y: {{op: relu, input: s, group: g}}
outputs: {{y: y}}
groups: {{g: {{replicas: 1}}}}
""")
    (fused,) = nodes(explain(config))
    assert fused["op"] == ("product" if given else "linear")
    assert sorted(fused["fused"]) == ["p", "s", "turned", "w_t", "y"]
    x = RNG.normal(size=(7, 4, 3)).astype(np.float32)
    want = np.maximum((x.transpose(0, 2, 1).reshape(7, 12) @ w.T + 2) * -0.5, 0)
    for flags in MODES.values():
        with Server(config, *flags) as server:
            got = server.connect().infer({"x": x, "w": w} if given else {"x": x})["y"]
        np.testing.assert_allclose(got, want, atol=1e-5)


def scores(folder, shape):
    steps = [
        node("Transpose", ["q"], "a", perm=[0, 2, 1, 3]),
        node("Transpose", ["k"], "b", perm=[0, 2, 3, 1]),
        node("MatMul", ["a", "b"], "y"),
    ]
    return onnx_model(folder / "m.onnx", steps, dict.fromkeys("qk", ("float32", shape)), ["y"], {})


@pytest.mark.parametrize("flags", [(), ("--no-fuse",)])
def test_explain_shows_the_timings_and_the_winner(tmp_path, monkeypatch, flags):
    monkeypatch.delenv("SLUICE_GEMM", raising=False)
    model = scores(tmp_path, ["rows", "tokens", 3, 32])
    (entry,) = explain(model, *flags)["tuning"]
    assert entry["size"] == {"count": 24, "m": 64, "k": 32, "n": 64}
    assert entry["sizes_are"] == "typical"
    times = {timing["way"]: timing["ns"] for timing in entry["timings"]}
    assert list(times) == ["own", "sgemm", "strided", "copy"]
    assert 0.9 * times[entry["winner"]] <= min(times.values()) + 1
    assert "strided" in sluice("explain", model, *flags).stdout


@pytest.mark.parametrize(
    ("shape", "flags", "forced", "reason"),
    [
        ([2, 64, 3, 32], ["--no-tune"], "", "tuning is off"),
        ([2, 64, 3, 32], [], "dnnl", "SLUICE_GEMM"),
        ([2, 4, 3, 8], [], "", "too small"),
        ([4096, 4096, 64, 64], [], "", "more than"),
    ],
)
def test_explain_says_why_nothing_was_timed(tmp_path, monkeypatch, shape, flags, forced, reason):
    monkeypatch.setenv("SLUICE_GEMM", forced)
    (entry,) = explain(scores(tmp_path, shape), *flags)["tuning"]
    assert reason in entry["untimed"] and not entry["timings"]
    assert not forced or entry["winner"] == "sgemm"


def test_timing_changes_no_answer(tmp_path):
    shapes = [(9, 40), (9, 37), (1, 300), (3, 128), (1, 1), (9, 40)]
    requests = [{k: RNG.normal(size=(*s, 3, 32)).astype(np.float32) for k in "qk"} for s in shapes]
    assert_matches_onnx(scores(tmp_path, ["rows", "tokens", 3, 32]), requests)


def test_no_tune_repeats_to_the_bit_in_any_batch_and_team(tmp_path):
    model = scores(tmp_path, ["rows", 70, 3, 400])
    inputs = {k: RNG.normal(size=(4, 70, 3, 400)).astype(np.float32) for k in "qk"}
    with Server(model, "--no-tune") as server:
        whole = server.connect().infer(inputs)["y"]
    with Server(model, "--no-tune", "--team", 1) as server:
        part = server.connect().infer({k: v[1:2] for k, v in inputs.items()})["y"]
    np.testing.assert_array_equal(part, whole[1:2])
