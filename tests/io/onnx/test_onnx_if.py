"""An If whose condition is known at load becomes the nodes of one branch."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import Server, sluice
from models import node, onnx_model
from plans import assert_matches_onnx, explain, onnx_answers, ops

X = {"x": ("float32", ["n", 4])}
REQUEST = {"x": np.arange(8, dtype=np.float32).reshape(2, 4) - 3}


def branch(outputs: str, *nodes: onnx.NodeProto, **constants: Any) -> onnx.GraphProto:
    declared = [helper.make_tensor_value_info(name, 1, None) for name in outputs.split()]
    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    return helper.make_graph(nodes, "branch", [], declared, stored)


def choice(condition: str, outputs: str, then: Any, otherwise: Any) -> onnx.NodeProto:
    return node("If", condition, outputs, then_branch=then, else_branch=otherwise)


NEGATED, RECTIFIED = branch("a", node("Neg", "x", "a")), branch("b", node("Relu", "x", "b"))


def answer(target: Path) -> Any:
    with Server(target) as server:
        return server.connect().infer(REQUEST)["y"]


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_nested_branches_see_the_names_around_them(
    tmp_path: Path, outer: bool, inner: bool
) -> None:
    nested = choice(
        "inner",
        "u",
        branch("p", node("Mul", "late own", "p")),
        branch("p", node("Sub", "t shared", "p")),
    )
    nodes = [
        choice(
            "outer",
            "y z",
            branch("u t", node("Exp", "x", "t"), nested, own=np.float32(3)),
            branch("t v", node("Add", "x own", "t"), node("Neg", "late", "v"), own=np.float32(5)),
        ),
        node("Abs", "x", "late"),  # after its reader in the file
    ]
    constants = {"outer": outer, "inner": inner, "shared": np.float32([1, 2, 3, 4])}
    model = onnx_model(tmp_path / "m.onnx", nodes, X, ["y", "z"], constants)
    assert explain(model)["stages"][0]["batch"]["rows"] == "independent"
    assert_matches_onnx(model, [REQUEST])


@pytest.mark.parametrize(("width", "taken"), [(4, "neg"), (5, "relu")])
def test_a_condition_on_a_fixed_size(tmp_path: Path, width: int, taken: str) -> None:
    nodes = [
        node("Shape", "x", "columns", start=1),
        node("Equal", "columns width", "c"),
        choice("c", "y", NEGATED, RECTIFIED),
    ]
    model = onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], {"width": np.int64([width])})
    assert ops(explain(model)) == [taken]


def test_each_call_of_a_function_takes_its_own_branch(tmp_path: Path) -> None:
    doubled = branch("a", node("Mul", "x two", "a"), two=np.float32(2))
    body = [choice("c", "y", doubled, RECTIFIED)]
    pick = helper.make_function(
        "local", "Pick", ["c", "x"], ["y"], body, [helper.make_opsetid("", 17)]
    )
    calls = [("yes x", "p"), ("no p", "q"), ("yes q", "y")]
    nodes = [node("Pick", *call, domain="local") for call in calls]
    constants = {"yes": True, "no": False}
    model = onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], constants, functions=[pick])
    np.testing.assert_array_equal(answer(model), 4 * np.maximum(REQUEST["x"], 0))


def test_the_other_branch_may_hold_anything(tmp_path: Path) -> None:
    odd = branch("a", node("Unheard", "x", "u", domain="far"), node("MatMul", "u u", "a"))
    nodes = [choice("c", "t", odd, branch("x")), node("Neg", "t", "y")]
    model = onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], {"c": False})
    np.testing.assert_array_equal(answer(model), -REQUEST["x"])


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_pipeline_file_settles_an_open_condition(tmp_path: Path, rate: int) -> None:
    nodes = [node("Equal", "sr wide", "c"), choice("c", "y", NEGATED, RECTIFIED)]
    inputs = X | {"sr": ("int64", [])}
    model = onnx_model(tmp_path / "m.onnx", nodes, inputs, ["y"], {"wide": np.int64(16000)})
    assert ops(explain(model)) == ["equal", "if"]

    (tmp_path / "p.yaml").write_text(f"""
inputs: {{x: {{dtype: float32, shape: [rows, 4]}}}}
constants: {{rate: {{value: {rate}, dtype: int64}}}}
nodes: {{m: {{op: onnx, path: m.onnx, inputs: {{x: x, sr: rate}}}}}}
outputs: {{y: m.y}}
""")
    assert "if" not in ops(explain(tmp_path / "p.yaml"))
    want = onnx_answers(model, REQUEST | {"sr": np.array(rate, np.int64)})["y"]
    np.testing.assert_array_equal(answer(tmp_path / "p.yaml"), want)


def with_input(graph: onnx.GraphProto) -> onnx.GraphProto:
    graph.input.append(helper.make_tensor_value_info("extra", 1, []))
    return graph


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (choice("x", "y", NEGATED, RECTIFIED), "is float32 [rows, 4]; expected one bool"),
        (choice("pair", "y", NEGATED, RECTIFIED), "is bool [2]; expected one bool"),
        (choice("", "y", NEGATED, RECTIFIED), "input 0 is missing"),
        (node("If", "c", "y", then_branch=NEGATED), "attribute 'else_branch' must hold a graph"),
        (choice("c", "y z", NEGATED, RECTIFIED), "then_branch: has 1 outputs, but the If has 2"),
        (choice("c", "y", NEGATED, with_input(branch("x"))), "else_branch: a branch cannot have"),
        (choice("c", "y", NEGATED, branch("nowhere")), "'nowhere', which nothing defines"),
        (choice("c", "y", branch("a", node("Neg", "y", "a")), RECTIFIED), "'y' depends on itself"),
        (choice("c", "y", branch("a", node("Add", "x c", "a")), RECTIFIED), "node 'a' (Add)"),
        (
            choice("c", "y", branch("a", node("Neg", "x", "a", domain="far")), RECTIFIED),
            "node 'a' (Neg): unsupported operator of domain far",
        ),
        (
            node("If", "c", "y", then_branch=NEGATED, else_branch=RECTIFIED, eager=1),
            "attribute 'eager' is not supported",
        ),
    ],
)
def test_refusals(tmp_path: Path, made: onnx.NodeProto, message: str) -> None:
    constants = {"c": True, "pair": [True, False]}
    done = sluice("check", onnx_model(tmp_path / "m.onnx", [made], X, ["y"], constants))
    assert done.returncode == 2
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
