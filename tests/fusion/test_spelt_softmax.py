"""A softmax in five or six operators becomes one node, whose logarithm keeps its digits near 0."""

import numpy as np
import pytest

from harness import Server
from models import node, onnx_model
from plans import assert_matches_onnx, explain, ops

AXES = {"one": np.array([1]), "last": np.array([-1]), "first": np.array([0])}


def spelt(y, log, peak="one", total="last"):
    made = [
        node("ReduceMax", f"x {peak}", f"{y}_max"),
        node("Sub", f"x {y}_max", f"{y}_d"),
        node("Exp", f"{y}_d", f"{y}_e"),
        node("ReduceSum", f"{y}_e {total}", f"{y}_sum"),
    ]
    if not log:
        return [*made, node("Div", f"{y}_e {y}_sum", y)]
    return [*made, node("Log", f"{y}_sum", f"{y}_log"), node("Sub", f"{y}_d {y}_log", y)]


def write(tmp_path, made, outputs, dtype="float32"):
    inputs = {"x": (dtype, ["a", "b"])}
    return onnx_model(tmp_path / "m.onnx", made, inputs, outputs, AXES, opset=18)


@pytest.mark.parametrize(("log", "total"), [(False, "last"), (True, "last"), (True, "first")])
def test_it_is_recognised_along_one_axis(tmp_path, log, total):
    model = write(tmp_path, spelt("y", log, total=total), ["y"])
    assert (ops(explain(model)) == ["softmax"]) == (total == "last")
    x = np.random.default_rng(0).normal(0, 3, (4, 19)).astype(np.float32)
    assert_matches_onnx(model, [{"x": x}])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sure_class_keeps_its_digits(tmp_path, dtype):
    made = [
        *spelt("along", True),
        node("Transpose", "x", "t"),
        node("LogSoftmax", "t", "down", axis=0),
    ]
    with Server(write(tmp_path, made, ["along", "down"], dtype)) as server:
        client = server.connect()
        for width in (3, 50, 3000, 70001):
            x = np.full((3, width), -50, dtype)
            x[0, 0] = x[1, -1] = x[2, 0] = x[2, -1] = 0
            rest = np.exp(-50) * (width - 1)
            want = x - np.array([[np.log1p(rest)], [np.log1p(rest)], [np.log(2)]])
            got = client.infer({"x": x})
            # The exponential of -50 is good to 4e-6, and a float32 sum of equal terms drifts.
            np.testing.assert_allclose(got["along"], want, rtol=3e-5)
            np.testing.assert_allclose(got["down"].T, want, rtol=3e-5)
