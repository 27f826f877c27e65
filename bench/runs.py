"""What every benchmark's run has: option types, progress, and calls of the binary."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from serving import Failure

BUILD = Path(__file__).resolve().parent.parent / "build"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def memory_bytes(pid: int, field: str) -> int:
    """VmRSS is what a process has resident now, and VmHWM the most that it has had."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def count(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, not {word}")
    return int(word)


def cores(word: str) -> set[int]:
    allowed = os.sched_getaffinity(0)
    chosen: set[int] = set()
    for part in word.split(","):
        first, dash, last = part.partition("-")
        span = range(int(first), int(last if dash else first) + 1)
        if not span or not all(core in allowed for core in span):
            raise argparse.ArgumentTypeError(f"expected cores among {sorted(allowed)}, not {part}")
        chosen.update(span)
    return chosen


def program(path: Path) -> Path:
    binary = path.resolve()
    if not binary.is_file() or not os.access(binary, os.X_OK):
        raise Failure(f"--sluice: {binary} is not a program", 2)
    return binary


def sluice(binary: Path, command: str, *arguments: str) -> str:
    done = subprocess.run([binary, command, *arguments], capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(f"sluice {command} failed:\n{done.stderr.strip()}")
    return done.stdout


def bench(binary: Path, *arguments: str) -> Any:
    return json.loads(sluice(binary, "bench", "--json", *arguments))
