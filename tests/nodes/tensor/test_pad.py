"""`pad`, from ONNX and from pipeline files, against ONNX Runtime and NumPy."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml

from harness import RpcError, Server, sluice
from models import node, onnx_model
from plans import assert_matches_onnx, explain, onnx_answers

MODES = ["constant", "reflect", "edge", "wrap"]

# The shape, the pads and the axes.
CASES: list[tuple[tuple[int, ...], list[int], list[int] | None]] = [
    ((3, 576), [0, 0, 0, 64], None),
    ((5,), [4, 3], None),
    ((3, 4, 5), [1, 2, 3, 2, 1, 4], None),
    ((3, 4, 5), [2, 1, 0, 2], [-1, 0]),
    ((4, 6), [-1, 2, 1, -2], None),
    ((4, 6), [-1, -2], [1]),
    ((2, 3), [0, 0, 0, 0], None),
    ((2, 2, 2, 2, 3), [0, 1, 0, 1, 2, 1, 0, 0, 1, 0], None),
]


def counting(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    return (np.arange(np.prod(shape)) % 100 + 1).reshape(shape).astype(dtype)


def write_case(path: Path, index: int, mode: str, late: bool) -> dict[str, Any]:
    """Writes the model and returns a request, which holds the parameters too if they are late."""
    shape, pads, axes = CASES[index]
    values = {"x": counting(shape), "pads": np.int64(pads)}
    values |= {"value": np.array(-1.5, np.float32)} if index % 2 else {}
    values |= {"axes": np.array(axes, np.int32 if late else np.int64)} if axes else {}
    request = values if late else {"x": values["x"]}
    operands = [name if name in values else "" for name in ("x", "pads", "value", "axes")]
    declared = {name: (v.dtype.name, v.shape) for name, v in request.items()}
    constants = {name: v for name, v in values.items() if name not in request}
    onnx_model(path, [node("Pad", operands, "y", mode=mode)], declared, ["y"], constants, opset=19)
    return request


@pytest.mark.parametrize("late", [False, True])
def test_against_onnx_runtime(tmp_path: Path, late: bool) -> None:
    cases = {tmp_path / f"{m}{i}.onnx": (i, m) for i in range(len(CASES)) for m in MODES}
    requests = {path: write_case(path, *case, late) for path, case in cases.items()}
    with Server(*cases) as server:
        client = server.connect()
        for path, request in requests.items():
            got, want = client.infer(request, path.stem)["y"], onnx_answers(path, request)["y"]
            np.testing.assert_array_equal(got, want, strict=True, err_msg=path.stem)


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_rows_share_a_batch_unless_they_are_padded(tmp_path: Path, opset: int) -> None:
    requests = [{"x": counting((rows, 6)) * rows} for rows in (2, 3, 2, 5)]
    for pads, rows in ([0, 2, 0, 1], "independent"), ([1, 0, -1, 0], "tied"):
        nodes = [node("Transpose", "x", "t", perm=[1, 0]), node("Pad", "t pads", "y", mode="edge")]
        constants = {"pads": np.int64([pads[1], pads[0], pads[3], pads[2]])}
        inputs = {"x": ("float32", ["n", 6])}
        model = onnx_model(tmp_path / "m.onnx", nodes, inputs, ["y"], constants, opset=opset)
        assert explain(model)["stages"][0]["batch"]["rows"] == rows
        assert_matches_onnx(model, requests)


def test_pads_worked_out_from_a_shape(tmp_path: Path) -> None:
    nodes = [
        node("Shape", "x", "length", start=1),
        node("Sub", "eight length", "lacking"),
        node("Concat", "zeros lacking", "pads", axis=0),
        node("Pad", "x pads", "y"),
    ]
    constants = {"eight": np.int64([8]), "zeros": np.int64([0, 0, 0])}
    inputs = {"x": ("float32", ["n", "length"])}
    model = onnx_model(tmp_path / "m.onnx", nodes, inputs, ["y"], constants)
    assert_matches_onnx(model, [{"x": counting((2, length))} for length in (3, 8, 11)])


def pipeline(path: Path, dtype: str, shape: list[Any], **keys: Any) -> Path:
    config = {
        "inputs": {"x": {"dtype": dtype, "shape": shape}},
        "nodes": {"p": {"op": "pad", **({} if "inputs" in keys else {"input": "x"}), **keys}},
        "outputs": {"y": "p"},
    }
    path.write_text(yaml.safe_dump(config))
    return path


def test_every_type_and_pads_longer_than_the_axis(tmp_path: Path) -> None:
    types = ["float16", "float64", "int8", "int16", "int64", "bool", "string"]
    cases = {tmp_path / f"{mode}-{dtype}.yaml": (mode, dtype) for mode in MODES for dtype in types}
    for path, (mode, dtype) in cases.items():
        pipeline(path, dtype, ["rows", "length"], pads=[2, 23, 0, 40], mode=mode)
    with Server(*cases) as server:
        client = server.connect()
        for path, (mode, dtype) in cases.items():
            for shape in (2, 1), (3, 2), (1, 5):
                numbers = counting(shape, np.int64)
                padded = np.pad(numbers, [(2, 0), (23, 40)], mode)
                names = np.array(["", *"abcdef"], object)
                table = names if dtype == "string" else (np.arange(7) * 3 % 7).astype(dtype)
                got = client.infer({"x": table[numbers]}, path.stem)["y"]
                np.testing.assert_array_equal(got, table[padded], strict=True, err_msg=path.stem)


def test_a_value_and_empty_axes(tmp_path: Path) -> None:
    shape = ["rows", "length"]
    filled = pipeline(tmp_path / "filled.yaml", "int16", shape, pads=[-3, 4], axes=[1], value=-7)
    edged = pipeline(tmp_path / "edged.yaml", "int16", shape, pads=[1, 0], axes=[1], mode="edge")
    with Server(filled, edged) as server:
        client = server.connect()

        def padded(name: str, rows: int, length: int) -> Any:
            return client.infer({"x": counting((rows, length), np.int16)}, name)["y"]

        assert padded("filled", 1, 4).tolist() == [[4, -7, -7, -7, -7]]
        assert padded("filled", 1, 2).tolist() == [[-7, -7, -7]]
        assert padded("filled", 2, 0).tolist() == [[-7], [-7]]
        assert padded("edged", 0, 2).shape == (0, 3)
        with pytest.raises(RpcError, match=r"invalid_input.*axis 1 has no entries left"):
            padded("edged", 2, 0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pads": [1, 1]}, "'pads' has shape [2]; expected 4 numbers"),
        ({"pads": [0, -3, 0, -2]}, "pads of [-3, -2] remove more than the 4 entries of axis 1"),
        ({"pads": [0, 0, 0, 0], "axes": [1, -1]}, "'axes' names axis 1 twice"),
        ({"pads": [0, 0], "axes": [2]}, "'axes'"),
        ({"pads": [0, 2**62, 0, 0]}, "too large"),
        ({"pads": [0, 1, 0, 1], "mode": "mirror"}, "reflect"),
        ({"pads": [0, 1, 0, 1], "value": 300}, "'value' is 300, which int8 cannot hold"),
        ({"pads": [0, 1, 0, 1], "inputs": ["x", None, "x"]}, "expected one value"),
        ({"pads": [0, 1, 0, 1], "inputs": ["x", None, "x"], "value": 1}, "not both"),
    ],
)
def test_refusals(tmp_path: Path, keys: dict[str, Any], message: str) -> None:
    done = sluice("check", pipeline(tmp_path / "p.yaml", "int8", [2, 4], **keys))
    assert done.returncode == 2
    assert message in done.stdout + done.stderr
