"""Where stages run, as `explain` and `stats` show it and as the workers' threads bear out."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

from harness import PATIENCE_S, Server, sluice

CORES = sorted(os.sched_getaffinity(0))
WIDTH = 128
X = {"x": np.ones((64, WIDTH), np.float32)}


def chain(folder, name, lengths, **groups):
    """A stage for each entry of `lengths`, with so many products."""
    np.save(folder / "w.npy", np.eye(WIDTH, dtype=np.float32))
    nodes, last = {}, "x"
    for group, length in lengths.items():
        for i in range(length):
            nodes[f"{group}{i}"] = {"op": "matmul", "inputs": [last, "w"], "group": group}
            last = f"{group}{i}"
    pipeline = {
        "inputs": {"x": {"dtype": "float32", "shape": ["rows", WIDTH]}},
        "constants": {"w": {"file": "w.npy"}},
        "nodes": nodes,
        "outputs": {"y": last},
        "groups": {group: groups.get(group, {}) for group in lengths},
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(pipeline))
    return path


def explain(path, env=None):
    report = json.loads(sluice("explain", path, "--json", "--no-tune", env=env).stdout)
    if not report["pinned"] or report["workers"] < 2:
        pytest.skip("NOT TESTED: placement needs two cores, and no CPU quota below the cores")
    return report


def load_until(client, pipelines, condition, inputs=X):
    """Keeps these pipelines busy until all pipelines' stages meet the condition."""
    give_up = time.monotonic() + PATIENCE_S / 4
    while not condition(stages := client.call("stats")["stages"]):
        assert time.monotonic() < give_up, stages
        for name in pipelines * 4:
            client.send_infer(inputs, name)
        for _ in pipelines * 4:
            assert np.array_equal(client.receive().arrays()["y"], X["x"])
    return stages


def worker_times(server):
    """The clock ticks that each core's worker has run for."""
    times = {}
    for task in Path(f"/proc/{server.process.pid}/task").iterdir():
        if (task / "comm").read_text() == "sluice-worker\n":
            core = min(os.sched_getaffinity(int(task.name)))
            user, system = (task / "stat").read_text().split()[13:15]
            times[core] = times.get(core, 0) + int(user) + int(system)
    return times


def test_explain_places_stages_on_two_sockets(tmp_path):
    path = chain(tmp_path, "p", {"a": 1, "b": 3, "c": 1}, c={"cores": "128-255"})
    env = {"HWLOC_SYNTHETIC": "pack:2 [numa] core:64 pu:2"}
    report = explain(path, env)
    assert (report["workers"], report["numa_nodes"]) == (256, 2)
    assert [(s["placed"], s["cores"], s["numa_nodes"]) for s in report["stages"]] == [
        ("by_load", [*range(32)], [0]),
        ("by_load", [*range(32, 128)], [0]),
        ("named", [*range(128, 256)], [1]),
    ]
    text = sluice("explain", path, "--no-tune", env=env).stdout
    shares = [stage["share"] for stage in report["stages"]]
    assert shares[:2] == pytest.approx([16, 48], abs=0.1)
    assert f"a share of {shares[1]:.2f} cores; weights on NUMA node 0" in text
    assert "keeps to its group's cores; weights on NUMA node 1" in text


def test_measured_load_corrects_the_guess(tmp_path):
    """The planner cannot know that no row takes the long branch."""
    path = chain(tmp_path, "p", {"used": 8, "unused": 24})
    pipeline = yaml.safe_load(path.read_text())
    pipeline["inputs"]["keep"] = {"dtype": "bool", "shape": ["rows"]}
    pipeline["nodes"]["kept"] = {"op": "filter", "inputs": ["used7", "keep"]}
    pipeline["nodes"]["unused0"]["inputs"][0] = "kept"
    pipeline["outputs"] = {"y": "used7", "z": "unused23"}
    path.write_text(yaml.safe_dump(pipeline))

    def shares(stages):
        return {stage["name"]: stage["share"] for stage in stages}

    guess = shares(explain(path)["stages"])
    assert guess["unused"] > guess["used"]
    with Server(path, "--no-tune") as server:
        inputs = X | {"keep": np.zeros(64, bool)}
        stages = load_until(
            server.connect(),
            ["p"],
            lambda s: shares(s["p"])["used"] > shares(s["p"])["unused"],
            inputs,
        )
        assert stages["p"][0]["load"] > 0 and stages["p"][0]["busy_us"] > 0


def test_an_idle_pipeline_leaves_its_share_and_gets_it_back(tmp_path):
    paths = [chain(tmp_path, name, {"all": 16}) for name in "ab"]
    explain(paths[0])
    with Server(*paths, "--no-tune") as server:
        client = server.connect()
        for busy, idle in ("ab", "ba"):
            stages = load_until(client, [busy], lambda s, idle=idle: s[idle][0]["share"] == 0)
            assert (stages[busy][0]["placed"], stages[busy][0]["cores"]) == ("by_load", CORES)
            assert (stages[idle][0]["placed"], stages[idle][0]["load"]) == ("anywhere", 0)


def test_a_group_keeps_its_core_from_another_pipeline_until_a_reload_moves_it(tmp_path):
    other = chain(tmp_path, "other", {"all": 16})
    explain(other)
    path = chain(tmp_path, "p", {"g": 16}, g={"cores": CORES[0]})
    with Server(path, other, "--no-tune") as server:
        client = server.connect()
        load_until(client, ["other"], lambda _: sorted(worker_times(server)) == CORES)

        def share_of_core(core, pipeline):
            before = worker_times(server)
            load_until(
                client,
                [pipeline],
                lambda _: sum(worker_times(server).values()) >= sum(before.values()) + 12,
            )
            spent = {each: now - before[each] for each, now in worker_times(server).items()}
            return spent[core] / sum(spent.values())

        assert share_of_core(CORES[0], "other") < 0.2
        assert share_of_core(CORES[0], "p") > 0.8
        chain(tmp_path, "p", {"g": 16}, g={"cores": CORES[-1]})
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("the old plans have drained")
        assert client.call("stats")["stages"]["p"][0]["cores"] == CORES[-1:]
        assert share_of_core(CORES[-1], "other") < 0.2
        assert share_of_core(CORES[-1], "p") > 0.8


def test_weights_follow_their_stages_across_reloads_on_two_sockets(tmp_path):
    """On a synthetic topology hwloc only pretends to pin and to bind."""
    env = {"HWLOC_SYNTHETIC": "pack:2 [numa] core:2 pu:2"}
    path = chain(tmp_path, "p", {"a": 2, "b": 2}, a={"cores": "4-7"})
    explain(path, env)
    with Server(path, "--no-tune", env=env) as server:
        client = server.connect()
        load_until(client, ["p"], lambda s: [each["numa_nodes"] for each in s["p"]] == [[1], [0]])
        chain(tmp_path, "p", {"a": 2, "b": 2}, a={"cores": "0-3"})
        server.process.send_signal(signal.SIGHUP)
        load_until(client, ["p"], lambda s: s["p"][0]["numa_nodes"] == [0])
        server.wait_for_log("the old plans have drained")
