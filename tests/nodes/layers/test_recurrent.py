"""LSTM, GRU and RNN against ONNX Runtime."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import RpcError, Server
from layers import RNG, Layer, assert_answers, assert_refusals, by_reference, noise, shares_batches
from plans import assert_matches_onnx, explain, onnx_answers, ops

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
DIRECTIONS = ["forward", "reverse", "bidirectional"]
FREE = {
    "x": ["time", "rows", 5],
    "lengths": ["rows"],
    "h": [None, "rows", None],
    "c": [None, "rows", None],
}


def layer(
    op: str, given: str = "", batch: int = 3, hidden: int = 11, steps: int = 4, **attributes: Any
) -> Layer:
    ways, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * hidden
    optional = {
        "b": noise(ways, 2 * width, spread=0.3),
        "lengths": RNG.integers(0, steps + 1, batch).astype(np.int32),
        "h": noise(ways, batch, hidden),
    }
    if op == "LSTM":
        optional |= {"c": noise(ways, batch, hidden), "p": noise(ways, 3 * hidden, spread=0.5)}
    operands = {
        "x": noise(steps, batch, 5),
        "w": noise(ways, width, 5, spread=0.4),
        "r": noise(ways, width, hidden, spread=hidden**-0.5),
    } | {name: value if name in given.split() else None for name, value in optional.items()}
    sent = {name: shape for name, shape in FREE.items() if operands.get(name) is not None}
    outputs = "y y_h y_c" if op == "LSTM" else "y y_h"
    return Layer(op, operands, {"hidden_size": hidden} | attributes, outputs, sent, opset=17)


def with_weights_sent(one: Layer) -> Layer:
    return replace(one, sent={n: None for n, v in one.operands.items() if v is not None})


def every_form() -> list[Layer]:
    layers = []
    for op, direction in itertools.product(GATES, DIRECTIONS):
        switch = {"LSTM": {"input_forget": 1}, "GRU": {"linear_before_reset": 1}, "RNN": {}}[op]
        layers += [
            layer(op, direction=direction),
            layer(op, "b lengths h c", batch=101, hidden=40, direction=direction),
            layer(op, "b h c p", batch=1, direction=direction, **switch),
            layer(op, "b lengths h c p", direction=direction, clip=0.4),
            with_weights_sent(layer(op, "b lengths h c p", batch=7, direction=direction, **switch)),
        ]
    return layers


def test_every_form(tmp_path: Path) -> None:
    assert_answers(tmp_path, every_form())


def test_activations(tmp_path: Path) -> None:
    both = {"direction": "bidirectional"}
    layers = [
        layer("RNN", "b", activations=["Relu"]),
        layer("RNN", "b", activations=["Softsign", "Softplus"], **both),
        layer(
            "RNN", "b", activations=["Elu", "ThresholdedRelu"], activation_alpha=[0.7, 0.2], **both
        ),
        layer(
            "GRU",
            "b h",
            activations=["HardSigmoid", "Tanh"],
            activation_alpha=[0.3],
            activation_beta=[0.4],
            clip=0.5,
        ),
        layer("GRU", "b", activations=["HardSigmoid", "LeakyRelu"]),
        layer(
            "LSTM",
            "b c p",
            activations=["Sigmoid", "LeakyRelu", "ScaledTanh", "HardSigmoid", "Tanh", "Affine"],
            activation_alpha=[0.1, 0.9, 0.25, 0.5],
            activation_beta=[1.2, 0.45, 0.1],
            **both,
        ),
    ]
    assert_answers(tmp_path, layers)


def retyped(one: Layer, dtype: Any) -> Layer:
    floats = {
        n: v.astype(dtype) for n, v in one.operands.items() if v is not None and n != "lengths"
    }
    return replace(one, operands={**one.operands, **floats})


def batch_first(one: Layer) -> Layer:
    moved = [name for name in ("x", "h", "c") if name in one.sent]
    operands = {**one.operands, **{n: one.operands[n].swapaxes(0, 1).copy() for n in moved}}
    sent = {**one.sent, **{name: ["rows", None, None] for name in moved}}
    return replace(one, operands=operands, attributes={**one.attributes, "layout": 1}, sent=sent)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float16, 1e-2)])
def test_other_types_and_the_batch_first(tmp_path: Path, dtype: Any, tolerance: float) -> None:
    """ONNX Runtime has neither."""
    layers = [
        layer("LSTM", "b h c p", direction="bidirectional"),
        layer("GRU", "b h", direction="reverse"),
        layer("GRU", "b h", direction="bidirectional", linear_before_reset=1),
    ]
    layers = [retyped(one, dtype) for one in layers + [batch_first(one) for one in layers]]
    assert_answers(tmp_path, layers, by_reference, tolerance)


def test_requests_share_batches_and_not_their_data(tmp_path: Path) -> None:
    one = layer("LSTM", "b lengths h c", direction="bidirectional")
    one.sent = {"lengths": ["n"], "x": [4, "n", 5], "h": [2, "n", 11], "c": [2, "n", 11]}
    model = one.write(tmp_path / "m.onnx")
    assert shares_batches(model)
    assert ops(explain(model)) == ["linear", "recurrence", "transpose"]
    requests = [
        layer("LSTM", "lengths h c", n, direction="bidirectional").request for n in [1, 3, 2] * 8
    ]
    requests[4]["x"][:] = np.nan
    requests[4]["lengths"][:] = 0
    assert_matches_onnx(model, requests)


def test_a_state_that_is_not_the_requests_own_ties_rows(tmp_path: Path) -> None:
    one = batch_first(layer("GRU", "h"))
    assert shares_batches(
        replace(one, sent={"x": ["n", 4, 5], "h": ["n", 1, 11]}).write(tmp_path / "a.onnx")
    )
    assert not shares_batches(replace(one, sent={"x": ["n", 4, 5]}).write(tmp_path / "b.onnx"))


def test_wrong_requests(tmp_path: Path) -> None:
    one = with_weights_sent(layer("GRU", "b lengths h"))
    wrong = {
        "holds 5; expected 0 to 4": {"lengths": np.int32([1, 5, 1])},
        "holds -1": {"lengths": np.int32([1, -1, 1])},
        r"'sequence_lens' has shape \[2\]; expected \[3\]": {"lengths": np.int32([1, 1])},
        r"'initial_h' has shape \[1, 2, 11\]": {"h": noise(1, 2, 11)},
        r"'r' has shape \[1, 33, 10\]": {"r": noise(1, 33, 10)},
        "'w' has 30 rows": {"w": noise(1, 30, 5), "b": noise(1, 60)},
        r"expected \[time, batch, features\]": {"x": noise(3, 5)},
    }
    with Server(one.write(tmp_path / "m.onnx")) as server:
        client = server.connect()
        for message, change in wrong.items():
            with pytest.raises(RpcError, match=message):
                client.infer(one.request | change)
        none = {"x": noise(4, 0, 5), "lengths": np.int32([]), "h": noise(1, 0, 11)}
        assert client.infer(one.request | none)["y"].shape == (4, 1, 0, 11)


def test_refusals(tmp_path: Path) -> None:
    def fixed(op: str = "LSTM", attributes: Any = None, **operands: Any) -> Layer:
        one = layer(op, **attributes or {})
        return replace(one, operands={**one.operands, **operands}, sent={})

    cases = {
        "'w' has shape [1, 44, 6]; expected [1, 44, 5]": fixed(w=noise(1, 44, 6)),
        "'r' has shape [44, 11]": fixed(r=noise(44, 11)),
        "'b' has shape [1, 44]; expected [1, 88]": fixed(b=noise(1, 44)),
        "'p' has shape [1, 11]": fixed(p=noise(1, 11)),
        "'r' has shape [1, 44, 11]; expected [1, 9223372036854775807,": fixed(
            attributes={"hidden_size": 2**62}
        ),
        "hidden_size is -1": fixed(attributes={"hidden_size": -1}),
        "layout is 2": fixed(attributes={"layout": 2}),
        "clip is -1": fixed(attributes={"clip": -1.0}),
        "'sideways' is not supported": fixed(attributes={"direction": "sideways"}),
        "activation 'Swish' is not supported": fixed("RNN", {"activations": ["Swish"]}),
        "3 activations; expected 2": fixed("GRU", {"activations": ["Tanh"] * 3}),
        "activations must be a list of names": fixed("RNN", {"activations": [1]}),
    }
    assert_refusals(tmp_path, cases)


def test_a_stream_keeps_its_state_in_a_pipeline_file(tmp_path: Path) -> None:
    one = layer(
        "GRU", "b", batch=1, steps=6, activations=["HardSigmoid", "Tanh"], activation_alpha=[0.3]
    )
    want = onnx_answers(one.write(tmp_path / "m.onnx"), one.request)["y"].reshape(6, 1, 11)
    for name in "wrb":
        np.save(tmp_path / f"{name}.npy", one.operands[name])
    (tmp_path / "p.yaml").write_text("""
inputs: {x: {dtype: float32, shape: [rows, 1, 5]}}
constants: {w: {file: w.npy}, r: {file: r.npy}, b: {file: b.npy}}
state: {h: {dtype: float32, shape: [rows, 1, 11], next: cell.y_h}}
nodes:
  cell:
    op: gru
    inputs: {x: x, w: w, r: r, b: b, initial_h: h}
    layout: 1
    activations: [hard_sigmoid, tanh]
    activation_alpha: [0.3]
outputs: {h: cell.y_h}
""")
    with Server(tmp_path / "p.yaml") as server:
        client = server.connect()
        got = [client.infer({"x": x}, stream="s")["h"] for x in np.split(one.operands["x"], 2)]
    np.testing.assert_allclose(np.concatenate(got), want, atol=1e-5)
