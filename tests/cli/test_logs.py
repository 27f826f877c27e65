"""--log-level and --log-format."""

import json
import os
import signal
from datetime import datetime, timedelta

import pytest

from harness import Server, sluice

GOOD = """
version: 1
inputs: {x: {dtype: float32, shape: [rows]}}
nodes: {y: {op: scale, input: x, factor: 2}}
outputs: {y: y}
"""
BAD = GOOD.replace("factor", "factr")


def records(log):
    found = [json.loads(line) for line in log.removesuffix("\n").split("\n")]
    for record in found:
        assert list(record) == ["time", "level", "message"]
        time = datetime.strptime(record["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert time.utcoffset() == timedelta(0)
    return [(record["level"], record["message"]) for record in found]


def config(folder, text):
    path = folder / "p.yaml"
    path.write_text(text)
    return path


def test_a_terminal_obeys_nothing_in_the_log():
    log = sluice("check", "a\x1b[2J\x9b2J\xa9.yaml").stderr
    assert "a\\x1b[2J\\x9b2J\xa9.yaml" in log


def test_every_line_of_a_server_is_json(tmp_path):
    path = config(tmp_path, GOOD)
    with Server(path, "--log-format", "json", "--log-level", "debug") as server:
        server.connect().infer({"x": [1]})
        path.write_text(BAD)
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reload failed")
    logged = records(server.log)
    assert ("info", f"listening on {server.address}") in logged
    assert ("debug", "socket connection 1 opened") in logged
    assert any(level == "error" and text.startswith(f"{path}:4:") for level, text in logged)
    assert logged[-1] == ("info", "'p' accepted 1: 1 answered, 0 failed, 0 dropped")


def test_text_is_the_default_and_has_no_debug_lines(tmp_path):
    with Server(config(tmp_path, GOOD)) as server:
        server.connect().infer({"x": [1]})
    assert f"sluice: listening on {server.address}" in server.log.splitlines()
    assert "connection 1" not in server.log


@pytest.mark.parametrize("command", ["serve", "check", "explain", "bench"])
def test_problems_read_the_same_in_both_formats(tmp_path, command):
    path = config(tmp_path, BAD)
    nowhere = ("--listen", "off", "--http", "off") if command == "serve" else ()
    text = sluice(command, path, *nowhere, "--log-level", "error")
    as_json = sluice(command, path, *nowhere, "--log-format=json")
    assert text.returncode == as_json.returncode == 2 and text.stderr.startswith(f"{path}:4:")
    assert records(as_json.stderr) == [("error", line) for line in text.stderr.splitlines()]


def test_any_bytes_make_valid_json_even_before_the_format_is_read():
    flag = os.fsdecode(b'--a"b\\c\n\x01\xff\xc3\xa9')
    done = sluice("serve", flag, "--team", "0", "--log-format", "json", "--cores")
    assert done.returncode == 2
    assert records(done.stderr) == [("error", 'there is no flag --a"b\\c\n\x01?é')]


def test_a_message_that_is_cut_inside_a_character_stays_json():
    for shift in ("", "x"):
        done = sluice("bench", "p", "--warmup", shift + "é" * 2000, "--log-format", "json")
        [(_, message)] = records(done.stderr)
        assert message.rstrip("?").endswith("é" * 900)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [("--log-level", "debug, info, warning or error"), ("--log-format", "text or json")],
)
def test_a_wrong_choice_lists_the_right_ones(flag, expected):
    done = sluice("check", "p.yaml", flag, "loud")
    assert done.returncode == 2
    assert done.stderr == f"sluice: error: {flag}: expected {expected}, got 'loud'\n"
