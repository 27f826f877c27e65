"""A loaded pipeline keeps several streams and the CPU at work together."""

import numpy as np
import pytest

from harness import Server
from traces import read_trace

PIPELINE = """
version: 1
name: p
inputs: {x: {dtype: float32, shape: [rows, 512]}}
constants: {w: {file: w.npy}}
nodes:
  a: {op: relu, input: x, group: here}
  b: {op: matmul, inputs: [a, w], group: there}
  c: {op: matmul, inputs: [b, w], group: there}
  y: {op: matmul, inputs: [c, w], group: there}
outputs: {y: y}
groups:
  here: {batch: {max_rows: 32}}
  there: {device: "%s", replicas: 2, batch: {max_rows: 32}}
"""
REQUESTS, ROWS = 40, 32


@pytest.mark.parametrize("backend", ["opencl", "openvino"])
def test_two_streams_and_the_cpu_stage_overlap(request, tmp_path, backend):
    device = request.getfixturevalue(backend)
    np.save(tmp_path / "w.npy", np.eye(512, dtype="f"))
    (tmp_path / "p.yaml").write_text(PIPELINE % device)
    x = np.ones((REQUESTS * ROWS, 512), "f")
    with Server(tmp_path / "p.yaml", "--trace", tmp_path / "t.json") as server:
        client = server.connect()
        np.testing.assert_array_equal(client.infer({"x": x})["y"], x)
        here, there = client.call("stats")["stages"]["p"]
    events, _ = read_trace(tmp_path / "t.json")
    away = [event for event in events if event.process == f"{device}: p/there"]
    first, second = ([e for e in away if e.track == f"stream {n}"] for n in (0, 1))
    on_cpu = [event for event in events if event.stage == "here"]
    assert sum(event.rows for event in first + second) == len(x)
    assert any(
        a.overlaps(b) and any(c.overlaps(a) and c.overlaps(b) for c in on_cpu)
        for a in first
        for b in second
    )
    hosts_part = {e.category for e in events if (e.process, e.stage) == ("cpu", "there")}
    assert hosts_part == {"submit", "collect"}

    assert (here["device"], here["device_us"]) == ("cpu", 0)
    assert (there["device"], there["device_faults"], there["replaced"]) == (device, 0, False)
    traced_us = sum(event.end_ns - event.start_ns for event in away) / 1e3
    assert there["device_us"] == pytest.approx(traced_us, abs=2)
