"""ONNX's Gemm and LogSoftmax under their names in pipeline files."""

from pathlib import Path

import numpy as np

from harness import Server
from layers import noise, shares_batches


def test_gemm_and_log_softmax(tmp_path: Path) -> None:
    w, c, x = noise(5, 3), noise(5), noise(4, 3)
    np.save(tmp_path / "w.npy", w)
    np.save(tmp_path / "c.npy", c)
    (tmp_path / "p.yaml").write_text("""
inputs: {x: {dtype: float32, shape: [rows, 3]}}
constants: {w: {file: w.npy}, c: {file: c.npy}}
nodes:
  scores: {op: gemm, inputs: [x, w, c], trans_b: true, alpha: 0.5, beta: 2}
  plain: {op: gemm, inputs: [scores, w]}
  logs: {op: log_softmax, input: scores}
outputs: {plain: plain, logs: logs}
""")
    assert shares_batches(tmp_path / "p.yaml")
    with Server(tmp_path / "p.yaml") as server:
        got = server.connect().infer({"x": x})
    scores = 0.5 * x.astype(np.float64) @ w.T + 2 * c
    logs = scores - np.log(np.exp(scores).sum(1, keepdims=True))
    np.testing.assert_allclose(got["plain"], scores @ w, atol=1e-5)
    np.testing.assert_allclose(got["logs"], logs, atol=1e-5)
