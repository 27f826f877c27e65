"""The forms of opsets below 11."""

import numpy as np
import pytest

from harness import Server, sluice
from models import node, onnx_model
from plans import assert_matches_onnx

X = {"x": ("float32", ["n", 3, 2, 3])}
x = np.random.default_rng(0).normal(size=(2, 3, 2, 3)).astype(np.float32)
CONSTANTS = {
    "three": np.float32([1, 2, -3]),
    "places": np.array([[[[2]]], [[[0]]]]),
    "sevens": np.full((2, 1, 1, 1), 7, np.float32),
    "ids": np.array([1, -1]),
    "depth": np.array([2]),
    "pair": np.float32([0, 1]),
}


def model(tmp_path, nodes, opset):
    outputs = [name for one in nodes for name in one.output]
    return onnx_model(tmp_path / "m.onnx", nodes, X, outputs, CONSTANTS, opset=opset)


def test_opset_9_as_onnx_runtime(tmp_path):
    nodes = [
        node("Clip", "x", "clipped", min=-0.5, max=0.25),
        node("Clip", "x", "floored", min=0.0),
        node("Slice", "x", "sliced", starts=[1, -2], ends=[9, -1], axes=[1, 3]),
        node("Pad", "x", "padded", pads=[0, 1, 0, 2, 0, 0, 1, 0], value=1.5),
        node("TopK", "x", "best which", k=2),
        node("Split", "x", "one two", axis=1, split=[1, 2]),
        node("Squeeze", "one", "squeezed", axes=[1]),
        node("Softmax", "x", "odds"),
        node("ReduceL1", "x", "norm", axes=[1]),
        node("Scatter", "x places sevens", "scattered", axis=3),
        node("PRelu", "x three", "bent"),
    ]
    assert_matches_onnx(model(tmp_path, nodes, 9), [{"x": x}])


def test_forms_that_onnx_runtime_does_not_run(tmp_path):
    channels = CONSTANTS["three"][:, None, None]
    cases = [
        (node("Add", "x three", "on_axis", broadcast=1, axis=1), x + channels),
        (node("Mul", "x three", "at_end", broadcast=1), x * CONSTANTS["three"]),
        (node("PRelu", "x three", "bent"), np.where(x < 0, x * channels, x)),
        (node("Relu", "x", "relu", consumed_inputs=[0]), np.maximum(x, 0)),
        (node("Concat", "x x", "joined"), np.concatenate([x, x], 1)),
        (node("Reshape", "x", "flat", shape=[0, -1]), x.reshape(2, -1)),
        (node("Dropout", "x", "same mask", is_test=1, ratio=0.5), np.ones_like(x)),
        (node("OneHot", "ids depth pair", "hot"), np.float32([[0, 1], [0, 0]])),
    ]
    with Server(model(tmp_path, [one for one, _ in cases], 3)) as server:
        got = server.connect().infer({"x": x})
    for one, want in cases:
        np.testing.assert_array_equal(got[one.output[-1]], want, one.op_type, strict=True)


@pytest.mark.parametrize("opset", [1, 7])
def test_other_old_forms_are_refused_by_name(tmp_path, opset):
    refused = {
        1: {
            "is_test is 0": node("Dropout", "x", "a", is_test=0),
            "1 axes do not fit in 4 from axis 4": node("Add", "x three", "b", broadcast=1, axis=4),
            "'to' is of type STRING": node("Cast", "x", "c", to="FLOAT"),
            "tile takes at most 2 inputs": node("Tile", "x depth depth", "d"),
        },
        7: {"attribute 'axis' is not supported": node("Add", "x three", "b", axis=1)},
    }[opset]
    done = sluice("check", model(tmp_path, list(refused.values()), opset))
    assert done.returncode == 2
    assert [message for message in refused if message not in done.stdout + done.stderr] == []
