"""Long runs: their memory, and the bar that shows how far they have come."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from file_runs import echo, file, start

from harness import BINARY, PATIENCE_S, ROOT


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.once
def test_ten_times_the_rows_take_the_same_memory():
    """The benchmark makes the files, checks the counts of rows, and measures."""
    command = [sys.executable, ROOT / "bench/files.py", "--sluice", BINARY, "--rounds", "1"]
    flags = ["--megabytes", "2", "--cores", str(min(os.sched_getaffinity(0)))]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    done = subprocess.run(
        command + flags, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stderr
    peaks = re.findall(r"^\| (.*?) \|.* \| ([\d.]+) \| ([\d.]+) \|$", done.stdout, re.M)
    assert len(peaks) == 8, done.stdout
    # Keeping the larger file would take 18 MB more. How full the queues get accounts for some.
    assert [name for name, small, large in peaks if float(large) > float(small) + 6] == [], peaks


def on_a_terminal(*args):
    ours, theirs = os.openpty()
    with start(*args, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        try:
            while part := os.read(ours, 4096):
                shown += part
        except OSError:  # how Linux says that the other side has closed
            pass
        process.wait(PATIENCE_S)
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_a_bar_below_the_log_and_then_the_summary():
    given = [echo("string", "rows"), "--input", file("in.txt", b"a\n" * 5000 + b"\xff\n")]
    shown = on_a_terminal(*given, "--output", "out.csv")
    assert re.search(r"\r\[#{24}\] 100%  5001 rows, 1 bad, \d+/s, 0:00 left", shown)
    left = [line.rpartition("\r\x1b[K")[2] for line in shown.split("\r\n")]
    starts = ["sluice: error: in.txt, line 5001", "sluice: 5001 rows in", "sluice: error: 1 of", ""]
    assert all(line.startswith(s) for line, s in zip(left, starts, strict=True)), left
    assert "\x1b" not in on_a_terminal(*given, "--output", "out.csv", "--log-format", "json")
    assert len(Path("out.csv").read_text().splitlines()) == 5002
