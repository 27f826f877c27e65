"""An If whose condition a request decides runs one of two subgraphs."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import RpcError, Server, sluice
from layers import noise, shares_batches
from models import node, onnx_model
from plans import MODES, assert_matches_onnx, explain, ops

INPUTS = {"x": ("float32", ["n", 4]), "c": ("bool", [])}


def branch(outputs: str, *nodes: onnx.NodeProto, **constants: Any) -> onnx.GraphProto:
    declared = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    return helper.make_graph(nodes, "branch", [], declared, stored)


def choice(condition: str, outputs: str, then: Any, otherwise: Any) -> onnx.NodeProto:
    return node("If", condition, outputs, then_branch=then, else_branch=otherwise)


NEGATED, KEPT = branch("a", node("Neg", "x", "a")), branch("b", node("Identity", "x", "b"))


def requests(count: int = 24) -> list[dict[str, Any]]:
    return [{"x": noise(1 + i % 3, 4), "c": np.array(i % 7 < 4)} for i in range(count)]


@pytest.mark.parametrize("mode", MODES)
def test_nested_branches_capture_values_weights_and_sizes(tmp_path: Path, mode: str) -> None:
    dense = branch(
        "p", node("MatMul", "late w", "m"), node("Add", "m own", "s"), node("Relu", "s", "p")
    )
    nested = choice("d", "u", dense, branch("q", node("Reshape", "flat shape", "q")))
    first = branch("u t", node("Exp", "x", "e"), node("Transpose", "e", "t"), nested, own=noise(4))
    second = branch("v t", node("MatMul", "x turned", "v"), node("Transpose", "x", "t"))
    nodes = [
        choice("c", "y z", first, second),
        node("Abs", "x", "late"),
        node("Shape", "x", "shape"),
        node("Reshape", "late all", "flat"),
        node("Transpose", "w", "turned"),
        node("MatMul", "y w", "after"),
    ]
    constants = {"w": noise(4, 4), "all": np.int64([-1])}
    model = onnx_model(
        tmp_path / "m.onnx", nodes, INPUTS | {"d": ("bool", [1])}, ["after", "z"], constants
    )
    report = explain(model, *MODES[mode])
    assert all(stage["batch"]["rows"] == "independent" for stage in report["stages"])
    assert ("matmul+activation" in {f["rule"] for f in report["fusions"]}) == (mode == "fused")
    sent = [r | {"d": np.array([i % 5 < 3])} for i, r in enumerate(requests())]
    assert_matches_onnx(model, sent, *MODES[mode])


def count_is(number: int, axis: int = 0) -> list[onnx.NodeProto]:
    return [
        node("Shape", "x", "size", start=axis, end=axis + 1),
        node("Constant", "", "number", value_ints=[number]),
        node("Equal", "size number", "is"),
    ]


SQUEEZED = branch("a", node("Squeeze", "x first", "a"), first=np.int64([0]))
TIED = {
    "the data decides": [
        node("ReduceSum", "x", "sum", keepdims=0),
        node("Constant", "", "zero", value_float=0.0),
        node("Greater", "sum zero", "is"),
        choice("is", "y", NEGATED, KEPT),
    ],
    "the number of rows decides": [*count_is(2), choice("is", "y", NEGATED, KEPT)],
    "ranks differ": [*count_is(1), choice("is", "t", SQUEEZED, KEPT), node("Neg", "t", "y")],
    "a branch mixes rows": [choice("c", "y", branch("a", node("Softmax", "x", "a", axis=0)), KEPT)],
    "sizes differ": [choice("c", "y", branch("a", node("Concat", "x x", "a", axis=0)), KEPT)],
    "a branch counts rows": [
        node("Shape", "x", "s"),
        choice("c", "y", branch("a", node("Identity", "s", "a")), branch("b", b=np.int64([7, 7]))),
    ],
}


@pytest.mark.parametrize("name", TIED)
def test_requests_that_could_change_each_other_run_alone(tmp_path: Path, name: str) -> None:
    model = onnx_model(tmp_path / "m.onnx", TIED[name], INPUTS, ["y"])
    assert not shares_batches(model)
    for flags in (MODES["fused"], MODES["staged"]):
        assert_matches_onnx(model, requests(), *flags)


def test_only_the_branch_taken_runs(tmp_path: Path) -> None:
    never = branch("a", node("MatMul", "x w", "a"), w=noise(5, 5))
    nodes = [choice("c", "y", SQUEEZED, KEPT), choice("d", "z", never, NEGATED)]
    model = onnx_model(tmp_path / "m.onnx", nodes, INPUTS | {"d": ("bool", ["any"])}, ["y", "z"])
    x = noise(2, 4)
    fine = {"x": x, "c": np.array(False), "d": np.array([False])}
    wrong = {
        "node 'y': node 'a': cannot remove axis 0": {"c": np.array(True)},
        r"node 'z': then_branch: node 'a' \(MatMul\): a .* has 4 columns": {"d": np.array([True])},
        r"bool \[2\]; expected one bool": {"d": np.array([True, True])},
    }
    with Server(model) as server:
        client = server.connect()
        for message, change in wrong.items():
            with pytest.raises(RpcError, match=message):
                client.infer(fine | change)
        np.testing.assert_array_equal(client.infer(fine)["z"], -x)
        assert "node 'z' (If) fails the requests that take its then_branch" in server.log


def test_a_function_in_branches_and_text(tmp_path: Path) -> None:
    body = [node("Constant", "", "two", value_float=2.0), node("Mul", "x two", "y")]
    twice = helper.make_function(
        "local", "Twice", ["x"], ["y"], body, [helper.make_opsetid("", 17)]
    )
    nodes = [
        choice("c", "t", branch("a", node("Twice", "x", "a", domain="local")), NEGATED),
        node("Twice", "t", "y", domain="local"),
        choice("c", "word", branch("w", w=np.array(["yes"], object)), branch("text")),
    ]
    inputs = INPUTS | {"text": (object, [1])}
    model = onnx_model(tmp_path / "m.onnx", nodes, inputs, ["y", "word"], functions=[twice])
    assert ops(explain(model)) == ["if", "mul", "if"]
    x = noise(2, 4)
    with Server(model) as server:
        for c, factor, word in [(True, 4, "yes"), (False, -2, "no")]:
            got = server.connect().infer({"x": x, "c": np.array(c), "text": ["no"]})
            np.testing.assert_array_equal(got["y"], factor * x)
            assert list(got["word"]) == [word]


def test_a_branch_shares_the_limit_on_memory(tmp_path: Path) -> None:
    huge = branch("a", node("Expand", "x shape", "e"), node("Neg", "e", "a"))
    inputs = INPUTS | {"shape": ("int64", [3])}
    model = onnx_model(tmp_path / "m.onnx", [choice("c", "y", huge, KEPT)], inputs, ["y"])
    with Server(model) as server, pytest.raises(RpcError, match="of working memory"):
        server.connect().infer(requests(1)[0] | {"shape": np.int64([2**40, 1, 1])})


WRONG = branch("a", node("Add", "x c", "a"))
REFUSED = {
    "output 0 is float32 in then_branch and bool in else_branch": [
        choice("c", "y", NEGATED, branch("c"))
    ],
    "neither branch can run: node 'a' (Add)": [choice("c", "y", WRONG, WRONG)],
    "unsupported operator of domain far": [
        choice("c", "y", NEGATED, branch("a", node("Neg", "x", "a", domain="far")))
    ],
    "more than 1024 conditions": [choice("c", f"y{i or ''}", NEGATED, KEPT) for i in range(1030)],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(tmp_path: Path, message: str) -> None:
    done = sluice("check", onnx_model(tmp_path / "m.onnx", REFUSED[message], INPUTS, ["y"]))
    assert done.returncode == 2
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
