"""Small convolution networks with random weights, and a check of their answers."""

from pathlib import Path
from typing import Any

import numpy as np

from harness import Server
from models import node, onnx_model
from plans import explain, onnx_answers

REQUESTS = ((1, 9), (3, 9), (2, 22), (1, 9), (18, 5))  # images, and the side where that is open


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


def check(
    folder: Path, net: Net, *outputs: str, env: Any = None, sizes: Any = REQUESTS
) -> dict[str, Any]:
    """Requests of several sizes, sent at once, get the right answers. Returns the plan."""
    model = net.save(folder / "m.onnx", *outputs)
    requests = [net.request(*each) for each in sizes]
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
