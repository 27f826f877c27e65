"""Networks on oneDNN's blocked layouts, against the unfused graph and ONNX Runtime."""

import platform

import numpy as np
import pytest

from harness import CPU_FLAGS, Server
from models import node
from networks import Net, applied, assert_close, check, reasons, resnet
from plans import explain, nodes, onnx_answers, ops

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="NOT TESTED: oneDNN's blocked kernels are for x86"
)

SIZES = ((1, 0), (3, 0))
REORDERS = ("to_blocks", "from_blocks")


def picture(channels=3, seed=0):
    return Net(channels, 66, 63, seed=seed)


def reorders(report):
    return [op for op in ops(report) if op in REORDERS]


@pytest.mark.parametrize("env", [{}, {"ONEDNN_MAX_CPU_ISA": "AVX2", "SLUICE_GEMM": "dnnl"}])
def test_a_residual_network_stays_in_blocks_from_end_to_end(tmp_path, env):
    net = picture()
    report = check(tmp_path, net, resnet(net), env=env, sizes=SIZES)
    body = ["conv", "max_pool", *["conv"] * 7, "reduce_mean"]
    assert ops(report) == [*body, "from_blocks", "transpose", "flatten"]
    assert applied(report, "blocked") == len(body)
    assert applied(report, "winograd") == 3


def test_mobile_blocks_whose_channels_fill_no_block(tmp_path):
    net = picture()
    x = net.conv("x", 11, 3, 2)
    activations = [
        lambda x: net.op("Clip", x, 0.0, 6.0),
        lambda x: net.op("HardSwish", x),
        lambda x: net.op("Mul", x, net.op("Sigmoid", x)),
        lambda x: net.op("PRelu", x, net.per_channel(x)),
    ]
    for i, activate in enumerate(activations):
        wide = activate(net.norm(net.conv(x, 19)))
        wide = activate(net.norm(net.conv(wide, 19, 3 + i % 2 * 2, group=19)))
        mean = net.op("GlobalAveragePool", wide)
        gate = net.op("HardSigmoid", net.conv(net.op("Relu", net.conv(mean, 5)), 19))
        x = net.op("Sub", x, net.conv(net.op("Mul", gate, wide), 11))
    assert reorders(check(tmp_path, net, x, sizes=SIZES)) == ["from_blocks"]


def test_the_lanes_past_the_last_channel_bring_no_nan(tmp_path):
    """Zeros there would become 0 / 0 and log(0), which zeros in a filter do not hide."""
    net = picture(channels=5)
    x = net.op("Sigmoid", net.conv("x", 5, 3))
    x = net.op("Div", net.op("Log", x), np.abs(net.per_channel(x)) + 1)
    x = net.op("Div", x, net.op("Exp", x))
    report = check(tmp_path, net, net.conv(x, 3), sizes=SIZES)
    assert reorders(report) == list(REORDERS)


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "in_blocks"),
    [
        (32, 32, 8, True),
        (16, 32, 16, True),
        (64, 96, 2, True),
        (6, 9, 3, True),
        (36, 36, 9, False),  # groups of 4 merge in twos or fours
    ],
)
def test_groups(tmp_path, channels, filters, groups, in_blocks):
    net = picture()
    x = net.conv(net.conv("x", channels, 3, 2), filters, 3, group=groups)
    assert applied(check(tmp_path, net, x, sizes=SIZES), "blocked") == 1 + in_blocks


def test_other_operators_follow_the_blocks(tmp_path):
    net = picture()
    x = net.conv("x", 16, 3, 2)
    x = net.op("Concat", x, net.conv(x, 7, 3), axis=1, channels=23)
    x = net.conv(net.op("Relu", net.norm(x)), 9)
    x = net.pool("AveragePool", x, count_include_pad=1, ceil_mode=1, strides=[2, 3])
    x = net.op("Resize", x, "", np.array([1, 1, 2, 3], np.float32), mode="linear")
    x = net.op("MaxPool", x, kernel_shape=[2, 3], pads=[0, 1, 1, 2], dilations=[2, 1])
    x = net.op("AveragePool", x, kernel_shape=[3, 2], auto_pad="SAME_UPPER", strides=[1, 2])
    x = net.op("Max", x, net.op("GlobalMaxPool", net.op("Neg", x)))
    report = check(tmp_path, net, net.conv(x, 5, 3), sizes=SIZES)
    assert ops(report)[-2:] == ["from_blocks", "transpose"]
    assert reorders(report) == ["from_blocks"]
    assert not {"batch_normalization", "relu"} & set(ops(report))


