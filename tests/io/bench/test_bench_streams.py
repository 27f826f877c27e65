"""`sluice bench --streams`, in process and against a server."""

import json
import socket
import wave
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pytest

from harness import Server, from_wire, sluice

BRIEFLY = ("--seconds", "0.3", "--warmup", "0")


def pipeline(folder: Path, declared: str = "shape: [rows], sample_rate: 8000") -> Path:
    """It has state, and gives back what it gets."""
    path = folder / "p.yaml"
    path.write_text(
        f"""
        inputs: {{x: {{dtype: float32, {declared}}}}}
        nodes: {{each: {{op: window, input: x, size: 1}}}}
        outputs: {{y: each}}
        """
    )
    return path


def bench(*args: object, status: int = 0) -> Any:
    done = sluice("bench", *args, *BRIEFLY, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def refusal(*args: object) -> str:
    done = sluice("bench", *args, *BRIEFLY)
    assert done.returncode == 2 and not done.stdout
    return done.stderr


def test_real_time_is_never_exceeded(tmp_path: Path) -> None:
    with Server(pipeline(tmp_path)) as server:
        report = bench("--connect", server.address, "--streams", 7, "--realtime")
        served = server.connect().call("stats")["pipelines"]["p"]
    assert (report["streams"], report["chunk_rows"], report["errors"]) == (7, 160, 0)
    assert 0 < report["requests"] <= served["answered"] == served["accepted"]
    assert served["rows"] == 160 * served["answered"]
    assert served["rows"] <= 7 * 8000 * report["seconds"] + 160
    assert report["times_realtime"] == pytest.approx(report["rows_per_s"] / 8000)
    lag = report["lag_us"]
    assert lag == report["latency_us"] and 0 < lag["p50"] <= lag["p99"] <= lag["max"]


def test_the_text_report(tmp_path: Path) -> None:
    done = sluice("bench", pipeline(tmp_path), "--streams", 3, "--realtime", *BRIEFLY)
    lines = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert list(lines) == ["streams", "requests", "throughput", "lag", "errors"]
    assert lines["streams"] == "3, in chunks of 160 rows (20 ms)"
    assert "p99" in lines["lag"] and "times real time" in lines["throughput"]


def test_each_stream_holds_state_in_process(tmp_path: Path) -> None:
    load = (pipeline(tmp_path), "--streams", 5)
    report = bench(*load, "--max-streams", 5)
    assert report["errors"] == 0 and "lag_us" not in report and report["concurrency"] >= 5
    assert set(bench(*load, "--max-streams", 4, status=1)["errors_by_code"]) == {"overloaded"}


def test_each_stream_goes_round_the_file_from_its_own_place(tmp_path: Path) -> None:
    np.save(tmp_path / "x.npy", np.arange(14, dtype="f"))
    with Server(pipeline(tmp_path), "--listen", f"unix:{tmp_path}/s") as server:
        watcher = server.connect()
        watcher.call("subscribe", "")
        load = ("--streams", 2, "--chunk", 3, "--rate", 200, "--input", tmp_path / "x.npy")
        bench("--connect", server.address, *load)
        watcher.socket.shutdown(socket.SHUT_WR)
        notices = list(msgpack.Unpacker(watcher.socket.makefile("rb", buffering=0)))
    got = defaultdict(list)
    for _, _, (notice,) in notices:
        got[notice["stream"]] += from_wire(notice["outputs"]["y"]).ravel().tolist()
    assert sorted(got) == ["0", "1"]
    for key, first in ("0", 0), ("1", 6):
        assert got[key] == [(first + row) % 12 for row in range(len(got[key]))]


@pytest.mark.parametrize(
    ("declared", "flags", "rows"),
    [
        ("shape: [rows], sample_rate: 8000", ("--chunk", "100ms"), 800),
        ("shape: [rows], sample_rate: 8000", ("--chunk", 7, "--sample-rate", 8000), 7),
        ("shape: [rows, 3]", (), 1),
        ("shape: [rows, 3]", ("--sample-rate", 1000, "--realtime"), 20),
        ("shape: [rows, 3]", ("--sample-rate", 12.5, "--realtime"), 1),
    ],
)
def test_the_size_of_a_chunk(tmp_path: Path, declared: str, flags: Any, rows: int) -> None:
    report = bench(pipeline(tmp_path, declared), "--streams", 2, *flags)
    assert report["chunk_rows"] == rows
    assert report["rows_per_s"] == pytest.approx(rows * report["requests_per_s"], rel=1e-3)


def test_a_sound_file_states_the_rate(tmp_path: Path) -> None:
    with wave.open(str(tmp_path / "x.wav"), "wb") as sound:
        sound.setparams((1, 2, 22050, 0, "NONE", ""))
        sound.writeframes(bytes(4000))
    target = pipeline(tmp_path, "shape: [rows]")
    report = bench(target, "--streams", 2, "--realtime", "--input", tmp_path / "x.wav")
    assert report["chunk_rows"] == 441


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--realtime",), "need --streams N"),
        (("--chunk", "20ms"), "need --streams N"),
        (("--sample-rate", 8000), "need --streams N"),
        (("--streams", 0), "not a whole number from 1 up"),
        (("--streams", 1 << 21), "--streams is at most"),
        (("--streams", 1, "--realtime", "--rate", 5), "--realtime sets the pace"),
        (("--streams", 1, "--realtime", "--concurrency", 5), "--realtime sets the pace"),
        *(
            (("--streams", 1, f"--chunk={chunk}"), "neither a time such as 20ms nor a number")
            for chunk in ("", "0", "0ms", "-5", "1.5", "big")
        ),
        (("--streams", 1, "--chunk", "1us"), "--chunk comes to 0 rows"),
        (("--streams", 1, "--chunk", 10**30), "expected 1 to"),
        (("--streams", 1, "--sample-rate", 44100), "the input has 8000 rows a second"),
    ],
)
def test_wrong_usage(tmp_path: Path, flags: Any, message: str) -> None:
    assert message in refusal(pipeline(tmp_path), *flags)


def test_inputs_that_cannot_be_streamed(tmp_path: Path) -> None:
    target = pipeline(tmp_path, "shape: [rows]")
    assert "add --sample-rate" in refusal(target, "--streams", 1, "--realtime")
    assert "give --chunk in rows" in refusal(target, "--streams", 1, "--chunk", "20ms")
    np.save(tmp_path / "x.npy", np.zeros(4, "f"))
    short = refusal(target, "--streams", 1, "--chunk", 5, "--input", tmp_path / "x.npy")
    assert "x.npy has 4 rows, fewer than one --chunk of 5" in short
    target.write_text(
        "{inputs: {x: {dtype: float32, shape: [4]}}, nodes: {y: {op: relu, input: x}},"
        " outputs: {y: y}}"
    )
    assert "needs an input with rows" in refusal(target, "--streams", 1)
