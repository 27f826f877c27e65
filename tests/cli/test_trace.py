"""--trace on the CPU. tests/devices/test_device_trace.py has the streams."""

import json
import signal

import numpy as np
import pytest

from harness import Server, sluice
from traces import read_trace

NAME = 'a "quoted"\\ <name>'


@pytest.fixture
def pipeline(tmp_path):
    (tmp_path / "p.yaml").write_text(f"""
version: 1
name: p
inputs: {{x: {{dtype: float32, shape: [rows]}}}}
nodes:
  a: {{op: relu, input: x, group: first}}
  y: {{op: neg, input: a, group: {json.dumps(NAME)}}}
outputs: {{y: y}}
groups:
  first: {{batch: {{max_rows: 8}}}}
  {json.dumps(NAME)}: {{}}
""")
    np.save(tmp_path / "x.npy", np.ones(1000, "f"))
    return tmp_path / "p.yaml"


def run(pipeline, *flags):
    return sluice("run", pipeline, "--input", pipeline.with_name("x.npy"), *flags)


def test_every_row_is_seen_once_in_each_stage(pipeline, tmp_path):
    assert run(pipeline, "--trace", tmp_path / "t.json").returncode == 0
    events, forgotten = read_trace(tmp_path / "t.json")
    assert forgotten == 0
    assert {event.process for event in events} == {"cpu"}
    for stage in ("first", NAME):
        assert sum(e.rows for e in events if (e.stage, e.category) == (stage, "run")) == 1000


def test_it_keeps_the_latest_events_and_replaces_an_earlier_trace(pipeline, tmp_path):
    for limit in (20, 10):
        done = run(pipeline, "--trace", tmp_path / "t.json", "--trace-limit", limit)
        events, forgotten = read_trace(tmp_path / "t.json")
        assert len(events) == limit and forgotten > 100
        assert f"leaves out the first {forgotten} events" in done.stderr
        assert NAME in {event.stage for event in events}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["p.yaml", "t.json", "x.npy"]


def test_a_server_writes_it_at_the_end_through_a_reload(pipeline, tmp_path):
    with Server(pipeline, "--trace", tmp_path / "t.json") as server:
        client = server.connect()
        client.infer({"x": np.ones(3, "f")})
        pipeline.write_text(pipeline.read_text().replace("first", "second"))
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reloaded")
        client.infer({"x": np.ones(5, "f")})
    events, _ = read_trace(tmp_path / "t.json")
    ran = {(event.stage, event.rows) for event in events}
    assert ran == {("first", 3), (NAME, 3), ("second", 5), (NAME, 5)}


@pytest.mark.parametrize("name", ["p.yaml", "x.npy"])
def test_it_overwrites_nothing_else(pipeline, tmp_path, name):
    before = (tmp_path / name).read_bytes()
    done = run(pipeline, "--trace", tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "") and "is not a trace" in done.stderr
    assert (tmp_path / name).read_bytes() == before


def test_an_output_of_the_same_name_is_kept(pipeline, tmp_path):
    done = run(pipeline, "--trace", tmp_path / "y.jsonl", "--output", tmp_path / "y.jsonl")
    assert done.returncode == 1 and "is not a trace" in done.stderr
    assert len((tmp_path / "y.jsonl").read_text().splitlines()) == 1000


def test_a_failed_load_keeps_the_earlier_trace(pipeline, tmp_path):
    run(pipeline, "--trace", tmp_path / "t.json")
    assert run(tmp_path / "absent.yaml", "--trace", tmp_path / "t.json").returncode == 2
    assert read_trace(tmp_path / "t.json")[0]


@pytest.mark.parametrize(
    "flags, status, message",
    [
        (("--trace", "absent/t.json"), 2, "--trace: cannot write absent/t.json: No such file"),
        (("--trace", "."), 2, "Is a directory"),
        (("--trace", ""), 2, "--trace needs a file's name"),
        (("--trace", "t.json", "--trace-limit", 10**7 + 1), 2, "at most 10000000"),
        (("--trace", "/dev/full"), 1, "--trace: cannot write /dev/full: No space left"),
    ],
)
def test_what_cannot_be_written_is_said(pipeline, tmp_path, monkeypatch, flags, status, message):
    monkeypatch.chdir(tmp_path)
    done = run(pipeline, *flags)
    assert done.returncode == status and message in done.stderr
    assert bool(done.stdout) == (status == 1)


def test_a_client_has_nothing_to_trace(tmp_path):
    done = sluice("bench", "--connect", tmp_path / "socket", "--trace", tmp_path / "t.json")
    assert done.returncode == 2 and "--trace needs a TARGET" in done.stderr
