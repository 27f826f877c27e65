"""`conv`, from ONNX and from pipeline files, against ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml

from harness import RpcError, Server, sluice
from models import node, onnx_model
from plans import MODES, assert_matches_onnx, explain, onnx_answers, ops

RNG = np.random.default_rng(0)

# The shapes of x and of the weights, and the attributes.
CASES: list[tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]] = [
    ((3, 1, 640), (34, 1, 256), {"strides": [128]}),
    ((70, 129, 4), (80, 129, 3), {"pads": [1, 1]}),
    ((5, 64, 2), (64, 64, 3), {"pads": [1, 1], "strides": [2], "kernel_shape": [3]}),
    ((9, 128, 1), (1, 128, 1), {}),
    ((2, 1, 9000), (1, 1, 31), {"pads": [30, 0]}),
    ((2, 3, 50), (5, 3, 4), {"dilations": [3], "pads": [0, 12], "strides": [2]}),
    ((1, 2, 3), (2, 2, 2), {"pads": [4, 5]}),
    ((2, 3, 37, 41), (20, 3, 7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    ((1, 96, 7, 7), (130, 96, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((2, 17, 9, 30), (33, 17, 1, 1), {}),
    ((2, 6, 8, 9), (9, 2, 2, 3), {"group": 3, "dilations": [2, 1], "pads": [0, 1, 2, 0]}),
    ((2, 40, 15, 14), (40, 1, 3, 3), {"group": 40, "pads": [1, 1, 1, 1], "strides": [2, 1]}),
    ((2, 4, 6, 6), (8, 1, 3, 3), {"group": 4}),
    ((2, 3, 5, 6, 7), (4, 3, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1], "strides": [2, 1, 3]}),
    ((1, 4, 7, 7, 7), (4, 1, 3, 3, 3), {"group": 4, "dilations": [1, 2, 3]}),
    *(
        ((2, 2, size, 7), (3, 2, 4, 1), {"auto_pad": mode, "strides": [stride, 3]})
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for size, stride in ((8, 1), (9, 2))
    ),
    ((0, 2, 5), (3, 2, 2), {}),
]


def noise(*shape: int) -> Any:
    return RNG.normal(size=shape).astype(np.float32)


def weights(*shape: int) -> Any:
    return noise(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def write_case(path: Path, index: int, way: str) -> dict[str, Any]:
    """Writes the model and returns a request for it."""
    x, w, attributes = CASES[index]
    values = {"x": noise(*x), "w": weights(*w)} | ({"b": noise(w[0])} if index % 3 else {})
    request = values if way == "weights sent" else {"x": values["x"]}
    declared = {
        name: ("float32", v.shape if way == "fixed" else [f"{name}{i}" for i in range(v.ndim)])
        for name, v in request.items()
    }
    constants = {name: v for name, v in values.items() if name not in request}
    onnx_model(path, [node("Conv", list(values), "y", **attributes)], declared, ["y"], constants)
    return request


@pytest.mark.parametrize(
    ("way", "env"),
    [
        ("fixed", {}),
        ("symbolic", {}),
        ("weights sent", {}),
        ("fixed", {"SLUICE_GEMM": "dnnl"}),
        ("fixed", {"SLUICE_ISA": "avx2"}),
    ],
)
def test_against_onnx_runtime(tmp_path: Path, way: str, env: dict[str, str]) -> None:
    paths = [tmp_path / f"case{i}.onnx" for i in range(len(CASES))]
    requests = [write_case(path, i, way) for i, path in enumerate(paths)]
    with Server(*paths, env=env) as server:
        client = server.connect()
        for case, path, request in zip(CASES, paths, requests, strict=True):
            got, want = client.infer(request, path.stem)["y"], onnx_answers(path, request)["y"]
            np.testing.assert_allclose(got, want, atol=2e-5, strict=True, err_msg=str(case))


def network(path: Path, activation: str, outputs: list[str]) -> Path:
    """Its second convolution reads a view."""
    nodes = [
        node("Conv", "x w b", "c", pads=[1, 1, 1, 1]),
        node(activation, "c", "a"),
        node("Transpose", "a", "t", perm=[0, 3, 2, 1]),
        node("Conv", "t v", "y", strides=[2, 1]),
    ]
    constants = {"w": weights(7, 3, 3, 3), "b": noise(7), "v": weights(4, 6, 2, 2)}
    inputs = {"x": ("float32", ["n", 3, "height", 6])}
    return onnx_model(path, nodes, inputs, outputs, constants, opset=20)


@pytest.mark.parametrize("activation", ["Relu", "Sigmoid", "Tanh", "Gelu"])
def test_an_activation_fuses_and_rows_stay_apart(tmp_path: Path, activation: str) -> None:
    model = network(tmp_path / "m.onnx", activation, ["y"])
    report = explain(model)
    assert [op for op in ops(report) if op != "transpose"] == ["conv", "conv"]
    assert report["stages"][0]["batch"]["rows"] == "independent"
    requests = [{"x": noise(rows, 3, 4 + rows % 2, 6)} for rows in (1, 3, 2, 1, 40, 1)]
    if activation != "Relu":  # whose NaN ONNX Runtime drops
        requests[1]["x"][0] = np.nan
    assert_matches_onnx(model, requests)


def test_an_activation_stays_apart_where_its_operand_is_read(tmp_path: Path) -> None:
    model = network(tmp_path / "m.onnx", "Relu", ["y", "c"])
    assert ops(explain(model)).count("relu") == 1
    for flags in MODES.values():
        assert_matches_onnx(model, [{"x": noise(2, 3, 5, 6)}], *flags)


def pipeline(folder: Path, x: list[Any], w: Any, bias: Any = None, **attributes: Any) -> Path:
    constants = {"w": w} | ({} if bias is None else {"b": bias})
    for name, value in constants.items():
        np.save(folder / f"{name}.npy", value)
    config = {
        "inputs": {"x": {"dtype": "float32", "shape": x}},
        "constants": {name: {"file": f"{name}.npy"} for name in constants},
        "nodes": {
            "c": {"op": "conv", "inputs": ["x", *constants], **attributes},
            "t": {"op": "tanh", "input": "c"},
        },
        "outputs": {"y": "t"},
    }
    (folder / "conv.yaml").write_text(yaml.safe_dump(config))
    return folder / "conv.yaml"


def test_from_a_pipeline_file(tmp_path: Path) -> None:
    w, x = weights(4, 3, 3), noise(2, 6, 10)
    config = pipeline(
        tmp_path,
        ["rows", 6, "length"],
        w,
        groups=2,
        dilations=[2],
        auto_pad="SAME_UPPER",
        activation="relu",
    )
    nodes = [
        node("Conv", "x w", "c", group=2, dilations=[2], pads=[2, 2]),
        node("Relu", "c", "r"),
        node("Tanh", "r", "y"),
    ]
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": ("float32", x.shape)}, ["y"], {"w": w})
    assert ops(explain(config)) == ["conv"]
    with Server(config) as server:
        got = server.connect().infer({"x": x})["y"]
    np.testing.assert_allclose(got, onnx_answers(model, {"x": x})["y"], atol=1e-5, strict=True)


def test_without_channels_the_bias_remains(tmp_path: Path) -> None:
    bias = noise(3)
    with Server(pipeline(tmp_path, ["rows", 0, 4], noise(3, 0, 2), bias)) as server:
        got = server.connect().infer({"x": noise(2, 0, 4)})["y"]
    np.testing.assert_allclose(got, np.broadcast_to(np.tanh(bias)[:, None], (2, 3, 3)), atol=1e-6)


def test_a_short_input_fails_its_request(tmp_path: Path) -> None:
    with Server(pipeline(tmp_path, ["rows", 2, "length"], weights(3, 2, 5))) as server:
        client = server.connect()
        with pytest.raises(RpcError, match=r"invalid_input.*axis 2 has size 4 .* window spans 5"):
            client.infer({"x": noise(1, 2, 4)})
        assert client.infer({"x": noise(1, 2, 5)})["y"].shape == (1, 3, 1)


@pytest.mark.parametrize(
    ("w", "more", "message"),
    [
        ((3, 4), {}, "expected filters, channels and 1 to 3 spatial axes"),
        ((3, 4, 2, 2), {}, "need 4 axes"),
        ((3, 5, 2), {}, "with 5 channels on axis 1"),
        ((3, 2, 2), {"groups": 2}, "3 filters cannot be cut into 2 equal groups"),
        ((3, 4, 2), {"groups": 0}, "there are 0 groups"),
        ((3, 4, 0), {}, "the window is [0]"),
        ((3, 4, 2), {"bias": noise(4)}, "the bias has shape [4], expected [3]"),
        ((3, 4, 2), {"strides": [0]}, "'strides' holds 0"),
        ((3, 4, 2), {"dilations": [2**62]}, "'dilations' holds"),
        ((3, 4, 2), {"pads": [1]}, "'pads' has 1 number; expected 2"),
        ((3, 4, 2), {"pads": [-1, 0]}, "'pads' holds -1"),
        ((3, 4, 2), {"pads": [1, 0], "auto_pad": "VALID"}, "cannot go with 'auto_pad' VALID"),
        ((3, 4, 2), {"kernel_shape": [3]}, "'kernel_shape' is [3], but the weights have [2]"),
        ((3, 4, 3), {"dilations": [4]}, "size 8 with its padding, but the window spans 9"),
    ],
)
def test_refusals(tmp_path: Path, w: tuple[int, ...], more: dict[str, Any], message: str) -> None:
    done = sluice("check", pipeline(tmp_path, ["rows", 4, 8], noise(*w), **more))
    assert done.returncode == 2
    assert message in done.stdout + done.stderr
