"""top_k against a stable sort, for every type, axis and shape of input."""

import numpy as np
import pytest

from harness import RpcError, Server, sluice
from models import node, onnx_model
from plans import assert_matches_onnx, explain

TYPES = ["float32", "float16", "float64", "int8", "int16", "int32", "int64", "uint8"]
AXES = [0, 1, -1]


def expected(x, k, axis, largest):
    """np.unique joins the zeros and the NaNs, and puts the NaNs last."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable")
    indices = np.take(order, np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def sample(rng, dtype, shape):
    """Numbers from the whole range, close neighbours, repeats and the extremes."""
    size = int(np.prod(shape))
    bits = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype).copy()
    if bits.dtype.kind == "f":
        odd = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], dtype)
        close = (1 + rng.integers(0, 50, size) * np.finfo(dtype).eps).astype(dtype)
    else:
        odd = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
        close = rng.integers(-20, 30, size).astype(dtype)
    choice = rng.choice(3, size, p=rng.dirichlet([0.3] * 3))
    return np.choose(choice, [bits, close, rng.choice(odd, size)]).reshape(shape)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("top_k")
    for dtype in TYPES:
        for axis in AXES:
            (folder / f"{dtype}_{axis}.yaml").write_text(f"""
inputs:
  x: {{dtype: {dtype}, shape: any}}
  k: {{dtype: int64, shape: any}}
nodes:
  high: {{op: top_k, inputs: [x, k], axis: {axis}}}
  low: {{op: top_k, inputs: [x, k], axis: {axis}, largest: false, sorted: false}}
outputs: {{high: high.values, high_at: high.indices, low: low.values, low_at: low.indices}}
""")
    with Server(*sorted(folder.iterdir())) as server:
        yield server.connect()


def check(client, x, k, axis):
    got = client.infer({"x": x, "k": np.array([k])}, f"{x.dtype}_{axis}")
    for name in ("high", "low"):
        values, indices = expected(x, k, axis, name == "high")
        np.testing.assert_array_equal(got[f"{name}_at"], indices, strict=True)
        assert got[name].shape == values.shape and got[name].tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", TYPES)
def test_any_axis_and_any_k(client, dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    for shape in [(1, 1), (3, 7, 5), (2, 40, 70), (700, 3), (2, 2100), (0, 4), (3, 0, 2)]:
        for axis in AXES:
            n = shape[axis]
            for k in {0, min(n, 1), min(n, 5), n // 3, n}:
                check(client, sample(rng, dtype, shape), k, axis)


@pytest.mark.parametrize("k", [1, 100, 5000, 60_001])
def test_a_long_line_in_any_order(client, k):
    rng = np.random.default_rng(k)
    steps = np.arange(60_001, dtype=np.float32)
    lines = [rng.normal(size=steps.size), steps, -steps, steps * 0, steps % 97, steps * np.nan]
    for line in lines:
        check(client, line.astype(np.float32), k, -1)
    check(client, sample(rng, "int64", steps.shape), k, -1)
    check(client, sample(rng, "float64", (steps.size, 2)), k, 0)


@pytest.mark.parametrize(
    ("shape", "k", "message"),
    [
        ((2, 3), [4], "k is 4; expected 0 to 3, the size of axis 1"),
        ((0, 3), [4], "k is 4; expected 0 to 3"),
        ((2, 3), [-1], "k is -1"),
        ((2, 3), [1, 2], "'k' has shape [2]; expected one number"),
        ((3,), [1], "axis 1"),
    ],
)
def test_a_wrong_request_is_refused(client, shape, k, message):
    with pytest.raises(RpcError) as refusal:
        client.infer({"x": np.zeros(shape, np.float32), "k": np.array(k)}, "float32_1")
    assert refusal.value.code == "invalid_input" and message in refusal.value.message


def test_a_k_that_is_too_large_is_found_at_load(tmp_path):
    config = tmp_path / "p.yaml"
    config.write_text("""
inputs: {x: {dtype: float32, shape: [rows, 3]}}
nodes: {best: {op: top_k, input: x, k: 4}}
outputs: {y: best}
""")
    done = sluice("check", config)
    assert done.returncode == 2 and "k is 4; expected 0 to 3" in done.stdout + done.stderr


@pytest.mark.parametrize(("axis", "largest"), [(1, 1), (-1, 0), (0, 1)])
def test_from_onnx_and_batched_only_where_rows_stay_apart(tmp_path, axis, largest):
    top = node("TopK", "x k", "v i", axis=axis, largest=largest)
    inputs = {"x": ("float32", ["rows", 9])}
    model = onnx_model(tmp_path / "m.onnx", [top], inputs, ["v", "i"], {"k": np.array([2])})
    assert (explain(model)["stages"][0]["batch"]["rows"] == "independent") == (axis != 0)
    rng = np.random.default_rng(0)
    assert_matches_onnx(model, [{"x": rng.normal(size=(n, 9)).astype("f4")} for n in (2, 5, 3)])
