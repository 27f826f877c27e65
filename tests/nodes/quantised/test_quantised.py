"""Models that were quantised before export. ONNX's own cases cover the plain forms."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import quantize_dynamic

from harness import RpcError, Server, sluice
from models import node, onnx_model, tiny_bert
from plans import assert_matches_onnx, explain, onnx_answers, ops

RNG = np.random.default_rng(0)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RNG.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def serve_all(tmp_path, cases, opset=21):
    """Each case is a node, its operands, and the names of those that are constants."""
    paths, requests = [], []
    for index, (step, values, fixed) in enumerate(cases):
        requests.append({name: v for name, v in values.items() if name not in fixed})
        declared = {
            name: (v.dtype.name, [f"{name}{i}" for i in range(v.ndim)])
            for name, v in requests[-1].items()
        }
        constants = {name: values[name] for name in fixed}
        path = tmp_path / f"case{index}.onnx"
        paths.append(onnx_model(path, [step], declared, ["y"], constants, opset=opset))
    with Server(*paths) as server:
        client = server.connect()
        return [client.infer(r, p.stem)["y"] for p, r in zip(paths, requests, strict=True)]


# The shapes of a, b and their zero points.
PRODUCTS = [
    ((7, 33), (33, 50), (), ()),
    ((2, 130, 64), (64, 700), (1,), (700,)),
    ((5, 3), (3, 1), (5,), ()),
    ((2, 1, 4, 9), (3, 9, 17), (2, 1, 4, 1), (3, 1, 17)),
    ((6,), (2, 6, 5), (), (5,)),
    ((3, 4, 6), (6,), (), ()),
    ((3, 0), (0, 4), (), ()),
    ((0, 5), (5, 4), (), ()),
]


def test_integer_products_are_exact(tmp_path):
    cases, wanted = [], []
    for index, shapes in enumerate(PRODUCTS * 2):
        left, right = ("uint8", "int8")[index % 2], ("int8", "uint8")[index % 3 // 2]
        a, b, az, bz = (integers(t, *s) for t, s in zip([left, right] * 2, shapes, strict=True))
        fixed = ["b", "bz"] if index < len(PRODUCTS) else []
        values = {"a": a, "b": b, "az": az, "bz": bz}
        cases.append((node("MatMulInteger", list(values), "y"), values, fixed))
        rows = az[:, None] if az.ndim == 1 else az
        wanted.append((a.astype(np.int32) - rows) @ (b.astype(np.int32) - bz))
    for got, want in zip(serve_all(tmp_path, cases), wanted, strict=True):
        assert_array_equal(got, want, strict=True)


def test_scales_by_tensor_axis_and_block(tmp_path):
    cases = []
    for dtype in ("uint8", "int8", "int16"):
        for shape, attributes in [
            ((), {}),
            ((5,), {"axis": 1}),
            ((21,), {"axis": -1}),
            ((3, 3, 21), {"axis": 1, "block_size": 2}),
            ((3, 5, 3), {"axis": 2, "block_size": 8}),
        ]:
            scale = np.array(RNG.choice([0.25, 0.011, 2], shape), np.float32)
            factors = {"s": scale, "z": integers(dtype, *shape)}
            x = (RNG.integers(-400, 400, (3, 5, 21)) / 8).astype(np.float32)
            for op, given in ("QuantizeLinear", x), ("DequantizeLinear", integers(dtype, *x.shape)):
                cases.append((node(op, "x s z", "y", **attributes), {"x": given} | factors, "sz"))
    for got, (step, values, _) in zip(serve_all(tmp_path, cases), cases, strict=True):
        assert_array_equal(got, ReferenceEvaluator(step).run(None, values)[0], strict=True)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (node("DequantizeLinear", "x three", "y"), "the scale has shape [3]; expected [4]"),
        (node("DequantizeLinear", "x one zeros", "y"), "the zero point has shape [3]"),
        (node("MatMulInteger", ["x", "w", "", "zeros"], "y"), "one for each column of [4, 2]"),
        (node("MatMulInteger", "w w", "y"), "a [4, 2] and b [4, 2] cannot be multiplied"),
    ],
)
def test_factors_that_do_not_fit(tmp_path, step, message):
    constants = {
        "one": np.float32(1),
        "three": np.ones(3, np.float32),
        "zeros": np.zeros(3, np.uint8),
        "w": np.ones((4, 2), np.uint8),
    }
    path = onnx_model(tmp_path / "m.onnx", [step], {"x": ("uint8", ["n", 4])}, ["y"], constants)
    done = sluice("check", path)
    assert done.returncode == 2
    assert message in done.stdout + done.stderr


def test_a_scale_that_a_request_brings_is_checked(tmp_path):
    declared = {"x": ("uint8", [2, "n"]), "s": ("float32", ["m"])}
    path = onnx_model(tmp_path / "m.onnx", [node("DequantizeLinear", "x s", "y")], declared, ["y"])
    with Server(path) as server, pytest.raises(RpcError, match=r"shape \[2\]; expected \[5\]"):
        server.connect().infer({"x": np.ones((2, 5), np.uint8), "s": np.ones(2, np.float32)})


def quantised(path, **options):
    """ONNX Runtime's own kernels saturate without VNNI, unless the weights have 7 bits."""
    model = onnx.load(path)
    quantize_dynamic(model, path, reduce_range=True, **options)
    return path


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_encoder(tmp_path, per_channel):
    path = quantised(tiny_bert(tmp_path) / "onnx" / "model.onnx", per_channel=per_channel)
    planned = ops(explain(path))
    assert (planned.count("mat_mul_integer"), planned.count("attention")) == (12, 2)
    requests = []
    for rows in 1, 3, 2, 3:
        ids = RNG.integers(5, 60, (rows, 9))
        mask = (np.arange(9) < RNG.integers(3, 10, (rows, 1))).astype(np.int64)
        requests.append({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
    with Server(path) as server:
        client = server.connect()
        sent = {client.send_infer(inputs): inputs for inputs in requests}
        for reply in [client.receive() for _ in sent]:
            got = reply.arrays()["last_hidden_state"]
            want = onnx_answers(path, sent[reply.id])["last_hidden_state"]
            # A last bit can move an activation across a step of the quantiser.
            assert_allclose(got, want, atol=0.05)
            assert np.median(abs(got - want)) < 1e-3
    assert "self-check" not in server.log


def test_a_dynamically_quantised_convolution(tmp_path):
    weights = {"w": RNG.normal(size=(8, 2, 3, 3)), "b": RNG.normal(size=8)}
    path = onnx_model(
        tmp_path / "m.onnx",
        [node("Conv", "x w b", "y", pads=[1, 1, 1, 1], group=2)],
        {"x": ("float32", ["n", 4, 9, 9])},
        {"y": ("float32", ["n", 8, 9, 9])},
        {name: values.astype(np.float32) for name, values in weights.items()},
    )
    assert "ConvInteger" in {step.op_type for step in onnx.load(quantised(path)).graph.node}
    pictures = [RNG.normal(size=(n, 4, 9, 9)).astype(np.float32) * n for n in (1, 3, 2)]
    assert_matches_onnx(path, [{"x": x} for x in pictures])


@pytest.mark.parametrize("running_sum", [False, True])
def test_a_run_rounds_each_row_by_itself_unless_rows_interact(tmp_path, running_sum):
    steps = [node("DynamicQuantizeLinear", "x", "q s z"), node("DequantizeLinear", "q s z", "d")]
    steps.append(node("CumSum", "d axis", "y") if running_sum else node("Neg", "d", "y"))
    declared = {"x": ("float32", ["n", 6])}
    path = onnx_model(tmp_path / "m.onnx", steps, declared, ["y"], {"axis": np.int64(0)})
    x = (RNG.normal(size=(3, 6)) * [[1], [1000], [0.01]]).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    done = sluice("run", path, "--input", tmp_path / "x.npy", "--output", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    requests = [x] if running_sum else np.split(x, len(x))
    want = np.concatenate([onnx_answers(path, {"x": rows})["y"] for rows in requests])
    assert_allclose(np.load(tmp_path / "out" / "y.npy"), want, rtol=1e-5)
