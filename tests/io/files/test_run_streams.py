"""`sluice run` on pipelines with streams, changing rows and sound."""

import json
import select
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sounds import chunk, noise, wav

from harness import BINARY, PATIENCE_S, ROOT, sluice

sys.path.insert(0, str(ROOT / "tests" / "streams"))
from streaming import integer, windows_of, write

SAMPLES = {"dtype": "float32", "shape": ["rows"], "pcm": True, "sample_rate": 16000}
TOTAL = {"total": {"dtype": "int64", "shape": ["rows"], "next": "sum"}}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(target, given, *flags, stdin=b"", status=0):
    if isinstance(given, np.ndarray):
        np.save("in.npy", given)
        given = "in.npy"
    done = sluice("run", target, "--input", given, *flags, stdin=stdin)
    assert done.returncode == status, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def windows(**attributes):
    nodes = {"w": {"op": "window", "input": "x", **attributes}}
    return write(Path(), nodes=nodes, outputs={"w": "w", "at": "w.offset"})


@pytest.mark.parametrize("rows", [0, 3, 7, 100_003])
@pytest.mark.parametrize("on_end", ["discard", "pad"])
def test_a_file_is_one_stream_in_every_format(rows, on_end):
    shape = {"size": 7, "hop": 5, "pad_left": 2, "on_end": on_end}
    target, x = windows(**shape), np.arange(1, rows + 1)
    want, offsets = windows_of(x, **shape)
    found, _ = run(target, x)
    assert found == [{"w": w, "at": at} for w, at in zip(want.tolist(), offsets, strict=True)]
    run(target, x, "--output", "out")
    np.testing.assert_array_equal(np.load("out/w.npy"), want, strict=True)
    np.testing.assert_array_equal(np.load("out/at.npy"), offsets, strict=True)
    run(target, x, "--output", "out.csv")
    header, *lines = Path("out.csv").read_text().splitlines()
    assert header == ",".join(f'"w[{i}]"' for i in range(7)) + ',"at"'
    assert lines == [",".join(map(str, line)) for line in np.column_stack([want, offsets])]


def running_total(**sections):
    """Of a table's entries, so that an id past its end fails."""
    nodes = {
        "entry": {"op": "gather", "inputs": ["table", "x"], "group": "g"},
        "sum": {"op": "add", "inputs": ["total", "entry"]},
    }
    constants = {"table": integer([0, 1, 2])}
    return write(
        Path(), constants=constants, state=TOTAL, nodes=nodes, outputs={"y": "sum"}, **sections
    )


def test_bad_rows_leave_the_state_as_it_was():
    x = np.arange(30_000.0) % 3
    x[[0, 20_001, *range(25_000, 25_040)]], x[[7, 29_999]] = 9, 0.5
    bad = ~np.isin(x, [0, 1, 2])
    found, log = run(running_total(), x, status=1)
    assert "in.npy, row 20001: " in log and "fresh state" not in log
    assert ["error" in row for row in found] == bad.tolist()
    assert [row["y"] for row in found if "y" in row] == np.cumsum(x[~bad]).tolist()


def test_windows_leave_out_a_row_that_cannot_be_read():
    found, _ = run(windows(size=2), np.array([1, 2, 3, 0.5, 4, 5]), status=1)
    assert [row.get("w", "error") for row in found] == [[1, 2], "error", [3, 4]]
    run(windows(size=2), "in.npy", "--output", "out", status=1)
    assert np.load("out/w.npy").tolist() == [[1, 2], [3, 4]]
    assert json.loads(Path("out/errors.jsonl").read_text())["row"] == 3


def test_a_bad_row_inside_a_window_does_not_fail_the_rest_of_the_file():
    nodes = {
        "w": {"op": "window", "input": "x", "size": 2, "on_end": "pad"},
        "y": {"op": "gather", "inputs": ["table", "w"]},
    }
    target = write(Path(), constants={"table": integer([0, 1, 2])}, nodes=nodes, outputs={"y": "y"})
    found, log = run(target, np.array([1, 1, 9] + [2] * 16 + [1, 2, 9]), status=1)
    assert [row.get("y") for row in found] == [[1, 1], *[None] * 16, [1, 2], None]
    assert log.count("goes on with a fresh state") == 1


