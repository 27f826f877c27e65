"""/metrics through Prometheus' own parser, and /stats."""

import json
import math
import os
import re
import time
import urllib.error
import urllib.request
from itertools import pairwise

import pytest
from broker import Broker
from prometheus_client.parser import text_string_to_metric_families
from stats_pipelines import CONFIGS, reload, target, wait_for_old_plans

from cluster import DOUBLE, Worker, config
from harness import ROOT, RpcError, Server

ODD_STAGE = 'a "b" \\n\\ {c},le="1"} 7 # é'
ODD_NAME = 'x"\\y\n{z} é'
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(server, path):
    with DIRECT.open(server.url + path) as reply:
        return reply.headers["Content-Type"], reply.read().decode()


def families(server):
    kind, text = get(server, "/metrics")
    assert kind.startswith("text/plain; version=0.0.4") and text.endswith("\n")
    return list(text_string_to_metric_families(text))


def key(name, **labels):
    return (name, *sorted(labels.items()))


def samples(server, types=("counter", "gauge", "histogram")):
    found = [s for family in families(server) if family.type in types for s in family.samples]
    values = {key(sample.name, **sample.labels): sample.value for sample in found}
    assert len(values) == len(found), "a series stands twice"
    return values


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    odd = folder / f"{ODD_NAME}.yaml"
    stage = json.dumps(ODD_STAGE)
    config = CONFIGS["double"].replace("factor: 2", f"factor: 2, group: {stage}")
    odd.write_text(f"version: 1{config}groups: {{{stage}: {{}}}}\n")
    double = target(folder, "double")
    not_utf8 = os.fsdecode(b"a\xffb=") + str(double)
    with Server(double, target(folder, "held"), odd, not_utf8, "--http", "127.0.0.1:0") as running:
        yield running


def test_conventions(server):
    found = families(server)
    assert len({family.name for family in found}) == len(found)
    for family in found:
        assert re.fullmatch(r"(sluice|process)(_[a-z]+)+", family.name)
        assert family.documentation and family.type in ("counter", "gauge", "histogram")
        if family.type != "histogram":
            continue
        series = {}
        for name, labels, value, *_ in family.samples:
            bound = labels.pop("le", name.rpartition("_")[2])
            series.setdefault(key("", **labels), {})[bound] = value
        for points in series.values():
            count, total = points.pop("count"), points.pop("sum")
            bounds, counts = list(map(float, points)), list(points.values())
            assert bounds == sorted(set(bounds)) and bounds[-1] == math.inf
            assert counts == sorted(counts) and counts[-1] == count and total >= 0


def test_the_manual_lists_every_metric_and_no_other(server, tmp_path):
    with (
        Broker(tmp_path) as broker,
        Worker(broker.url, config(tmp_path, DOUBLE), "--http", "127.0.0.1:0") as worker,
    ):
        pages = get(server, "/metrics")[1] + get(worker, "/metrics")[1]
    manual = (ROOT / "docs" / "monitoring.md").read_text().partition("## Metrics")[2]
    rows = [line.split("|")[1] for line in manual.splitlines() if line.startswith("| `")]
    listed = re.findall(r"`((?:sluice|process)_\w+)", "".join(rows))
    assert sorted(listed) == sorted(set(re.findall(r"# TYPE (\w+)", pages)))


def test_names_stay_text(server):
    values, stats = samples(server), json.loads(get(server, "/stats")[1])
    assert key("sluice_stage_batches_total", pipeline=ODD_NAME, stage=ODD_STAGE) in values
    assert key("sluice_requests_in_flight", pipeline="a?b") in values
    assert list(stats["pipelines"]) == ["double", "held", ODD_NAME, "a?b"]
    assert stats["stages"][ODD_NAME][0]["name"] == ODD_STAGE


def test_the_samples_follow_the_traffic(server):
    before, client = samples(server), server.connect()
    for rows in (1, 3, 3):
        client.infer({"x": [1] * rows}, "double")
    with pytest.raises(RpcError):
        client.infer({}, "double")
    client.call("subscribe", "held")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(server, "/no-such-page")
    after = samples(server)
    grown = {name: value - before.get(name, 0) for name, value in after.items()}
    double, main = {"pipeline": "double"}, {"pipeline": "double", "stage": "main"}
    for name, labels, more in [
        ("requests_accepted_total", double, 4),
        ("requests_answered_total", double, 3),
        ("requests_failed_total", double, 1),
        ("rows_total", double, 7),
        ("request_duration_seconds_count", double, 3),
        ("stage_batches_total", main, 3),
        ("stage_batch_rows_sum", main, 7),
        ("stage_batch_rows_bucket", {**main, "le": "2"}, 1),
        ("stage_batch_rows_bucket", {**main, "le": "4"}, 3),
        ("subscribers", {"pipeline": "held"}, 1),
        ("socket_connections_accepted_total", {}, 1),
        ("http_replies_total", {"code": "404"}, 1),
        ("http_connections_accepted_total", {}, 2),
    ]:
        assert grown[key(f"sluice_{name}", **labels)] == more, name
    assert after[key("sluice_stage_ring_capacity_parts", pipeline="held", stage="second")] == 20
    client.close()

    stats = json.loads(get(server, "/stats")[1])
    latency, [stage] = stats["latency_us"]["double"], stats["stages"]["double"]
    seconds = after[key("sluice_request_duration_seconds_sum", **double)]
    assert seconds == pytest.approx(latency["sum"] / 1e6)
    for bound_us, count in latency["buckets"]:
        bound = f"{bound_us / 1e6:g}"
        assert after[key("sluice_request_duration_seconds_bucket", **double, le=bound)] == count
    busy_s = after[key("sluice_stage_busy_seconds_total", **main)]
    assert 0 < busy_s <= (stage["total_busy_us"] + 1) / 1e6
    started_s = after[key("process_start_time_seconds")]
    assert started_s == before[key("process_start_time_seconds")]
    assert started_s + stats["process"]["uptime_s"] == pytest.approx(time.time(), abs=3600)
    assert after[key("sluice_build_info", version=stats["process"]["version"])] == 1


def form(value):
    if isinstance(value, dict):
        return {name: form(inner) for name, inner in value.items()}
    return list(map(form, value)) if isinstance(value, list) else type(value)


def test_both_transports_give_the_same_stats(server):
    client = server.connect()
    get(server, "/stats")  # so that the status has its key
    kind, text = get(server, "/stats")
    ours, theirs = json.loads(text), client.call("stats")
    assert kind.startswith("application/json")
    assert ours["pipelines"] == theirs["pipelines"] and ours["http"]["replies"]["200"] > 0
    for stats in (ours, theirs):
        for stages in stats["stages"].values():
            for stage in stages:
                del stage["cores"], stage["numa_nodes"]  # they follow the load
    assert form(ours) == form(theirs)


def test_no_counter_goes_backwards_over_a_reload(server):
    client, seen = server.connect(), []
    for step in (reload, wait_for_old_plans, reload, wait_for_old_plans):
        client.infer({"x": [1, 2]}, "double")
        seen.append(samples(server, ("counter", "histogram")))
        step(server)
        seen.append(samples(server, ("counter", "histogram")))
    for before, after in pairwise(seen):
        assert [name for name, value in before.items() if after[name] < value] == []
    rows = key("sluice_stage_batch_rows_sum", pipeline="double", stage="main")
    assert seen[-1][rows] == seen[0][rows] + 6
