"""What the dashboard and `sluice top` read: plans, history, causes of errors and nodes' times."""

import json
import re
import urllib.error
import urllib.request

import numpy as np
import pytest
from stats_pipelines import reload, stats_when, target

from harness import PATIENCE_S, ROOT, Server

RANK = """
inputs: {x: {dtype: float32, shape: [rows, 64]}}
constants: {w: {file: w.npy}}
nodes:
  scores: {op: matmul, inputs: [x, w], group: all}
  odds: {op: softmax, input: scores, group: all}
  best: {op: top_k, input: odds, k: 2, group: all}
  same: {op: unsqueeze, input: best.indices, axes: [2], group: all}
outputs: {best: same}
groups: {all: {fuse: FUSE, batch: {max_rows: 128}}}
"""


def get(server, path):
    with urllib.request.urlopen(server.url + path, timeout=PATIENCE_S) as reply:
        return reply.headers, reply.read()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    np.save(folder / "w.npy", np.random.default_rng(0).random((64, 512), np.float32))
    for name, fuse in ("rank", "true"), ("plain", "false"):
        (folder / f"{name}.yaml").write_text(RANK.replace("FUSE", fuse))
    targets = [folder / "rank.yaml", folder / "plain.yaml"]
    targets += [target(folder, "double"), target(folder, "held")]
    with Server(*targets, "--http", "127.0.0.1:0") as running:
        yield running


def test_plans_show_edges_fusions_and_twins(server):
    plans = server.connect().call("plans")
    assert json.loads(get(server, "/plans")[1]) == plans
    rank, plain, double, held = plans["pipelines"]
    assert [p["unfused_twin"] for p in plans["pipelines"]] == ["plain", None, None, None]
    assert [(p["written_nodes"], p["planned_nodes"]) for p in (rank, plain)] == [(4, 3), (4, 4)]
    nodes = rank["stages"][0]["nodes"]
    assert [(n["fused"], n["from"], n["light"]) for n in nodes] == [
        ([], [], False),
        (["odds", "best"], [0], False),
        ([], [1], True),
    ]
    assert [n["from"] for stage in held["stages"] for n in stage["nodes"]] == [[], [0]]
    assert double["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": ["rows"], "optional": False, "sample_rate": 0}
    ]


def test_the_history_adds_up_to_what_was_sent(server):
    client = server.connect()
    for _ in range(40):
        client.infer({"x": np.ones(3, np.float32)}, "double")
    client.send_infer({"z": [1]}, "double")
    client.send_infer({"x": [1]}, "held", timeout_ms=1)
    assert {client.receive().error["code"] for _ in range(2)} == {"invalid_input", "deadline"}
    sent_s = client.call("stats")["process"]["uptime_s"]
    stats = stats_when(client, lambda stats: stats["history"]["time_s"], sent_s)
    assert stats["errors"]["double"] == {"invalid_input": 1}
    assert stats["errors"]["held"] == {"deadline": 1}
    history = client.call("stats", 0)["history"]
    double, held = (history["pipelines"][name] for name in ("double", "held"))
    # Every second's rates have one divisor, so their ratios hold however long a second took.
    assert np.multiply(double["requests_per_s"], 3) == pytest.approx(double["rows_per_s"], abs=0.01)
    assert sum(double["requests_per_s"]) > 0
    assert {n for n in double["batch_rows"] if n is not None} == {3}
    assert (list(double["errors_per_s"]), list(held["errors_per_s"])) == (
        ["invalid_input"],
        ["deadline"],
    )
    assert history["threads"][-1]["name"] == "loop"
    assert {len(t["use"]) for t in history["threads"]} == {len(history["time_s"])}
    later = json.loads(get(server, f"/stats?since={history['time_s'][-1]}")[1])["history"]
    assert all(time_s > history["time_s"][-1] for time_s in later["time_s"])
    assert "history" not in client.call("stats")


@pytest.mark.parametrize("since", ["", "soon", "1s", "nan"])
def test_a_wrong_since_is_refused(server, since):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        get(server, f"/stats?since={since}")
    with refusal.value as reply:
        assert "'since' must be an uptime" in json.load(reply)["error"]


def test_times_nest_and_a_reload_resets_those_of_nodes(server):
    """Nodes lie within batches, and batches within requests, even where parts overlap."""
    client = server.connect()
    client.infer({"x": np.ones((2000, 64), np.float32)}, "plain")
    stats = client.call("stats")
    [stage], latency = stats["stages"]["plain"], stats["latency_us"]["plain"]
    assert stage["node_rows"] == 2000 and stage["batch_rows"]["count"] > 1
    assert len(stage["node_us"]) == 4 and all(stage["node_us"][:3])
    assert sum(stage["node_us"]) <= stage["total_busy_us"]
    assert 0 < latency["computing_sum"] <= latency["sum"]
    reload(server)
    assert client.call("stats")["stages"]["plain"][0]["node_us"] == [0] * 4


def test_timing_can_be_switched_off(server):
    with Server(server.process.args[2], "--no-node-times") as untimed:
        client = untimed.connect()
        client.infer({"x": np.ones((100, 64), np.float32)})
        assert client.call("stats")["stages"]["rank"][0]["node_us"] == [0] * 3


def test_the_page_is_whole_and_confined(server):
    headers, page = get(server, "/")
    assert "default-src 'self'" in headers["Content-Security-Policy"]
    for file in (ROOT / "io" / "dashboard" / "page").iterdir():
        assert get(server, f"/dashboard/{file.name}")[1] == file.read_bytes()
    [library] = re.findall(r'src="(dashboard/chart[^"]+)"', page.decode())
    assert b"Chart" in get(server, f"/{library}")[1]
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(server, "/dashboard/bert.yaml")