@pytest.mark.parametrize("when_full", ["reject", "drop_oldest"])
def test_a_shedding_queue_keeps_a_files_state(when_full):
    groups = {"g": {"batch": {"max_rows": 16}, "queue": {"capacity": 1, "when_full": when_full}}}
    x = np.arange(5000) % 3
    found, _ = run(running_total(groups=groups), x)
    assert [row["y"] for row in found] == np.cumsum(x).tolist()


def test_a_quiet_pipe_keeps_its_state():
    nodes = {"w": {"op": "window", "input": "x", "size": 2, "hop": 1}}
    target = write(
        Path(),
        inputs={"x": {"dtype": "string", "shape": ["rows"]}},
        nodes=nodes,
        outputs={"w": "w"},
    )
    command = [BINARY, "run", target, "--input", "-", "--stream-timeout", "1ms"]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(b"a\nb\n")
        assert json.loads(process.stdout.readline()) == {"w": ["a", "b"]}
        time.sleep(0.05)
        assert json.loads(process.communicate(b"c\n", PATIENCE_S)[0]) == {"w": ["b", "c"]}


def test_outputs_with_different_rows():
    nodes = {
        "large": {"op": "greater", "inputs": ["x", "limit"]},
        "kept": {"op": "filter", "inputs": ["x", "large"]},
    }
    outputs = {"all": "x", "kept": "kept", "limit": "limit"}
    target = write(Path(), constants={"limit": integer(4990)}, nodes=nodes, outputs=outputs)
    x = np.arange(5000)
    found, _ = run(target, x)
    assert [row for row in found if "all" in row] == [{"all": i, "limit": 4990} for i in x]
    assert [row for row in found if "all" not in row] == [
        {"kept": i, "limit": 4990} for i in x[4991:]
    ]
    run(target, x, "--output", "out")
    assert [np.load(f"out/{name}.npy").tolist() for name in outputs] == [
        x.tolist(),
        x[4991:].tolist(),
        4990,
    ]
    _, log = run(target, x, "--output", "out.csv", status=2)
    assert "outputs 'all' and 'kept' have different rows" in log and not Path("out.csv").exists()


def test_an_output_with_two_entries_for_each_row_is_complete():
    inputs = {"x": {"dtype": "int64", "shape": ["rows", 2]}}
    nodes = {"flat": {"op": "reshape", "input": "x", "shape": [-1]}}
    target = write(Path(), inputs=inputs, nodes=nodes, outputs={"x": "x", "flat": "flat"})
    found, _ = run(target, np.arange(6).reshape(3, 2))
    assert [row["flat"] for row in found if "flat" in row] == list(range(6))


def test_windows_of_tied_rows_end_with_the_file():
    nodes = {
        "w": {"op": "window", "input": "x", "size": 2, "on_end": "pad"},
        "sums": {"op": "cum_sum", "input": "w", "axis": 0},
    }
    found, _ = run(write(Path(), nodes=nodes, outputs={"y": "sums"}), np.arange(1, 6))
    assert [row["y"] for row in found] == [[1, 2], [4, 6], [9, 6]]


def test_precisions_are_compared_on_one_stream():
    np.save("in.npy", np.arange(9000) % 3)
    done = sluice("check", running_total(), "--precision", "bf16", "--input", "in.npy")
    assert done.stdout == "y: 0 of 9000 rows changed\n", done.stderr


def echo(**declared):
    return write(Path(), inputs={"x": {**SAMPLES, **declared}}, outputs={"x": "x"})


def heard(target, data, pipe=False):
    Path("in.WAV").write_bytes(data)
    run(target, "-" if pipe else "in.WAV", "--output", "out", stdin=data if pipe else b"")
    return np.load("out/x.npy")


