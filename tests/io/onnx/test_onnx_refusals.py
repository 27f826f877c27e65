"""Models that must be refused at load, with exit status 2 and a message that names the cause."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from harness import sluice
from models import node, onnx_model

X = {"x": ("float32", ["n", 4])}
WEIGHTS = np.arange(32, dtype=np.float32).reshape(4, 8)


def refusal(path: Path) -> str:
    done = sluice("check", path)
    assert done.returncode == 2, done.stdout + done.stderr
    assert str(path) in done.stdout + done.stderr
    return done.stdout + done.stderr


def product(folder: Path, change: Callable[[onnx.ModelProto], object], **options: Any) -> Path:
    """A sound model of one matrix product, after `change`."""
    nodes = [node("MatMul", "x w", "y")]
    path = onnx_model(folder / "m.onnx", nodes, X, ["y"], {"w": WEIGHTS}, **options)
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


def field(number: int, contents: bytes) -> bytes:
    """One length-delimited protobuf field, with a number below 16."""
    size = len(contents)
    length = bytes((size >> shift & 127) | (128 if shift < 28 else 0) for shift in range(0, 35, 7))
    return bytes([number << 3 | 2]) + length + contents


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html></html>", "web page"),
        (b'{"error": "not found"}', "JSON"),
        (b"PK\3\4\0\0\0\0", "ZIP"),
        (b"\0" * 100, "not an ONNX model"),
        (b"\x08" + b"\xff" * 20, "overlong number"),
        (b"\x08\x07", "no graph"),
        (b"\x3a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "truncated"),
        (field(7, b"") * 2, "given twice"),
        (field(7, b"\x0a\x7f"), "past the end"),
        (field(7, field(2, b"\xff")), "not UTF-8"),
        (field(7, field(2, b"a\0b")), "not UTF-8"),
        (field(7, field(2, b"n" * 5000)), "the limit is 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_bytes(tmp_path: Path, contents: bytes, message: str) -> None:
    (tmp_path / "m.onnx").write_bytes(contents)
    assert message in refusal(tmp_path / "m.onnx")


def test_other_kinds_of_file(tmp_path: Path) -> None:
    (tmp_path / "folder.onnx").mkdir()
    os.mkfifo(tmp_path / "pipe.onnx")
    for name in ("folder.onnx", "pipe.onnx", "absent.onnx"):
        refusal(tmp_path / name)


def test_deep_nesting(tmp_path: Path) -> None:
    graph = b""
    for _ in range(3000):
        graph = field(1, field(5, field(6, graph)))
    (tmp_path / "m.onnx").write_bytes(field(7, graph))
    assert "nested too deeply" in refusal(tmp_path / "m.onnx")


def test_millions_of_empty_nodes(tmp_path: Path) -> None:
    (tmp_path / "m.onnx").write_bytes(field(7, b"\x0a\0" * 2_000_000))
    assert "too large" in refusal(tmp_path / "m.onnx")


@pytest.mark.parametrize(("opset", "message"), [(0, "0 is too old"), (99, "99 is too new")])
def test_opsets(tmp_path: Path, opset: int, message: str) -> None:
    assert message in refusal(product(tmp_path, lambda _: None, opset=opset))


def test_all_unsupported_operators_at_once(tmp_path: Path) -> None:
    branch = helper.make_graph([node("Nested", "x", "inner")], "branch", [], [])
    nodes = [
        node("Relu", "x", "a", wrong=1),
        *(node("Relu", "x", f"own{i}", domain="com.example") for i in range(2)),
        *(node(f"Imaginary{i}", "x", f"made{i}") for i in range(40)),
        node("Holder", "x", "y", body=branch),
    ]
    text = refusal(onnx_model(tmp_path / "m.onnx", nodes, X, ["y"]))
    (line,) = (line for line in text.splitlines() if "m.onnx:" in line)
    assert "Relu (com.example, 2 nodes)" in line
    for name in ("Holder", "Nested", *(f"Imaginary{i}" for i in range(40))):
        assert f"{name} (ai.onnx, 1 node)" in line


def twice(one: onnx.NodeProto) -> onnx.NodeProto:
    one.attribute.append(one.attribute[0])
    return one


GRAPHS = {
    "cycle": [node("Add", "x b", "y"), node("Relu", "y", "b")],
    "reads 'ghost', which nothing defines": [node("Add", "x ghost", "y")],
    "'y' is defined twice": [node("Relu", "x", "y"), node("Abs", "x", "y")],
    "'x' is defined twice": [node("Relu", "x", "y"), node("Abs", "y", "x")],
    "nothing defines output 'y'": [node("Relu", "x", "z")],
    "node 'y' (Relu): attribute 'slope' is not supported": [node("Relu", "x", "y", slope=1.0)],
    "'axis' is of type FLOAT; expected INT": [node("Flatten", "x", "y", axis=1.0)],
    "'axis' is given twice": [twice(node("Softmax", "x", "y", axis=1))],
    "'approximate': 'fast' is not supported": [node("Gelu", "x", "y", approximate="fast")],
    "uint64 is not supported": [node("Cast", "x", "y", to=TensorProto.UINT64)],
    "element type 999 is unknown": [node("Cast", "x", "y", to=999)],
    "both an attribute and an input": [node("Squeeze", "x x", "y", axes=[0])],
    "input 1 is missing": [node("CastLike", "x", "y")],
    "gemm needs 'b'": [node("Gemm", "x", "y")],
    "expected at most 1": [node("Identity", "x x", "y")],
    "exactly one attribute": [node("Constant", "", "y", value_int=1, value_float=1.0)],
    "axis 2": [node("Softmax", "x", "y", axis=2)],
    "'y' is an output of Identity": [node("Identity", "x", "z y")],
    "training_mode": [
        node("Constant", "", "on", value=np.array(True)),
        node("Dropout", ["x", "", "on"], "y"),
    ],
    "3 or 4 axes": [node("Attention", "x x x", "y")],
}


@pytest.mark.parametrize("message", GRAPHS)
def test_graphs(tmp_path: Path, message: str) -> None:
    path = onnx_model(tmp_path / "m.onnx", GRAPHS[message], X, ["y"], opset=25)
    assert message in refusal(path)


def test_independent_problems_come_together_and_their_readers_stay_quiet(tmp_path: Path) -> None:
    nodes = [node("Relu", "x", "a", one=1), node("Abs", "x", "b", two=2), node("Add", "a b", "y")]
    text = refusal(onnx_model(tmp_path / "m.onnx", nodes, X, ["y"]))
    assert "'one'" in text
    assert "'two'" in text
    assert "Add" not in text


def declare(value: onnx.ValueInfoProto, dtype: int, shape: list[int]) -> None:
    value.CopyFrom(helper.make_tensor_value_info(value.name, dtype, shape))


CHANGES: dict[str, Callable[[onnx.ModelProto], object]] = {
    "no outputs": lambda m: m.graph.output.pop(),
    "'y' is listed twice": lambda m: m.graph.output.add(name="y"),
    "'w' is defined twice": lambda m: m.graph.initializer.add(name="w"),
    "input 'z': is not declared as a tensor": lambda m: m.graph.input.add(name="z"),
    "input 'x': element type complex64": lambda m: declare(m.graph.input[0], 14, [4]),
    "input 'x': has 9 axes": lambda m: declare(m.graph.input[0], 1, [1] * 9),
    "input 'x': axis 0 has the size -2": lambda m: declare(m.graph.input[0], 1, [-2, 4]),
    "declared as int64, but the graph gives float32": lambda m: declare(m.graph.output[0], 7, []),
    "sparse initializers": lambda m: m.graph.sparse_initializer.add(),
}


@pytest.mark.parametrize("message", CHANGES)
def test_declarations(tmp_path: Path, message: str) -> None:
    assert message in refusal(product(tmp_path, CHANGES[message]))


TENSORS: dict[str, dict[str, Any]] = {
    "holds 15 bytes, but float32 [4] needs 16": {"raw_data": bytes(15)},
    "holds 3 elements, but int32 [4] needs 4": {"data_type": 6, "int32_data": [1, 2, 3]},
    "holds 0 elements": {},
    "cannot hold float32": {"int64_data": [1, 2, 3, 4]},
    "cannot hold int32": {"data_type": 6, "float_data": [1, 2, 3, 4]},
    "cannot hold string": {"data_type": 8, "raw_data": bytes(64)},
    "two fields": {"data_type": 6, "raw_data": bytes(16), "int32_data": [1, 2, 3, 4]},
    "string 0 is not UTF-8": {"data_type": 8, "string_data": [b"\xff"] * 4},
    "float8e4m3fn is not supported": {"data_type": 17, "raw_data": bytes(4)},
    "axis 0 has the size -4": {"dims": [-4]},
    "9 axes": {"dims": [1] * 9, "raw_data": bytes(4)},
    "too large: its weights take": {"dims": [2**32] * 2},
    "names no location": {"data_location": TensorProto.EXTERNAL},
}


@pytest.mark.parametrize("message", TENSORS)
def test_tensors(tmp_path: Path, message: str) -> None:
    fields: dict[str, Any] = {"name": "w", "data_type": 1, "dims": [4], **TENSORS[message]}
    tensor = TensorProto(**fields)
    assert message in refusal(product(tmp_path, lambda m: m.graph.initializer[0].CopyFrom(tensor)))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "absent.bin", "weights file 'absent.bin': cannot open"),
        ("location", "../model-other/w.bin", "outside the model's folder"),
        ("location", "link.bin", "outside the model's folder"),
        ("location", "{outside}", "relative to the model's folder"),
        ("location", ".", "is a directory"),
        ("offset", "1", "truncated"),
        ("offset", str(2**64 - 1), "truncated"),
        ("offset", "-1", "expected a number of bytes"),
        ("length", "64", "holds 64 bytes"),
    ],
)
def test_external_weights(tmp_path: Path, key: str, value: str, message: str) -> None:
    outside = tmp_path / "model-other" / "w.bin"
    outside.parent.mkdir()
    outside.write_bytes(WEIGHTS.tobytes())

    def change(model: onnx.ModelProto) -> None:
        (entry,) = (e for e in model.graph.initializer[0].external_data if e.key == key)
        entry.value = value.format(outside=outside)

    path = product(tmp_path / "model", change, external="w.bin")
    (path.parent / "link.bin").symlink_to(outside)
    assert message in refusal(path)


def chain(length: int, calls: int, last: str = "Relu", name: str = "") -> list[onnx.FunctionProto]:
    """Functions F0, F1, ... that each call the next `calls` times."""
    functions = []
    for i in range(length):
        callee = f"F{i + 1}" if i + 1 < length else last
        domain = "" if callee == "Relu" else "local"
        body = [node(callee, f"v{n}", f"v{n + 1}", name=name, domain=domain) for n in range(calls)]
        functions.append(helper.make_function("local", f"F{i}", ["v0"], [f"v{calls}"], body, []))
    return functions


@pytest.mark.parametrize(
    ("functions", "attributes", "message"),
    [
        (chain(2, 1, last="F0"), {}, "'F0' calls itself"),
        (chain(40, 1), {}, "more than 32 deep"),
        (chain(30, 4), {}, "too large"),
        (chain(9, 4, name="n" * 4000), {}, "too large"),
        (chain(1, 1) * 2, {}, "'F0' is defined twice"),
        (chain(1, 1, last="Absent"), {}, "Absent (local, 1 node)"),
        (chain(1, 1), {"axis": 1}, "no attribute 'axis'"),
    ],
)
def test_functions(
    tmp_path: Path, functions: list[onnx.FunctionProto], attributes: dict[str, int], message: str
) -> None:
    nodes = [node("F0", "x", "y", domain="local", **attributes)]
    assert message in refusal(onnx_model(tmp_path / "m.onnx", nodes, X, ["y"], functions=functions))
