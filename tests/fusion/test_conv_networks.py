"""The rules on convolution networks, against the unfused graph and ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import CPU_FLAGS, Server
from models import node
from networks import Net, applied, assert_close, check, reasons, resnet
from plans import explain, nodes, onnx_answers, ops


@pytest.mark.parametrize(
    ("sizes", "env"),
    [
        (("height", "width"), {}),
        ((16, 15), {"SLUICE_GEMM": "dnnl"}),
        (("length",), {"SLUICE_ISA": "c"}),
        ((4, 3, "width"), {}),
    ],
)
def test_a_residual_network_is_its_convolutions(tmp_path: Path, sizes: Any, env: Any) -> None:
    net = Net(3, *sizes)
    report = check(tmp_path, net, resnet(net), env=env)
    body = ["conv", "max_pool", *["conv"] * 7, "reduce_mean"]
    assert ops(report) == ["transpose", *body, "transpose", "flatten"]
    assert applied(report, "winograd") == (3 if len(sizes) == 2 else 0)  # all of stride 1


def test_mobile_blocks_and_their_activations_fuse(tmp_path: Path) -> None:
    net = Net(8, "height", "width")
    activations = [
        lambda x: net.op("Clip", x, 0.0, 6.0),
        lambda x: net.op("HardSwish", x),
        lambda x: net.op("LeakyRelu", x, alpha=0.1),
        lambda x: net.op("Mul", x, net.op("Sigmoid", x)),
        lambda x: net.op("Mul", x, net.op("HardSigmoid", x, alpha=1 / 6)),
        lambda x: net.op("Div", net.op("Mul", x, net.op("Clip", net.op("Add", x, 3.0), 0.0)), 6.0),
    ]
    x = "x"
    for i, activate in enumerate(activations):
        wide = activate(net.norm(net.conv(x, 19)))
        wide = activate(net.norm(net.conv(wide, 19, 3 + i % 2 * 2, group=19)))
        mean = net.op("ReduceMean", wide, [2, 3]) if i % 2 else net.op("GlobalAveragePool", wide)
        gate = net.op("HardSigmoid", net.conv(net.op("Relu", net.conv(mean, 4)), 19))
        narrow = net.norm(net.conv(net.op("Mul", gate, wide), 8))
        x = net.op("Sub", x, activate(narrow)) if i % 2 else net.op("Add", x, narrow)
    report = check(tmp_path, net, net.op("ReduceMean", x, [-1, -2], keepdims=0))
    block = ["conv", "conv", "reduce_mean", "conv", "conv", "mul", "conv"]
    assert ops(report) == ["transpose", *block * len(activations), "reduce_mean"]


def test_other_operators_follow_the_layout(tmp_path: Path) -> None:
    net = Net(4, "height", 8)
    a = net.conv("x", 6, 3)
    b = net.conv(
        net.op("Relu", net.norm(net.op("Concat", a, "x", axis=1, channels=10))), 6, group=2
    )
    net.nodes.append(node("Split", b, "left right", axis=-3, num_outputs=2))
    net.channels |= {"left": 3, "right": 3}
    x = net.op("Concat", net.conv("right", 3), "left", axis=3)
    x = net.op("Pad", x, [0, 0, 1, 2, 0, 0, 0, 1], mode="reflect")
    x = net.op("Slice", x, [1], [100], [-1], [2])
    x = net.pool("AveragePool", x, count_include_pad=1, ceil_mode=1, strides=[2, 3])
    x = net.op("Resize", x, "", np.array([1, 1, 2, 3], np.float32), mode="linear")
    x = net.op("PRelu", net.pool("AveragePool", x), net.per_channel(x))
    x = net.op("Max", x, net.op("GlobalMaxPool", net.op("Neg", x)))
    report = check(tmp_path, net, net.conv(x, 5, 3))
    assert [i for i, op in enumerate(ops(report)) if op == "transpose"] == [0, len(ops(report)) - 1]


def test_a_model_that_is_written_channels_last_needs_no_transpose(tmp_path: Path) -> None:
    net = Net(7, 9, 3)
    x = net.op("Transpose", "x", perm=[0, 3, 1, 2], channels=3)
    x = net.conv(net.op("Relu", net.conv(x, 5, 3)), 4, 3, 2)
    assert ops(check(tmp_path, net, net.op("Transpose", x, perm=[0, 2, 3, 1]))) == ["conv", "conv"]


def test_signals_that_meet_crosswise(tmp_path: Path) -> None:
    """With one spatial axis, the transpose into the layout is also the one out of it."""
    net = Net(6, 6)
    a, b = net.conv(net.conv("x", 6, 3), 6), net.conv(net.conv("x", 6), 6, 3)
    turned = net.op("Transpose", b, perm=[0, 2, 1])
    check(tmp_path, net, net.conv(net.op("Mul", a, turned), 2), a, b)


def test_what_cannot_follow_gets_the_channels_first(tmp_path: Path) -> None:
    net = Net(3, "height", 6)
    x = net.conv(net.conv("x", 4, 3), 6)
    ends = net.op("Softmax", x, axis=1), net.op("ReduceSum", x, [2], keepdims=0)
    report = check(tmp_path, net, *ends)
    assert ops(report) == ["transpose", "conv", "conv", "transpose", "softmax", "reduce_sum"]


def test_a_lone_convolution_keeps_its_layout_and_takes_what_follows(tmp_path: Path) -> None:
    net = Net(3, "height", 6)
    x = net.op("Mul", net.op("Sub", net.conv("x", 6, 3), net.noise(1, 6, 1, 1)), 0.5)
    x = net.op("Div", net.op("Add", net.per_channel(x), net.norm(x)), net.per_channel(x))
    report = check(tmp_path, net, net.op("Mul", x, net.op("Tanh", x)))
    assert ops(report) == ["conv"]
    assert applied(report, "conv+batch_norm") == 5


def test_near_misses(tmp_path: Path) -> None:
    net = Net(6, 6, 6)
    start, shared = net.conv("x", 6), net.conv("x", 6)
    other = net.conv(start, 6)
    ends = [
        net.norm(shared),
        net.norm(net.op("Relu", net.conv("x", 6))),
        net.op("Add", net.conv("x", 6), net.noise(6)),  # along the width
        net.op("Add", net.conv(start, 6), net.op("GlobalMaxPool", start)),
        net.op("Mul", net.op("Exp", net.conv(start, 6)), net.noise(6, 1, 1)),
        net.op("Mul", net.op("Mul", net.conv(start, 6), start), other),
    ]
    report = check(tmp_path, net, shared, other, *ends)
    assert reasons(report, "conv+batch_norm") == [
        "a value in between is also read elsewhere",
        "an activation comes in between",
        "the constant does not have one number per filter",
    ]
    assert reasons(report, "conv+residual") == ["the sum may broadcast"]
    assert {"an operand may be broadcast", "the chain reads too many other tensors"} <= set(
        reasons(report, "conv+elementwise")
    )


def test_winograd_applies_only_where_it_fits_and_pays(tmp_path: Path) -> None:
    net = Net(32, 6, 6)
    pooled = net.op("GlobalMaxPool", "x")
    misses = [
        net.conv("x", 32, 3, 2),
        net.conv("x", 64, 3, group=2),
        net.conv("x", 32, 5),
        net.conv("x", 31, 3),
        net.conv(pooled, 32, 3),
        net.op("Conv", "x", net.noise(32, 32, 3, 3), dilations=[1, 2]),
    ]
    hits = [net.conv("x", 32, 3), net.op("Conv", "x", net.noise(37, 32, 3, 3), pads=[0, 2, 0, 0])]
    report = check(tmp_path, net, *misses, *hits)
    assert [f["into"] for f in report["fusions"] if f["rule"] == "winograd"] == hits


def test_one_images_nan_stays_in_it(tmp_path: Path) -> None:
    net = Net(3, 12, 12)
    model = net.save(tmp_path / "m.onnx", output := resnet(net))
    x = net.request(4, 0)["x"]
    want = onnx_answers(model, {"x": x})[output]
    x[1, 0, -1, -1], x[2, 0, 0, 0] = np.nan, np.inf
    with Server(model) as server:
        got = server.connect().infer({"x": x})[output]
    assert np.isnan(got[1]).all()
    assert_close(got[::3], want[::3])


def test_large_images_come_in_small_batches(tmp_path: Path) -> None:
    def most_rows(side: int) -> int:
        net = Net(64, side, side)
        stage = explain(net.save(tmp_path / "m.onnx", net.conv("x", 64, 5)))["stages"][0]
        return int(stage["batch"]["max_rows"])

    assert most_rows(512) == 1
    assert most_rows(32) >= 16


@pytest.mark.skipif("avx512_bf16" not in CPU_FLAGS, reason="NOT TESTED: this CPU lacks AVX512-BF16")
def test_bfloat16(tmp_path: Path) -> None:
    net = Net(3, 32, 32)
    model = net.save(tmp_path / "m.onnx", output := resnet(net))
    convs = [n for n in nodes(explain(model, "--precision=bf16")) if n["op"] == "conv"]
    assert [n["precision"] for n in convs].count("bf16") == len(convs) - 3  # those in tiles stay
    request = net.request(3, 0)
    with Server(model, "--precision=bf16") as server:
        got = server.connect().infer(request)[output]
    assert_close(got, onnx_answers(model, request)[output], 2e-2)


def test_a_batch_norm_that_no_convolution_takes_becomes_one(tmp_path: Path) -> None:
    net = Net(4, 7, 6)
    x = net.op("Concat", net.conv("x", 6, 3), "x", axis=1, channels=10)
    report = check(tmp_path, net, net.conv(net.op("Relu", net.norm(x)), 6))
    assert ops(report) == ["transpose", "conv", "concat", "conv", "conv", "transpose"]


@pytest.mark.parametrize("bounds", [(-0.5, 1.0), (1.0, -0.5), (-np.inf, 0.25)])
def test_a_clip_holds_after_any_activation_and_sum(tmp_path: Path, bounds: Any) -> None:
    net = Net(5, 4, 6)
    x = net.conv("x", 5)
    ends = [
        net.conv(x, 5),
        net.op("Relu", net.conv(x, 5, 3, group=5)),
        net.op("Add", net.op("Relu", net.conv(x, 5)), x),
        net.op("Tanh", net.conv(x, 5)),
    ]
    report = check(tmp_path, net, *[net.op("Clip", end, *bounds) for end in ends])
    assert "clip" not in ops(report)