X = noise(40_001)
NOTES = chunk(b"LIST", b"INFO" + chunk(b"ISFT", b"an editor\0"))
AS_SAVED = {
    "plain": wav(X),
    "24 bits": wav(X, bits=24),
    "floats": wav((X / 32768).astype(np.float32)),
    "notes": wav(X, before=chunk(b"JUNK", bytes(9000)) + NOTES, after=NOTES),
    "recorded": wav(X, claimed=0xFFFFFFFF),
    "interrupted": wav(X[:0]) + X.tobytes(),
    "cover picture": wav(X, before=chunk(b"id3 ", b"x" * 300_000)),
    "tag in front": b"ID3\3\0\0\0\0\1\2" + bytes(130) + wav(X),
    "cut short": wav(X, claimed=100_000),
}


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("form", AS_SAVED)
def test_sound_as_programs_save_it(form, pipe):
    np.testing.assert_array_equal(heard(echo(), AS_SAVED[form], pipe), X / 32768)


def test_notes_after_an_empty_recording_are_no_samples():
    assert heard(echo(), wav(X[:0], after=NOTES)).size == 0


def test_a_pipe_whose_header_claims_nothing():
    np.testing.assert_array_equal(heard(echo(), wav(X, claimed=0), pipe=True), X / 32768)


def test_sound_from_a_pipe_is_answered_as_it_comes():
    command = [BINARY, "run", echo(), "--input", "-"]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(wav(X[:4], claimed=0x7FFFFFFF))
        assert select.select([process.stdout], [], [], PATIENCE_S)[0]
        assert json.loads(process.stdout.readline()) == {"x": pytest.approx(X[0] / 32768)}
        process.communicate(timeout=PATIENCE_S)


def test_channels():
    x = noise(3000, 2)
    np.testing.assert_array_equal(heard(echo(), wav(x)), x.mean(1) / 32768)
    np.testing.assert_array_equal(
        heard(echo(shape=["rows", 1]), wav(x)), x.mean(1, keepdims=True) / 32768
    )
    np.testing.assert_array_equal(heard(echo(shape=["rows", "channels"]), wav(x)), x / 32768)
    np.testing.assert_array_equal(
        heard(echo(dtype="int16", pcm=False, shape=["rows", 2]), wav(x)), x, strict=True
    )
    _, log = run(echo(shape=["rows", 6]), "in.WAV", status=2)
    assert "holds float32 [3000, 2], but input 'x' is float32 [any, 6]" in log


@pytest.mark.parametrize(
    ("declared", "data", "message"),
    [
        ({}, wav(X, 44100), "in.wav is sampled at 44100 Hz, but input 'x' needs 16000 Hz"),
        ({}, b"no sound at all", "in.wav: cannot read it as sound: "),
        ({}, b"", "in.wav: cannot read it as sound: "),
        ({"dtype": "int64", "pcm": False}, wav(X), "sound goes into floats or int16"),
    ],
    ids=["rate", "text", "empty", "type"],
)
def test_wrong_sound(declared, data, message):
    Path("in.wav").write_bytes(data)
    assert message in run(echo(**declared), "in.wav", status=2)[1]


def test_an_inlined_files_rate_is_the_pipelines():
    nodes = {"inner": {"op": "pipeline", "path": str(echo()), "input": "x"}}

    def outer(**declared):
        inputs = {"x": {"dtype": "float32", "shape": ["rows"], **declared}}
        return write(Path(), "outer", inputs=inputs, nodes=nodes, outputs={"x": "inner.x"})

    Path("in.wav").write_bytes(wav(X, 8000))
    assert "8000 Hz, but input 'x' needs 16000 Hz" in run(outer(), "in.wav", status=2)[1]
    assert (
        "needs 16000 Hz, but is given 'x' at 8000 Hz"
        in sluice("check", outer(sample_rate=8000)).stderr
    )


def test_an_int16_array_is_scaled_for_a_pcm_input():
    run(echo(), X, "--output", "out")
    np.testing.assert_array_equal(np.load("out/x.npy"), X / 32768)
    assert "takes samples as floats or int16" in run(echo(), X.astype(np.int32), status=2)[1]
