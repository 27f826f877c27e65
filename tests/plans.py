"""Looks at what the planner makes of a target, and checks that it changes no answer."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from harness import Server, sluice

MODES = {"fused": (), "unfused": ("--no-fuse",), "staged": ("--stage-per-node",)}


def explain(target: Path, *flags: object) -> dict[str, Any]:
    done = sluice("explain", target, "--json", *flags)
    assert done.returncode == 0, done.stderr
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def nodes(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [node for stage in report["stages"] for node in stage["nodes"]]


def ops(report: dict[str, Any]) -> list[str]:
    return [node["op"] for node in nodes(report)]


def onnx_answers(model: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(model), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_matches_onnx(model: Path, requests: list[dict[str, Any]], *flags: object) -> None:
    """Sent all at once, each request gets what ONNX Runtime gives it alone."""
    with Server(model, *flags) as server:
        client = server.connect()
        sent = {client.send_infer(inputs): inputs for inputs in requests}
        for reply in [client.receive() for _ in sent]:
            got = reply.arrays()
            for name, want in onnx_answers(model, sent[reply.id]).items():
                np.testing.assert_allclose(got[name], want, rtol=1e-4, atol=1e-5, strict=True)
