"""What the importer builds, against ONNX Runtime or NumPy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from harness import Arrays, Server, sluice
from models import VOCABULARY, node, onnx_model, tiny_bert

X = {"x": ("float32", ["n", 3, 4])}


def floats(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def run(path: Path, inputs: Arrays) -> Arrays:
    with Server(path) as server:
        return server.connect().infer(inputs)


def agree(path: Path, inputs: Arrays, tolerance: float = 1e-5) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    got = run(path, inputs)
    assert list(got) == names
    for name, want in zip(names, session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got[name], want, 0, tolerance, err_msg=name, strict=True)


def all_outputs(folder: Path, nodes: list[onnx.NodeProto], inputs: Arrays, **options: Any) -> Path:
    """A model that gives everything that its nodes compute."""
    types = {name: (x.dtype, ["n", *x.shape[1:]]) for name, x in inputs.items()}
    outputs = [name for one in nodes for name in one.output]
    return onnx_model(folder / "m.onnx", nodes, types, outputs, **options)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_changed_its_meaning_in_opset_13(tmp_path: Path, opset: int) -> None:
    nodes = [
        node(op, "x", f"{op}{axis}", axis=axis)
        for op in ("Softmax", "LogSoftmax")
        for axis in (None, 0, 1, 2, -1, -2)
    ]
    inputs = {"x": floats(2, 3, 4)}
    agree(all_outputs(tmp_path, nodes, inputs, opset=opset), inputs)


def test_gemm(tmp_path: Path) -> None:
    nodes = [
        node("Gemm", "x w", "plain"),
        node("Gemm", "x wt c", "linear", transB=1),
        node("Gemm", "x x", "gram", transA=1, alpha=0.5),
        node("Gemm", "x w c", "scaled", alpha=-2.0, beta=0.25),
        node("Gemm", "x w nan", "no_bias", beta=0.0),
    ]
    constants = {"w": floats(4, 5), "wt": floats(5, 4), "c": floats(5), "nan": np.float32("nan")}
    inputs = {"x": floats(3, 4)}
    agree(all_outputs(tmp_path, nodes, inputs, constants=constants), inputs)


@pytest.mark.parametrize("opset", [11, 13, 18, 21])
def test_attributes_that_became_operands(tmp_path: Path, opset: int) -> None:
    constants = {}

    def either(op: str, x: str, y: str, since: int, **given: list[int]) -> onnx.NodeProto:
        if opset < since:
            return node(op, x, y, **given)
        (constants[f"{op}_list"],) = given.values()
        return node(op, f"{x} {op}_list", y)

    nodes = [
        either("Unsqueeze", "x", "wide", 13, axes=[1, -1]),
        either("Squeeze", "wide", "narrow", 13, axes=[1]),
        either("ReduceSum", "x", "sum", 13, axes=[2]),
        either("ReduceMean", "x", "mean", 18, axes=[1, -1]),
        node("Transpose", "x", "reversed"),
        either("Split", "reversed", "first rest", 13, split=[1, 3]),
        node("Split", "x", "left right", axis=-1, num_outputs=2 if opset >= 18 else None),
        node("Cast", "x", "whole", to=TensorProto.INT32, saturate=1 if opset >= 19 else None),
        node("ReduceMax", "x", "top"),
        node("Flatten", "x", "flat"),
    ]
    inputs = {"x": floats(2, 3, 4) * 3}
    agree(all_outputs(tmp_path, nodes, inputs, constants=constants, opset=opset), inputs)


def test_outputs_that_we_do_not_give_matter_only_if_read(tmp_path: Path) -> None:
    nodes = [
        node("LayerNormalization", "x gain", "normal mean deviation", stash_type=1),
        node("Dropout", "normal ratio off", "y mask", seed=3),
    ]
    constants = {"gain": floats(4), "ratio": np.float32(0.5), "off": False}
    agree(onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], constants), {"x": floats(2, 3, 4)})


@pytest.mark.parametrize("mask", ["", "keep", "bias"])
def test_attention(tmp_path: Path, mask: str) -> None:
    inputs = {
        "q": floats(2, 2, 3, 4),
        "k": floats(2, 2, 5, 4),
        "v": floats(2, 2, 5, 6),
        "q3": floats(2, 3, 8),
        "k3": floats(2, 5, 8),
        "v3": floats(2, 5, 12),
        "k1": floats(2, 1, 5, 4),
        "v1": floats(2, 1, 5, 6),
        "keep": floats(2, 1, 3, 5) > -0.5,
        "bias": floats(2, 2, 3, 5),
    }
    nodes = [
        node("Attention", f"q k v {mask}", "plain", is_causal=0, qk_matmul_output_mode=0),
        node("Attention", f"q k1 v1 {mask}", "shared_keys", scale=0.9),
        node("Attention", f"q3 k3 v3 {mask}", "packed", q_num_heads=2, kv_num_heads=2),
    ]
    agree(all_outputs(tmp_path, nodes, inputs, opset=23), inputs)


def test_a_query_that_may_see_no_key_gets_zeros(tmp_path: Path) -> None:
    inputs = {"x": floats(1, 1, 2, 4), "keep": np.array([[[[False, False], [False, True]]]])}
    path = all_outputs(tmp_path, [node("Attention", "x x x keep", "y")], inputs, opset=23)
    np.testing.assert_allclose(run(path, inputs)["y"][0, 0], [np.zeros(4), inputs["x"][0, 0, 1]])


def test_every_way_to_store_a_constant(tmp_path: Path) -> None:
    want: dict[str, Any] = {
        "float": np.float32(1.5),
        "floats": np.array([1, 2], np.float32),
        "int": np.int64(-(2**40)),
        "ints": np.array([3, -4], np.int64),
        "string": np.array("é", object),
        "strings": np.array(["a", ""], object),
    }
    nodes = [
        node("Constant", "", form, **{f"value_{form}": x.tolist()}) for form, x in want.items()
    ]
    stored = {"empty": numpy_helper.from_array(np.zeros((0, 2), np.float32), "empty")}
    want["empty"] = np.zeros((0, 2), np.float32)
    for name in (
        *("float32", "float64", "float16", "bfloat16", "bool"),
        *("int8", "int16", "int32", "int64", "uint8"),
    ):
        x = want[f"raw_{name}"] = want[name] = np.array([[-3, 0, 100]]).astype(name)
        stored[f"raw_{name}"] = numpy_helper.from_array(x, f"raw_{name}")
        stored[name] = helper.make_tensor(name, stored[f"raw_{name}"].data_type, x.shape, x)
    stored["flags"] = TensorProto(name="flags", data_type=9, dims=[2], raw_data=b"\0\7")
    want["flags"] = np.array([False, True])
    path = onnx_model(tmp_path / "m.onnx", nodes, X, list(want), stored)
    got = run(path, {"x": floats(1, 3, 4)})
    for name, x in want.items():
        np.testing.assert_array_equal(got[name], x, err_msg=name, strict=True)
    assert got["flags"].tobytes() == b"\0\1"


def test_untidy_graphs(tmp_path: Path) -> None:
    nodes = [
        node("Add", "b w", "y", name="same"),
        node("Neg", "a", "b", name="same", domain="ai.onnx"),
        node("Relu", "x", "a"),
        node("Identity", "y", "again"),
    ]
    inputs: dict[str, Any] = {**X, "w": ("float32", [4])}
    outputs = ["y", "again", "x", "w"]
    unread = np.zeros(2, np.complex64)
    path = onnx_model(tmp_path / "m.onnx", nodes, inputs, outputs, {"w": floats(4), "c": unread})
    x = floats(2, 3, 4)
    y = floats(4) - np.maximum(x, 0)
    np.testing.assert_equal(run(path, {"x": x}), {"y": y, "again": y, "x": x, "w": floats(4)})
    stages = json.loads(sluice("explain", path, "--json", "--no-fuse").stdout)["stages"]
    names = [one["name"] for stage in stages for one in stage["nodes"]]
    assert names[:3] == ["a", "same", "same#2"]


def test_a_long_chain_in_reverse_order(tmp_path: Path) -> None:
    nodes = [node("Identity", f"v{i + 1}", f"v{i}") for i in range(50_000)]
    path = onnx_model(tmp_path / "m.onnx", [*nodes, node("Abs", "x", "v50000")], X, ["v0"])
    x = floats(1, 3, 4)
    np.testing.assert_array_equal(run(path, {"x": x})["v0"], abs(x))


@pytest.mark.parametrize(
    ("declared", "want"),
    [
        ([["batch", "t"], ["batch", "t"]], [["rows", "t"], ["rows", "t"]]),
        ([[None, 2], [-1, "batch"], ["batch"]], [["rows", 2], ["rows", "rows"], ["rows"]]),
        ([[3, "t"], ["a"], ["b"]], [[3, "t"], ["rows"], ["b"]]),
        ([["a"], ["rows"]], [["rows"], ["a"]]),
    ],
)
def test_which_dimension_is_rows(tmp_path: Path, declared: list[Any], want: list[Any]) -> None:
    inputs = {f"x{i}": ("float32", shape) for i, shape in enumerate(declared)}
    with Server(onnx_model(tmp_path / "m.onnx", [], inputs, list(inputs))) as server:
        described = server.connect().call("describe")["pipelines"]["m"]["inputs"]
    assert [one["shape"] for one in described.values()] == want


def test_cast_like_keeps_shape_arithmetic_known(tmp_path: Path) -> None:
    nodes = [
        node("Size", "x", "size"),
        node("CastLike", "zero size", "start"),
        node("Range", "start size one", "y"),
    ]
    constants = {"zero": np.float32(0), "one": 1}
    with Server(onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], constants)) as server:
        client = server.connect()
        assert client.call("describe")["pipelines"]["m"]["outputs"]["y"]["shape"] == ["rows*12"]
        assert client.infer({"x": floats(2, 3, 4)})["y"].tolist() == list(range(24))


def test_functions(tmp_path: Path) -> None:
    def with_reference(one: onnx.NodeProto, name: str, to: str) -> onnx.NodeProto:
        one.attribute.add(name=name, ref_attr_name=to, type=AttributeProto.INT)
        return one

    def function(name: str, *body: onnx.NodeProto, **more: Any) -> onnx.FunctionProto:
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
        return helper.make_function("local", name, ["a"], ["b"], body, opsets, **more)

    functions = [
        function(
            "Odds",
            node("Constant", "", "two", value=np.array(2, np.float32)),
            node("Mul", "a two", "x"),
            with_reference(node("Softmax", "x", "b"), "axis", "along"),
            attribute_protos=[helper.make_attribute("along", 1)],
        ),
        function("Odds", node("Neg", "a", "b"), overload="negated"),
        function(
            "Outer",
            with_reference(node("Odds", "a", "b", domain="local"), "along", "which"),
            attributes=["which"],
        ),
    ]
    nodes = [
        node("Odds", "x", "default", domain="local"),
        node("Odds", "x", "given", domain="local", along=2),
        node("Odds", "x", "overloaded", domain="local", overload="negated"),
        node("Outer", "x", "nested", domain="local", which=0),
    ]
    inputs = {"x": floats(2, 3, 4)}
    agree(all_outputs(tmp_path, nodes, inputs, functions=functions), inputs)


def token_inputs() -> Arrays:
    random = np.random.default_rng(1)
    return {
        "input_ids": random.integers(len(VOCABULARY), size=(3, 9)),
        "attention_mask": (np.arange(9) < np.array([[9], [1], [5]])).astype(np.int64),
        "token_type_ids": random.integers(2, size=(3, 9)),
    }


@pytest.mark.parametrize(
    "options", [{"opset": 11}, {"opset": 17, "labels": "abc"}, {"opset": 20, "external": "w.bin"}]
)
def test_bert(tmp_path: Path, options: dict[str, Any]) -> None:
    agree(tiny_bert(tmp_path, **options) / "onnx" / "model.onnx", token_inputs(), 1e-4)


def test_external_weights_in_the_hub_cache(tmp_path: Path) -> None:
    entry = tmp_path / "models--org--name"
    folder = tiny_bert(entry / "snapshots" / "abc", external="w.bin") / "onnx"
    want = run(folder / "model.onnx", token_inputs())
    (entry / "blobs").mkdir()
    for name in ("model.onnx", "w.bin"):
        (folder / name).rename(entry / "blobs" / name)
        (folder / name).symlink_to(f"../../../blobs/{name}")
    np.testing.assert_equal(run(folder / "model.onnx", token_inputs()), want)

    (entry / "blobs").rename(tmp_path / "blobs")
    (entry / "blobs").symlink_to(tmp_path / "blobs")
    done = sluice("check", folder / "model.onnx")
    assert done.returncode == 2
    assert "outside the model's folder" in done.stdout + done.stderr


def test_a_loaded_model_no_longer_needs_its_files(tmp_path: Path) -> None:
    folder = tiny_bert(tmp_path, external="w.bin") / "onnx"
    with Server(folder / "model.onnx") as server:
        client = server.connect()
        want = client.infer(token_inputs())
        process = Path(f"/proc/{server.process.pid}")
        assert str(folder) not in (process / "maps").read_text()
        assert all(folder not in link.readlink().parents for link in (process / "fd").iterdir())
        for path in folder.iterdir():
            path.write_bytes(b"")
        np.testing.assert_equal(client.infer(token_inputs()), want)
