"""The scatters, one_hot and non_zero in every type, against NumPy. One server has them all."""

import ml_dtypes
import numpy as np
import pytest

from harness import RpcError, Server
from models import node, onnx_model

NUMBERS = ["float32", "float16", ml_dtypes.bfloat16, "float64", "int8", "int32", "int64", "uint8"]
NUMBERS = [np.dtype(t) for t in NUMBERS]
TYPES = [*NUMBERS, np.dtype(bool), np.dtype(object)]
COMBINED = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
REDUCTIONS = {"none": TYPES, **dict.fromkeys(COMBINED, TYPES[:-1]), "mean": NUMBERS}
MAX = 2**63 - 1
rng = np.random.default_rng(5)

PIPELINE = """
version: 1
inputs: {x: {dtype: float32, shape: [rows, 3]}}
nodes:
  best: {op: arg_max, input: x, axis: 1, keepdims: false}
  hot: {op: one_hot, input: best, depth: 3}
  where: {op: non_zero, input: hot}
  name: {op: to_string, input: best}
  kept: {op: dropout, input: x}
outputs: {hot: hot, where: where, name: name, mask: kept.mask}
"""


def write(path, op, operands, types, **attributes):
    """A node for each type. `operands` gives each one's type, or None for that of the node."""
    nodes = [node(op, [f"{n}_{t}" for n in operands], [f"y_{t}"], **attributes) for t in types]
    inputs = {f"{n}_{t}": (own or t, None) for t in types for n, own in operands.items()}
    return onnx_model(path, nodes, inputs, [f"y_{t}" for t in types], opset=29)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scatter")
    operands = {"x": None, "i": "int64", "u": None}
    for how, types in REDUCTIONS.items():
        write(folder / f"nd_{how}.onnx", "ScatterND", operands, types, reduction=how)
        write(folder / f"el_{how}.onnx", "ScatterElements", operands, types, reduction=how, axis=-2)
    hot = {"i": "float32", "depth": "int32", "values": None}
    write(folder / "one_hot.onnx", "OneHot", hot, TYPES, axis=1)
    write(folder / "non_zero.onnx", "NonZero", {"x": None}, TYPES)
    (folder / "config.yaml").write_text(PIPELINE)
    with Server(*folder.iterdir()) as server:
        yield server.connect()


def typed(numbers, dtype):
    if dtype.kind != "O":
        return np.asarray(numbers).astype(dtype)
    texts = [f"é{n}" if n else "" for n in np.ravel(numbers)]
    return np.array(texts, object).reshape(np.shape(numbers))


def ask(client, model, types, **operands):
    """Lists and int16 arrays take each node's type."""
    inputs = {
        f"{name}_{t}": typed(x, t) if isinstance(x, list) or x.dtype == np.int16 else x
        for t in types
        for name, x in operands.items()
    }
    got = client.infer(inputs, model)
    return {t: got[f"y_{t}"] for t in types}


def small(*shape):
    return rng.integers(-2, 3, shape, np.int16)


def scattered(x, places, updates, how):
    y = x.copy()
    if how != "mean":
        for place, update in zip(places, updates, strict=True):
            y[place] = update if how == "none" else COMBINED[how](y[place], update)
        return y
    sums, counts = x.astype(float), np.ones(x.shape)
    for place, update in zip(places, updates, strict=True):
        sums[place] += np.asarray(update).astype(float)
        counts[place] += 1
    return (sums // counts if x.dtype.kind in "iu" else sums / counts).astype(x.dtype)


def assert_same(got, want):
    assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())


@pytest.mark.parametrize("how", REDUCTIONS)
def test_scatter_elements(client, how):
    for shape in [(2, 4, 5), (1, 7, 2), (2, 0, 5)]:
        x, indices, updates = small(2, 3, 5), rng.integers(-3, 3, shape), small(*shape)
        places = [(a, indices[a, b, c], c) for a, b, c in np.ndindex(shape)]
        for t, got in ask(client, f"el_{how}", REDUCTIONS[how], x=x, i=indices, u=updates).items():
            assert_same(got, scattered(typed(x, t), places, typed(updates, t).ravel(), how))