def test_what_cannot_follow_gets_the_channels_last(tmp_path):
    net = picture()
    x = net.conv("x", 12, 3)
    net.nodes.append(node("Split", x, "left right", axis=1, num_outputs=2))
    ends = [
        net.op("Concat", x, x, axis=1, channels=24),  # the first ends within a block
        net.op("Concat", x, x, axis=2),
        net.op("Mul", x, net.op("ReduceMax", x, [1])),
        net.op("Resize", x, "", np.array([1, 2, 1, 1], np.float32), channels=24),
        net.op("ReduceSum", x, [2]),
    ]
    report = check(tmp_path, net, "left", *[net.conv(end, 4) for end in ends], sizes=SIZES)
    moved = {fusion["into"] for fusion in report["fusions"] if fusion["rule"] == "blocked"}
    assert x in moved
    assert not moved & set(ends)


def test_blocks_need_a_large_image_of_one_size(tmp_path):
    def in_blocks(net, *flags):
        return applied(explain(net.save(tmp_path / "m.onnx", resnet(net)), *flags), "blocked") > 0

    assert in_blocks(Net(3, 64, 64))
    assert not in_blocks(Net(3, 64, 63))
    assert not in_blocks(Net(3, "height", 4096))
    assert not in_blocks(Net(3, 4096))
    assert not in_blocks(Net(3, 1 << 20, 1 << 20))  # beyond what oneDNN's kernels count
    assert not in_blocks(Net(3, 64, 64), "--without-rule=blocked")


def test_near_misses_are_still_explained(tmp_path):
    net = picture()
    x = net.conv("x", 8)
    x = net.op("Add", net.conv(x, 8), net.op("GlobalMaxPool", x))
    report = explain(net.save(tmp_path / "m.onnx", x))
    assert reorders(report) == ["from_blocks"]
    assert reasons(report, "conv+residual") == ["the sum may broadcast"]


def test_an_image_is_answered_alike_in_any_company(tmp_path):
    net = picture()
    model = net.save(tmp_path / "m.onnx", output := resnet(net))
    x = net.request(4, 0)["x"]
    x[1, 0, -1, -1], x[2, 0, 0, 0] = np.nan, np.inf
    with Server(model) as server:
        client = server.connect()
        together, alone = client.infer({"x": x})[output], client.infer({"x": x[3:]})[output]
        assert client.infer({"x": x[:0]})[output].shape == (0, 33)
    assert np.isnan(together[1]).all()
    assert_close(together[::3], onnx_answers(model, {"x": x[::3]})[output])
    np.testing.assert_array_equal(together[3:], alone)


def test_a_model_with_open_channels_refuses_the_wrong_number(tmp_path):
    net = picture()
    net.shape[1] = "channels"
    model = net.save(tmp_path / "m.onnx", output := net.conv(net.conv("x", 8), 8))
    assert applied(explain(model), "blocked") == 2
    with Server(model) as server:
        client = server.connect()
        client.send_infer({"x": net.noise(1, 2, 66, 63)})
        assert "with 3 channels" in client.receive().error["message"]
        request = net.request(1, 0)
        assert_close(client.infer(request)[output], onnx_answers(model, request)[output])


@pytest.mark.skipif("avx512_bf16" not in CPU_FLAGS, reason="NOT TESTED: this CPU lacks AVX512-BF16")
def test_bfloat16_keeps_the_channels_last(tmp_path):
    net = picture()
    report = explain(net.save(tmp_path / "m.onnx", resnet(net)), "--precision=bf16")
    assert not applied(report, "blocked")
    assert "bf16" in {each["precision"] for each in nodes(report)}
