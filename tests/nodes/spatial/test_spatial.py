"""Pools, batch normalisation, transposed convolution and resizing, many cases to a model."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import yaml
from onnx.reference import ReferenceEvaluator

from harness import RpcError, Server, sluice
from models import node, onnx_model
from plans import assert_matches_onnx, explain, onnx_answers

RNG = np.random.default_rng(0)


class Case(NamedTuple):
    op: str
    x: Any
    constants: list[Any]  # None for one that is left out
    attributes: dict[str, Any]
    outputs: int = 1


def noise(*shape: int) -> Any:
    return RNG.normal(size=shape).astype(np.float32)


def check(folder: Path, cases: list[Case], opset: int = 19, judge: Any = onnx_answers) -> None:
    """Every case is a node of one model, which runs with fixed sizes and with symbolic ones."""
    nodes, constants = [], {}
    request = {f"x{i}": case.x for i, case in enumerate(cases)}
    for i, case in enumerate(cases):
        names = ["" if c is None else f"c{i}_{k}" for k, c in enumerate(case.constants)]
        constants |= {name: c for name, c in zip(names, case.constants, strict=True) if name}
        results = [f"y{i}_{k}" for k in range(case.outputs)]
        nodes.append(node(case.op, [f"x{i}", *names], results, **case.attributes))
    outputs = [name for each in nodes for name in each.output]
    fixed = {name: (x.dtype.name, x.shape) for name, x in request.items()}
    free = {n: (x.dtype.name, [f"{n}_{a}" for a in range(x.ndim)]) for n, x in request.items()}
    paths = [
        onnx_model(folder / f"{name}.onnx", nodes, inputs, outputs, constants, opset=opset)
        for name, inputs in (("fixed", fixed), ("free", free))
    ]
    wanted = judge(paths[1], request)
    with Server(*paths) as server:
        for path in paths:
            got = server.connect().infer(request, path.stem)
            for name, want in wanted.items():
                case = cases[int(name[1:].split("_")[0])]
                np.testing.assert_allclose(
                    got[name],
                    want,
                    atol=4e-3 if want.dtype == np.float16 else 3e-5,
                    strict=True,
                    err_msg=f"{case.op} {case.x.shape} {case.attributes} {path.stem}",
                )


def by_the_standard(model: Path, request: dict[str, Any]) -> dict[str, Any]:
    evaluator = ReferenceEvaluator(str(model))
    return dict(zip(evaluator.output_names, evaluator.run(None, request), strict=True))


def draw(least: int, most: int, count: int) -> list[int]:
    return RNG.integers(least, most + 1, count).tolist()


def random_window(axes: int) -> dict[str, Any]:
    taps = draw(1, 3, axes)
    window: dict[str, Any] = {"kernel_shape": taps, "strides": draw(1, 3, axes)}
    if RNG.random() < 0.2:
        window["strides"] = np.minimum(window["strides"], taps).tolist()
        return window | {"auto_pad": str(RNG.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))}
    pads = [int(RNG.integers(t)) for t in taps * 2]
    return window | {"pads": pads, "dilations": draw(1, 2, axes)}


def test_pools(tmp_path: Path) -> None:
    cases = []
    for i in range(90):
        axes = i % 3 + 1
        x, window = noise(2, 3, *draw(5, 9, axes)), random_window(axes)
        if "pads" in window:
            window["ceil_mode"] = i // 3 % 2
        cases.append(Case("MaxPool", x, [], window | {"storage_order": i // 6 % 2}, 2))
        if i // 6 % 2 and window.get("ceil_mode"):
            del window["dilations"]  # with which ONNX Runtime departs from ONNX's own tests
        cases.append(Case("AveragePool", x, [], window | {"count_include_pad": i // 6 % 2}))
    for dtype in ("int8", "uint8", "float16", "float64"):
        x = RNG.integers(-100, 100, (2, 2, 6, 5)).astype(dtype)
        cases.append(Case("MaxPool", x, [], {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}, 2))
    for op in ("GlobalAveragePool", "GlobalMaxPool"):
        cases += [Case(op, noise(2, 5, *sizes), [], {}) for sizes in ((9,), (7, 7), (2, 3, 40))]
    check(tmp_path, cases)


def statistics(*shape: int, dtype: str = "float32") -> list[Any]:
    terms = noise(*shape), noise(*shape), noise(*shape), np.abs(noise(*shape)) + 0.1
    return [term.astype(dtype) for term in terms]


def test_batch_normalization(tmp_path: Path) -> None:
    op = "BatchNormalization"
    cases = [
        Case(op, noise(*shape), statistics(shape[1]), {"epsilon": 0.01})
        for shape in ((3, 19), (2, 3, 5), (2, 4, 9, 7), (1, 2, 3, 4, 5), (2, 9, 1, 1))
    ]
    cases.append(Case(op, noise(2, 3, 4).astype("float64"), statistics(3, dtype="float64"), {}))
    training = {"training_mode": 1, "momentum": 0.7}
    cases.append(Case(op, noise(4, 3, 5, 2) + 2, statistics(3), training, 3))
    check(tmp_path, cases)
    check(tmp_path, [Case(op, noise(2, 3, 4), statistics(3, 4), {"spatial": 0})], opset=7)


def test_conv_transpose(tmp_path: Path) -> None:
    cases = [
        Case("ConvTranspose", noise(1, 20, 25, 23), [noise(20, 30, 3, 3) / 9], {"strides": [2, 2]}),
        Case("ConvTranspose", noise(2, 2, 9), [noise(2, 2, 130)], {"strides": [64]}),
    ]
    for i in range(45):
        axes, groups = i % 3 + 1, i // 3 % 3 + 1
        window = random_window(axes) | {"group": groups}
        sizes = draw(4, 7, axes)
        if "pads" in window and i % 2:
            window["output_padding"] = [s - 1 for s in window["strides"]]
        elif "pads" in window and i % 4:
            del window["pads"]
            window["output_shape"] = [
                (size - 1) * s + 1 for size, s in zip(sizes, window["strides"], strict=True)
            ]
        constants = [noise(2 * groups, 3, *window["kernel_shape"]), noise(3 * groups)]
        cases.append(
            Case("ConvTranspose", noise(2, 2 * groups, *sizes), constants[: 1 + i % 2], window)
        )
    check(tmp_path, cases)


def floats(*numbers: float) -> Any:
    return np.array(numbers, np.float32)


GRIDS = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
METHODS: list[dict[str, Any]] = [
    *({"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
    *({"mode": mode, "antialias": on} for mode in ("linear", "cubic") for on in (0, 1)),
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "linear", "exclude_outside": 1, "antialias": 1},
]


def test_resize(tmp_path: Path) -> None:
    cases = []
    for grid, method in itertools.product((*GRIDS, "tf_crop_and_resize"), METHODS):
        how = method | {"coordinate_transformation_mode": grid, "extrapolation_value": 7.0}
        crops = grid not in GRIDS
        roi = floats(0.13, -0.21, 0.77, 1.19) if crops else None
        by_scales = [roi, floats(1.625, 0.40625)]  # no place is a tie
        cases.append(Case("Resize", noise(2, 3, 5, 11), by_scales, how | {"axes": [2, 3]}))
        by_sizes = [roi, None, np.array([1, 12])]
        cases.append(Case("Resize", noise(2, 8, 3, 4), by_sizes, how | {"axes": [3, 1]}))
    for policy in ("not_larger", "not_smaller"):
        how = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": policy}
        cases.append(Case("Resize", noise(1, 2, 6, 9), [None, None, np.array([4, 11])], how))
    for dtype, mode in itertools.product(("uint8", "int32", "float64"), ("nearest", "cubic")):
        x = RNG.uniform(0, 1 if dtype == "float64" else 256, (1, 2, 4, 5)).astype(dtype)
        cases.append(Case("Resize", x, [None, floats(1, 1, 2, 1.5)], {"mode": mode}))
    cases.append(Case("Resize", noise(1, 2, 9), [None, floats(1, 1, 1)], {}))
    cases.append(Case("Resize", noise(2, 2, 3, 4, 5), [None, floats(2, 1, 2, 0.5, 3)], {}))
    check(tmp_path, cases, judge=by_the_standard)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_early_forms_of_resize(tmp_path: Path, op: str, opset: int) -> None:
    scales = [floats(1, 1, 2, 3), floats(1, 1, 1.5, 2.5 if op == "Upsample" else 0.6)]
    cases = [
        Case(op, noise(2, 2, 4, 10), [], {"mode": mode, "scales": each.tolist()})
        if opset == 7
        else Case(op, noise(2, 2, 4, 10), [each], {"mode": mode})
        for mode, each in itertools.product(("nearest", "linear"), scales)
    ]
    check(tmp_path, cases, opset)


@pytest.mark.parametrize(
    ("last", "rows"),
    [
        (node("GlobalMaxPool", "r", "y"), "independent"),
        (node("MaxPool", "r", "unread y", kernel_shape=[2, 2]), "tied"),
        (node("BatchNormalization", "r s b m v", "y rm rv", training_mode=1), "tied"),
        (node("Resize", ["r", "", "across"], "y", mode="linear"), "tied"),
    ],
)
def test_requests_share_a_batch_only_where_images_stay_apart(
    tmp_path: Path, last: Any, rows: str
) -> None:
    nodes = [
        node("BatchNormalization", "x s b m v", "n"),
        node("MaxPool", "n", "p indices", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        node("ConvTranspose", "p w", "t", strides=[2, 2]),
        node("AveragePool", "t", "a", kernel_shape=[2, 2]),
        node("Shape", "x", "sizes"),
        node("Resize", ["a", "", "", "sizes"], "r", mode="linear"),
        last,
    ]
    constants = dict(zip("sbmv", statistics(3), strict=True))
    constants |= {"w": noise(3, 3, 2, 2), "across": floats(2, 1, 1, 1)}
    inputs = {"x": ("float32", ["n", 3, "height", 6])}
    model = onnx_model(tmp_path / "m.onnx", nodes, inputs, ["y"], constants)
    assert explain(model)["stages"][0]["batch"]["rows"] == rows
    if last.op_type != "Resize":  # which ONNX Runtime refuses
        assert_matches_onnx(model, [{"x": noise(n, 3, 4 + n % 2, 6)} for n in (1, 3, 2, 1, 30)])


def pipeline(folder: Path, shape: list[Any], **only_node: Any) -> Path:
    np.save(folder / "w.npy", noise(3, 2, 2))
    config = {
        "inputs": {"x": {"dtype": "float32", "shape": shape}},
        "constants": {"w": {"file": "w.npy"}},
        "nodes": {"n": {"inputs": ["x"]} | only_node},
        "outputs": {"y": "n"},
    }
    (folder / "p.yaml").write_text(yaml.safe_dump(config))
    return folder / "p.yaml"


def test_a_scale_means_the_decimal_that_was_written(tmp_path: Path) -> None:
    config = pipeline(tmp_path, ["rows", 10], op="resize", scales=[1, 0.7])
    with Server(config) as server:
        got = server.connect().infer({"x": np.arange(10, dtype=np.float32)[None]})["y"]
    assert got.tolist() == [[0, 2, 3, 4, 6, 7, 9]]


def test_a_max_pool_keeps_nan_and_a_short_input_fails_alone(tmp_path: Path) -> None:
    config = pipeline(tmp_path, ["rows", 1, "length"], op="max_pool", kernel_shape=[2])
    with Server(config) as server:
        client = server.connect()
        with pytest.raises(RpcError, match="window spans 2"):
            client.infer({"x": noise(1, 1, 1)})
        got = client.infer({"x": floats(1, np.nan, 2, 3)[None, None]})["y"]
    np.testing.assert_array_equal(got[0, 0], [np.nan, np.nan, 3])


SPREAD = {"op": "conv_transpose", "inputs": ["x", "w"]}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"op": "max_pool"}, "'kernel_shape' has 0 numbers"),
        ({"op": "max_pool", "kernel_shape": [2, 2]}, "'kernel_shape' needs 4 axes"),
        ({"op": "average_pool", "kernel_shape": [2**40]}, "'kernel_shape' holds"),
        ({"op": "batch_normalization", "inputs": list("xwwww")}, "'scale' has shape [3, 2, 2]"),
        (SPREAD | {"groups": 2}, "3 channels cannot be cut into 2 equal groups"),
        (SPREAD | {"pads": [5, 4]}, "would have size 0"),
        (SPREAD | {"output_shape": [4, 4]}, "'output_shape' has 2 numbers; expected 1"),
        ({"op": "resize"}, "exactly one of 'scales' and 'sizes'"),
        ({"op": "resize", "scales": [1, 2]}, "'scales' has 2 numbers; expected a list of 3"),
        ({"op": "resize", "scales": [1, 1, -2]}, "expected finite numbers above 0"),
        ({"op": "resize", "scales": [1, 1, 1e30]}, "too large"),
        ({"op": "resize", "sizes": [4, 4], "axes": [2, -1]}, "names axis 2 twice"),
    ],
)
def test_refusals(tmp_path: Path, given: dict[str, Any], message: str) -> None:
    done = sluice("check", pipeline(tmp_path, ["rows", 3, 8], **given))
    assert done.returncode == 2
    assert message in done.stdout + done.stderr
