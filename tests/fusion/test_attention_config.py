"""The attention block in configs/ against NumPy, on the constants that its script writes."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import Server
from plans import MODES, explain, nodes

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    script = shutil.copy(CONFIGS / "make_samples.py", folder)
    subprocess.run([sys.executable, script, "attention"], check=True, capture_output=True)
    return Path(shutil.copy(CONFIGS / "attention.yaml", folder))


def attend(x, given):
    q, k, v = (
        (x @ given[name]).reshape(*x.shape[:2], 4, 32) for name in ("w_query", "w_key", "w_value")
    )
    odds = np.exp(np.einsum("rqhd,rkhd->rhqk", q, k) / 32**0.5)
    mixed = np.einsum("rhqk,rkhd->rqhd", odds / odds.sum(-1, keepdims=True), v)
    return mixed.reshape(x.shape) @ given["w_out"] + given["b_out"]


@pytest.mark.parametrize("mode", MODES)
def test_answers_match_numpy(config, mode):
    given = {path.stem: np.load(path) for path in config.parent.glob("samples/attention/*.npy")}
    with Server(config, *MODES[mode]) as server:
        client = server.connect()
        for x in (given["x"], given["x"][:3, :7], given["x"][:1, :1]):
            want = attend(x.astype(np.float64), given)
            np.testing.assert_allclose(client.infer({"x": x})["y"], want, atol=1e-5)


def test_no_split_transpose_or_scale_is_left(config):
    left = nodes(explain(config))
    assert not {"split", "concat", "transpose", "scale"} & {node["op"] for node in left}
    assert any({"k_turned", "scores", "scaled"} <= set(node["fused"]) for node in left)
