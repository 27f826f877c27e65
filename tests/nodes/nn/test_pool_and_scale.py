"""The operators that ONNX lacks, through pipeline files, against NumPy."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest
import yaml

from harness import Client, RpcError, Server

POOLS = list(itertools.product(["mean", "cls"], [False, True]))
TYPES = [("float32", "int64"), ("float32", "float32"), ("float64", "bool"), ("float16", "uint8")]
SCALES: dict[str, dict[str, Any]] = {
    "same": {},
    "after": {"factor": 3, "bias": -2},
    "before": {"factor": 3, "bias": -2, "bias_after": False},
    "fraction": {"factor": 0.5, "bias": 0.25},
}
SCALED = ["float32", "float64", "float16", "int64", "int8"]


def pipelines() -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    for hidden, mask in TYPES:
        inputs = {
            "hidden": {"dtype": hidden, "shape": ["rows", "tokens", "width"]},
            "mask": {"dtype": mask, "shape": ["rows", "positions"]},
        }
        nodes = {
            f"{mode}_{unit}": {"op": "pool", "inputs": [*inputs], "mode": mode, "normalize": unit}
            for mode, unit in POOLS
        }
        yield f"pool_{hidden}_{mask}", inputs, nodes
    for dtype in SCALED:
        nodes = {name: {"op": "scale", "input": "x", **how} for name, how in SCALES.items()}
        yield f"scale_{dtype}", {"x": {"dtype": dtype, "shape": ["rows"]}}, nodes


@pytest.fixture(scope="module")
def client(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Client]:
    folder = tmp_path_factory.mktemp("pipelines")
    for name, inputs, nodes in pipelines():
        config = {"version": 1, "inputs": inputs, "nodes": nodes, "outputs": {n: n for n in nodes}}
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))
    with Server(*folder.iterdir()) as server:
        yield server.connect()


@pytest.mark.parametrize(("hidden_type", "mask_type"), TYPES)
@pytest.mark.parametrize("width", [0, 1, 67])
def test_pool(client: Client, hidden_type: str, mask_type: str, width: int) -> None:
    rows = [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [2, 0, 1, 0], [0, 0, 0, 0]]
    mask = np.array(rows).astype(mask_type)
    weights = mask.astype(float)[..., None]
    hidden = np.random.default_rng(3).normal(size=(5, 4, width)).astype(hidden_type)
    clean = np.where(weights, hidden.astype(float), 0)
    hidden[mask == 0] = np.nan
    got = client.infer({"hidden": hidden, "mask": mask}, f"pool_{hidden_type}_{mask_type}")

    pooled = {
        "mean": (clean * weights).sum(1) / weights.sum(1).clip(1e-9),
        "cls": clean[range(5), (mask != 0).argmax(1)],
    }
    for mode, unit in POOLS:
        norms = np.linalg.norm(pooled[mode], axis=1, keepdims=True).clip(1e-12)
        want = (pooled[mode] / (norms if unit else 1)).astype(hidden_type)
        limit = 4 * float(np.finfo(hidden_type).eps)
        np.testing.assert_allclose(got[f"{mode}_{unit}"], want, limit, limit, strict=True)


def test_pool_of_no_tokens_is_zero(client: Client) -> None:
    inputs = {"hidden": np.ones((2, 0, 3), np.float32), "mask": np.ones((2, 0), np.int64)}
    got = client.infer(inputs, "pool_float32_int64")
    assert [value.tolist() for value in got.values()] == [[[0, 0, 0]] * 2] * len(POOLS)


def test_pool_refuses_a_mask_of_another_length(client: Client) -> None:
    inputs = {"hidden": np.ones((1, 4, 3), np.float32), "mask": np.ones((1, 5), np.int64)}
    with pytest.raises(RpcError, match=r"shape \[1, 4, 3\] and mask \[1, 5\]; expected"):
        client.infer(inputs, "pool_float32_int64")


@pytest.mark.parametrize("dtype", SCALED)
def test_scale(client: Client, dtype: str) -> None:
    x = np.array([*range(-20, 20), 2**60 + 1 if dtype == "int64" else 100], dtype)
    got = client.infer({"x": x}, f"scale_{dtype}")
    want = {"same": x, "after": x * 3 - 2, "before": (x - 2) * 3, "fraction": x * 0.5 + 0.25}
    for name, values in want.items():
        np.testing.assert_array_equal(got[name], values.astype(dtype), name, strict=True)
