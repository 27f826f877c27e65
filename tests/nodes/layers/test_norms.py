"""The normalisations, against ONNX Runtime and exact arithmetic."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import Server
from layers import (
    Arrays,
    Layer,
    assert_answers,
    assert_refusals,
    by_reference,
    noise,
    shares_batches,
)


def layer(
    op: str, *shapes: tuple[int, ...], outputs: str = "y", opset: int = 23, **attributes: Any
) -> Layer:
    operands = {name: noise(*shape) for name, shape in zip("xsb", shapes, strict=False)}
    return Layer(
        op, operands, attributes, outputs, {"x": ["n", *[None] * (len(shapes[0]) - 1)]}, opset
    )


LAYERS = [
    layer("GroupNormalization", (2, 6, 5, 7), (6,), (6,), num_groups=3, epsilon=0.1),
    layer("GroupNormalization", (3, 64), (64,), (64,), num_groups=2),
    layer("InstanceNormalization", (3, 4, 37), (4,), (4,)),
    layer("InstanceNormalization", (2, 3, 30, 40, 5), (3,), (3,), epsilon=0.5),
    layer("RMSNormalization", (70, 3, 67), (67,)),
    layer("RMSNormalization", (2, 3, 5), (3, 1), axis=1, epsilon=0.2),
    layer("LpNormalization", (3, 37), p=1),
    layer("LpNormalization", (2, 5, 9), axis=1),
    layer("LayerNormalization", (2, 3, 9), (3, 9), (9,), axis=1, outputs="y mean inverse"),
    layer("LayerNormalization", (2, 3, 9), (3, 1), (1,), outputs="y mean"),
]


def test_float32(tmp_path: Path) -> None:
    per_group = layer("GroupNormalization", (2, 6, 5), (3,), (3,), num_groups=3, opset=18)
    zeros = replace(LAYERS[6], operands={"x": np.zeros((2, 3), np.float32)})
    assert_answers(tmp_path, [*LAYERS, per_group, zeros])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-5), (np.float16, 1e-2)])
def test_other_types(tmp_path: Path, dtype: Any, tolerance: float) -> None:
    def by_float32(one: Layer, model: Path) -> Arrays:
        plain = replace(one, operands={n: v.astype(np.float32) for n, v in one.operands.items()})
        answers = by_reference(plain, plain.write(model.with_name("plain.onnx")))
        return answers | {"y": answers["y"].astype(dtype)}

    layers = [
        replace(one, operands={n: v.astype(dtype) for n, v in one.operands.items()})
        for one in LAYERS[2:]
    ]
    assert_answers(tmp_path, layers, by_float32, tolerance)


def test_a_large_mean_costs_no_accuracy(tmp_path: Path) -> None:
    x = noise(1, 2, 100_000) + np.float32(10_000)
    exact = x.astype(np.float64)
    want = (exact - exact.mean(2, keepdims=True)) / np.sqrt(exact.var(2, keepdims=True) + 1e-5)
    operands = {"x": x, "s": np.float32([1, 1]), "b": np.float32([0, 0])}
    one = Layer("InstanceNormalization", operands, sent={"x": x.shape})
    assert_answers(tmp_path, [one], lambda *_: {"y": want.astype(np.float32)})


def test_only_normalising_along_the_rows_ties_them(tmp_path: Path) -> None:
    for op in ("LpNormalization", "RMSNormalization"):
        assert not shares_batches(
            layer(op, *[(2, 3), (3,)][: 1 + (op[0] == "R")], axis=0).write(tmp_path / "m.onnx")
        )
    assert shares_batches(LAYERS[8].write(tmp_path / "m.onnx"))


def test_refusals(tmp_path: Path) -> None:
    cases = {
        "6 channels do not make 4 equal groups": layer(
            "GroupNormalization", (1, 6), (6,), (6,), num_groups=4
        ),
        "do not make 0 equal": layer("GroupNormalization", (1, 6), (6,), (6,), num_groups=0),
        "needs 'num_groups'": layer("GroupNormalization", (1, 6), (6,), (6,)),
        "'bias' has shape [5]; expected [6]": layer("InstanceNormalization", (1, 6, 2), (6,), (5,)),
        "expected [batch, channels, ...]": layer("InstanceNormalization", (6,), (6,), (6,)),
        "scale has shape [4], which does not broadcast": layer("RMSNormalization", (2, 3), (4,)),
        "p is 3; expected 1 or 2": layer("LpNormalization", (2, 3), p=3),
        "axis 2 is out of range": layer("LpNormalization", (2, 3), axis=2),
    }
    assert_refusals(tmp_path, {text: replace(one, sent={}) for text, one in cases.items()})


def test_layers_in_a_pipeline_file(tmp_path: Path) -> None:
    (tmp_path / "p.yaml").write_text("""
inputs: {x: {dtype: float16, shape: [rows, 2, 3]}}
constants:
  ones: {value: [1, 1], dtype: float16}
  zeros: {value: [0, 0], dtype: float16}
  twos: {value: [2, 2, 2], dtype: float32}
nodes:
  group: {op: group_normalization, inputs: [x, ones, zeros], num_groups: 1}
  instance: {op: instance_normalization, inputs: [x, ones, zeros]}
  rms: {op: rms_normalization, inputs: [x, twos]}
  lp: {op: lp_normalization, input: x, p: 1}
  sums: {op: einsum, inputs: [x, x], equation: "bij,bkj->bik"}
  seen: {op: attention, inputs: [x, x, x], q_num_heads: 1, kv_num_heads: 1, is_causal: true}
outputs: {group: group, instance: instance, rms: rms, lp: lp, sums: sums, seen: seen.y}
""")
    assert shares_batches(tmp_path / "p.yaml")
    given = noise(4, 2, 3).astype(np.float16)
    with Server(tmp_path / "p.yaml") as server:
        got = server.connect().infer({"x": given})
    x = given.astype(np.float64)
    odds = np.tril(np.exp(x @ x.swapaxes(1, 2) / np.sqrt(3)))
    want = {
        "group": (x - x.mean((1, 2), keepdims=True)) / x.std((1, 2), keepdims=True),
        "instance": (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5),
        "rms": 2 * x / np.sqrt((x * x).mean(2, keepdims=True)),
        "lp": x / np.abs(x).sum(2, keepdims=True),
        "sums": x @ x.swapaxes(1, 2),
        "seen": odds / odds.sum(2, keepdims=True) @ x,
    }
    for name, array in want.items():
        assert got[name].dtype == (np.float32 if name == "rms" else np.float16)
        np.testing.assert_allclose(got[name], array, rtol=2e-3, atol=1e-3, err_msg=name)