@pytest.mark.parametrize("how", REDUCTIONS)
def test_scatter_nd(client, how):
    for listed, depth in [((2, 3), 1), ((7,), 2), ((9,), 3), ((), 2), ((2,), 0), ((0,), 1)]:
        x, indices = small(3, 4, 11), rng.integers(-3, 3, (*listed, depth))
        updates = small(*listed, *x.shape[depth:])
        places = [tuple(indices[at]) for at in np.ndindex(listed)]
        for t, got in ask(client, f"nd_{how}", REDUCTIONS[how], x=x, i=indices, u=updates).items():
            slices = [typed(updates, t)[at] for at in np.ndindex(listed)]
            assert_same(got, scattered(typed(x, t), places, slices, how))


def test_a_mean_does_not_overflow(client):
    inputs = {f"{n}_{t}": np.ones(1, t) for t in NUMBERS for n in "xu"}
    inputs |= {f"i_{t}": np.array([[0]]) for t in NUMBERS}
    inputs |= {"x_int64": np.array([MAX]), "u_int64": np.array([MAX - 1])}
    inputs |= {"x_float64": np.array([1.5e308]), "u_float64": np.array([1.5e308])}
    got = client.infer(inputs, "nd_mean")
    assert (got["y_int64"].item(), got["y_float64"].item()) == (MAX - 1, 1.5e308)


@pytest.mark.parametrize(
    ("model", "indices", "updates", "message"),
    [
        ("el_none", [[2]], (1, 1), "index 2 is out of range for axis 0; expected -2 to 1"),
        ("el_none", [[-MAX - 1]], (1, 1), "is out of range"),
        ("el_none", [[0]], (1, 2), "one update for each index"),
        ("el_none", [[0] * 4], (1, 4), "exceed the data's"),
        ("el_none", [0], (1,), "equally many axes"),
        ("nd_none", [[0, 3]], (1,), "index 3 is out of range for axis 1"),
        ("nd_none", [[0, 0, 0]], (1,), "no tuple to be longer"),
        ("nd_none", [[0]], (1, 2), "one slice of the data for each tuple"),
        ("nd_none", [[0]], (3,), "one slice of the data for each tuple"),
        ("nd_none", 0, (), "tuples along"),
    ],
)
def test_bad_operands_fail_their_request(client, model, indices, updates, message):
    with pytest.raises(RpcError, match=f"invalid_input: .*{message}"):
        ask(client, model, TYPES, x=small(2, 3), i=np.array(indices), u=small(*updates))


def test_one_hot(client):
    indices = np.array([[0, 3.9, -1, 4], [-4, -5, 2, 1e30]], np.float32)
    hot = np.array([[0, 3, 3, -1], [0, -1, 2, -1]])[:, None] == np.arange(4)[:, None]
    for t, got in ask(
        client, "one_hot", TYPES, i=indices, depth=np.int32(4), values=[0, 7]
    ).items():
        assert_same(got, typed(hot * 7, t))


@pytest.mark.parametrize("shape", [(5,), (2, 0), (3, 1, 700)])
def test_non_zero(client, shape):
    x = small(*shape)
    for got in ask(client, "non_zero", TYPES, x=x).values():
        assert_same(got, np.array(np.nonzero(x)))


def test_in_a_pipeline_file(client):
    got = client.infer({"x": np.float32([[1, 5, 2], [9, 0, 0]])}, "config")
    assert_same(got["hot"], np.float32([[0, 1, 0], [1, 0, 0]]))
    assert_same(got["where"], np.array([[0, 1], [1, 0]]))
    assert got["name"].tolist() == ["1", "0"]
    assert_same(got["mask"], np.ones((2, 3), bool))
