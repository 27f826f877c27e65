"""The command line, `check`, `explain`, `ops`, and where a server puts its threads."""

import os
from pathlib import Path

import pytest

from harness import Server, sluice
from plans import explain

CORES = sorted(os.sched_getaffinity(0))


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_text(
        """
version: 1
name: 'say "hi"'
inputs: {x: {dtype: float32, shape: [rows, 2]}}
constants: {c: {value: [1, 2], dtype: float32}}
nodes:
  a: {op: neg, input: x, group: g}
  b: {op: softmax, input: a, axis: 0}
outputs: {b: b, same: x, c: c}
groups: {g: {cores: "${CORE:-%d}"}}
""".replace("%d", str(CORES[-1]))
    )
    return path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("serv", "did you mean 'serve'"),
        ("check", "usage: sluice check TARGET"),
        ("check P --no-fues", "did you mean 'no-fuse'"),
        ("check P --cores", "--cores needs a value"),
        ("check P --cores=x", "not a list of cores"),
        ("check P --cores 1023", "core 1023 is not among the usable cores"),
        ("check P --no-fuse=1", "takes no value"),
        ("check P --memory 5", "size with a unit"),
        ("check P --device gpu", "there is no device 'gpu'"),
        ("check P --precision f8", "--precision"),
        ("explain P --json --dot", "choose one"),
        ("serve P P --listen 127.0.0.1:0", "write NAME=TARGET"),
        ("ops sofmax", "did you mean 'softmax'"),
    ],
)
def test_wrong_usage_is_named_and_exits_2(config, words, message):
    done = sluice(*[config if word == "P" else word for word in words.split()])
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_help_lists_commands_flags_and_operators():
    assert "explain" in sluice("--help").stdout
    assert "--drain-timeout" in sluice("serve", "--help").stdout
    assert "axis (-1)" in sluice("ops", "softmax").stdout
    assert "\nlayer_norm: " in sluice("ops").stdout


def test_check_knows_which_cores_exist(config):
    assert sluice("check", config).stdout == f"{config}: ok\n"
    done = sluice("check", config, env={"CORE": 1023})
    assert done.returncode == 2
    assert f"{config}:10:" in done.stderr and "core 1023" in done.stderr


def test_explain_shows_stages_places_and_what_ties_rows(config):
    report = explain(config)
    first, second = report["stages"]
    shared = CORES[:-1] if report["pinned"] and len(CORES) > 1 else CORES
    assert (first["name"], first["device"], first["cores"]) == ("g", "cpu", CORES[-1:])
    assert second["cores"] and set(second["cores"]) <= set(shared)
    assert second["nodes"][0]["op"] == "softmax"
    assert "node 'b' ties its rows together" in sluice("explain", config).stdout
    dot = sluice("explain", config, "--dot").stdout
    assert dot.startswith('digraph "say \\"hi\\"" {') and '"a.y" -> "b.y";' in dot


def test_workers_are_pinned_one_to_a_core(config):
    report = explain(config)
    if not report["pinned"]:
        pytest.skip("NOT TESTED: a CPU quota below the cores switches pinning off")
    with Server(config) as server:
        got = server.connect().infer({"x": [[1, 2]]})
        assert {k: v.tolist() for k, v in got.items()} == {
            "b": [[1, 1]],
            "same": [[1, 2]],
            "c": [1, 2],
        }
        tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
        workers = [t for t in tasks if (t / "comm").read_text() == "sluice-worker\n"]
        masks = {tuple(os.sched_getaffinity(int(task.name))) for task in workers}
    assert masks == {(core,) for core in CORES}
