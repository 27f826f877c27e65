"""Latencies, batch sizes, time per stage and ring fill, as the socket's `stats` gives them."""

import os
import time

import numpy as np
import pytest
from stats_pipelines import HELD_ROWS, reload, stats_when, target, wait_for_old_plans

from harness import RpcError, Server, sluice


def hold(client, watcher, count):
    """Sends requests that wait before the second stage of 'held'."""
    for _ in range(count):
        client.send_infer({"x": [1]}, "held")
    return stats_when(watcher, lambda stats: stats["stages"]["held"][-1]["waiting"] == count)


def release(client, held):
    for _ in range(HELD_ROWS - held):
        client.send_infer({"x": [1]}, "held")
    assert all(client.receive().error is None for _ in range(HELD_ROWS))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stats")
    with Server(target(folder, "double"), target(folder, "held")) as running:
        yield running


def test_batches_by_size_and_latencies_of_successes(server):
    client = server.connect()
    empty = client.call("stats")["latency_us"]["double"]
    assert (empty["count"], empty["p50"], empty["max"]) == (0, 0, 0)
    sizes = [1, 1, 2, 3, 4, 5, 16, 17]
    for rows in sizes:
        client.infer({"x": np.ones(rows, np.float32)}, "double")
    with pytest.raises(RpcError):
        client.infer({"z": [1]}, "double")
    stats = client.call("stats")
    batches = stats["stages"]["double"][0]["batch_rows"]
    assert (batches["count"], batches["sum"]) == (len(sizes), sum(sizes))
    assert batches["buckets"] == [[2**k, sum(n <= 2**k for n in sizes)] for k in range(13)]
    latency = stats["latency_us"]["double"]
    assert latency["count"] == stats["pipelines"]["double"]["answered"] == len(sizes)
    assert 0 < latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"] < latency["sum"]
    for bound, count in latency["buckets"]:
        assert count == len(sizes) or latency["max"] > 0.99 * bound
        assert count < len(sizes) / 2 or latency["p50"] <= bound


def test_busy_time_grows_wherever_the_stage_runs(server):
    """One this quick soon moves to the loop, where `busy_us` does not see it."""
    client, before = server.connect(), 0
    for _ in range(5):
        for _ in range(100):
            client.infer({"x": [1]}, "double")
        [stage] = client.call("stats")["stages"]["double"]
        assert stage["total_busy_us"] > before
        before = stage["total_busy_us"]


def test_ring_fill_and_the_wait_in_the_latency(server):
    client, watcher = server.connect(), server.connect()
    first = hold(client, watcher, 3)
    stages = first["stages"]["held"]
    assert [(s["name"], s["waiting"]) for s in stages] == [("first", 0), ("second", 3)]
    assert stages[1]["capacity"] == 20
    time.sleep(0.02)
    waited_s = watcher.call("stats")["process"]["uptime_s"] - first["process"]["uptime_s"]
    release(client, 3)
    stats = watcher.call("stats")
    second = stats["stages"]["held"][1]
    assert second["waiting"] == 0
    assert (second["batch_rows"]["count"], second["batch_rows"]["sum"]) == (1, HELD_ROWS)
    # Both figures are from the server's clock, and one span lies inside the other.
    assert 0 < waited_s * 1e6 <= stats["latency_us"]["held"]["max"]


def test_the_process(server):
    process = server.connect().call("stats")["process"]
    assert sluice("--version").stdout == f"sluice {process['version']}\n"
    with open(f"/proc/{server.process.pid}/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGESIZE")
    assert process["resident_bytes"] == pytest.approx(resident, rel=0.5)
    assert process["cpu_s"] > 0


def totals(stats):
    stages = {s["name"]: s for s in stats["stages"]["held"]}
    return (
        stats["latency_us"]["held"]["count"],
        {name: stage["batch_rows"]["sum"] for name, stage in stages.items()},
        stages["second"]["total_busy_us"],
    )


def test_a_stage_continues_its_namesake_over_reloads(tmp_path):
    path = target(tmp_path, "held")
    with Server(path) as server:
        client, late, watcher = server.connect(), server.connect(), server.connect()
        release(client, 0)
        hold(late, watcher, 3)
        before = totals(watcher.call("stats"))
        assert before[:2] == (HELD_ROWS, {"first": HELD_ROWS + 3, "second": HELD_ROWS})

        reload(server)  # the held requests keep the old plan alive
        during = totals(watcher.call("stats"))
        assert during[:2] == before[:2] and during[2] >= before[2]
        release(client, 0)
        late.reset()
        wait_for_old_plans(server)

        path.write_text(path.read_text().replace("group: first", "group: second"))
        reload(server)  # the stage has another place
        wait_for_old_plans(server)
        after = totals(watcher.call("stats"))
        assert after[:2] == (2 * HELD_ROWS, {"second": 2 * HELD_ROWS}) and after[2] >= during[2]
