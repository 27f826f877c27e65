"""The rules on convolution networks, against the unfused graph and ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import CPU_FLAGS, Server
from models import node, onnx_model
from plans import explain, nodes, onnx_answers, ops


class Net:
    """Writes a model node by node. Values are names, and each has its number of channels."""

    def __init__(self, channels: int, *sizes: int | str, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.shape = ["n", channels, *sizes]
        self.axes = len(sizes)
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}
        self.channels = {"x": channels, "": 0}

    def noise(self, *shape: int) -> Any:
        return self.random.normal(size=shape).astype(np.float32)

    def operand(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"k{len(self.constants)}"
        self.constants[name] = np.float32(value) if isinstance(value, float) else np.asarray(value)
        return name

    def op(self, op: str, *inputs: Any, channels: int = 0, **attributes: Any) -> str:
        names, result = [self.operand(each) for each in inputs], f"{op}{len(self.nodes)}"
        self.nodes.append(node(op, names, result, **attributes))
        self.channels[result] = channels or max(self.channels.get(name, 0) for name in names)
        return result

    def conv(self, x: str, filters: int, taps: int = 1, stride: int = 1, group: int = 1) -> str:
        weights = self.noise(filters, self.channels[x] // group, *[taps] * self.axes)
        weights /= np.sqrt(weights[0].size, dtype=np.float32)
        window = {"pads": [taps // 2] * 2 * self.axes, "strides": [stride] * self.axes}
        bias = self.noise(filters)
        return self.op("Conv", x, weights, bias, channels=filters, group=group, **window)

    def per_channel(self, x: str) -> Any:
        return self.noise(self.channels[x], *[1] * self.axes)

    def norm(self, x: str) -> str:
        scale, bias, mean, spread = self.noise(4, self.channels[x])
        return self.op("BatchNormalization", x, scale, bias, mean, np.abs(spread) + 0.5)

    def pool(self, op: str, x: str, **attributes: Any) -> str:
        window = {"kernel_shape": [3] * self.axes, "pads": [1] * 2 * self.axes}
        return self.op(op, x, **window, **attributes)

    def save(self, path: Path, *outputs: str) -> Path:
        inputs = {"x": ("float32", self.shape)}
        return onnx_model(path, self.nodes, inputs, outputs, self.constants, opset=19)

    def request(self, images: int, side: int) -> dict[str, Any]:
        sizes = [side + i if isinstance(s, str) else s for i, s in enumerate(self.shape[2:])]
        return {"x": self.noise(images, self.channels["x"], *sizes)}


def assert_close(got: Any, want: Any, tolerance: float = 2e-5) -> None:
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max(), strict=True)


def check(folder: Path, net: Net, *outputs: str, env: Any = None) -> dict[str, Any]:
    """Requests of several sizes, sent at once, get the right answers. Returns the plan."""
    model = net.save(folder / "m.onnx", *outputs)
    requests = [net.request(*sizes) for sizes in ((1, 9), (3, 9), (2, 22), (1, 9), (18, 5))]
    wanted = [onnx_answers(model, request) for request in requests]
    for flags in ((), ("--no-fuse",)):
        with Server(model, *flags, env=env) as server:
            client = server.connect()
            sent = {client.send_infer(r): want for r, want in zip(requests, wanted, strict=True)}
            for reply in [client.receive() for _ in sent]:
                for name, got in reply.arrays().items():
                    assert_close(got, sent[reply.id][name])
        assert "self-check" not in server.log
    report = explain(model)
    assert report["stages"][0]["batch"]["rows"] == "independent"
    return report


def applied(report: dict[str, Any], rule: str) -> int:
    return sum(fusion["rule"] == rule for fusion in report["fusions"])


def reasons(report: dict[str, Any], rule: str) -> list[str]:
    return [miss["reason"] for miss in report["near_misses"] if miss["rule"] == rule]


def resnet(net: Net) -> str:
    def layer(x: str, *how: int) -> str:
        return net.op("Relu", net.norm(net.conv(x, *how)))

    x = net.pool("MaxPool", layer("x", 33, 5), strides=[2] * net.axes)
    for stride in (1, 2):
        branch = net.norm(net.conv(layer(layer(x, 35, 3), 40, 3, stride), 33))
        shortcut = x if stride == 1 else net.norm(net.conv(x, 33, 1, stride))
        x = net.op("Relu", net.op("Add", shortcut, branch))
    return net.op("Flatten", net.op("GlobalAveragePool", x))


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
