"""configs/recommend.yaml, run as its first lines say."""

import json
import shutil
import subprocess
import sys

import numpy as np

from harness import ROOT, sluice
from plans import explain, ops


def test_the_recommender_ranks_as_numpy_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "configs", "configs", ignore=shutil.ignore_patterns("samples"))
    config = tmp_path / "configs/recommend.yaml"
    lines = config.read_text().splitlines()
    make, run = (line.split()[2:] for line in lines if line.startswith("#   "))
    # -S leaves only the standard library.
    subprocess.run([sys.executable, "-S", *make], check=True, capture_output=True)
    done = sluice(*run)
    assert done.returncode == 0, done.stderr
    got = [json.loads(line) for line in done.stdout.splitlines()]

    users, items, user = (
        np.load(f"configs/samples/recommend/{stem}.npy") for stem in ("users", "items", "user")
    )
    odds = np.exp(users[user].astype(np.float64) @ items.T)
    best = np.argsort(-odds)[:, :10]
    assert [row["item"] for row in got] == best.tolist()
    want = np.take_along_axis(odds / odds.sum(1, keepdims=True), best, 1)
    np.testing.assert_allclose([row["probability"] for row in got], want, rtol=1e-4)
    assert ops(explain(config))[-1] == "softmax_top_k"
