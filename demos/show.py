"""What every demo does: it starts a server, says where to look, and plays a cycle of loads."""

import argparse
import io
import itertools
import json
import math
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import serving
from serving import Failure

from demos.figures import Span

ROOT = Path(__file__).resolve().parent.parent
CONFIGS = ROOT / "configs"
CORES = len(os.sched_getaffinity(0))
USUAL_PORT = 7401
UNATTENDED_S = 10
STEP_S = 4
SHED = {"deadline", "overloaded", "dropped", "stream_reset"}

Flags = Sequence[object]  # of one `sluice bench`


class Step(NamedTuple):
    label: str
    load: Flags | Callable[[float], None]  # a function sends until that `time.monotonic`


class Tick(NamedTuple):
    time: str  # since the first step
    step: Step
    span: Span  # since the tick before


def binary() -> Path:
    return Path(os.environ["SLUICE_BINARY"])


def say(text: str) -> None:
    print(textwrap.fill(text, 79, break_on_hyphens=False, break_long_words=False))


def _duration(word: str) -> float:
    return math.inf if word == "inf" else serving.seconds(word)


def _port(word: str) -> int:
    if not (word.isdecimal() and int(word) < 1 << 16):
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not '{word}'")
    return int(word)


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    """With the options of every demo."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="replace")
    made = argparse.ArgumentParser(
        prog=f"demos/run {name}",
        description=description,
        epilog="docs/demos.md describes this demo and the others.",
    )
    made.add_argument(
        "--seconds",
        type=_duration,
        default=math.inf if sys.stdout.isatty() else UNATTENDED_S,
        metavar="S",
        help=f"of load, or inf (until Ctrl-C on a terminal, else {UNATTENDED_S})",
    )
    made.add_argument(
        "--port",
        type=_port,
        metavar="N",
        help=f"the dashboard's; 0 is any free one ({USUAL_PORT} if that is free, else any)",
    )
    return made


def free_or_any(port: int) -> int:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sluice-demo-") as folder:
        yield Path(folder)


class Show:
    """A running server, and the `sluice bench` processes that load it."""

    def __init__(self, server: serving.Server, client: serving.Client, seconds: float) -> None:
        self.server, self.client, self._seconds = server, client, seconds
        self._loads: list[subprocess.Popen[str]] = []
        self._first = self._last = client.call("stats")

    @property
    def whole(self) -> Span:
        """From the first step to the last tick. It does not need the server any more."""
        return Span(self._first, self._last)

    @property
    def url(self) -> str:
        return str(re.findall(r"serving HTTP on (\S+)", self.server.log)[0])

    def announce(self, advice: str) -> None:
        url = self.url
        print(f"\nDashboard: {url}/")
        program = min(str(binary()), os.path.join(".", os.path.relpath(binary())), key=len)
        print(f"Or in a terminal: {shlex.quote(program)} top --connect {url}")
        say(advice)
        if self._seconds == math.inf:
            print("Ctrl-C stops it.")

    def _start(self, flags: Flags, seconds: float) -> subprocess.Popen[str]:
        address = f"127.0.0.1:{self.server.port}"
        fixed = ["--connect", address, "--seconds", seconds, "--warmup", 0, "--json"]
        self._loads.append(
            subprocess.Popen(
                [binary(), "bench", "--log-level", "error", *map(str, [*fixed, *flags])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
            )
        )
        return self._loads[-1]

    def _finish(self, load: subprocess.Popen[str]) -> str:
        report, log = load.communicate()
        self._loads.remove(load)
        # Its status alone is no failure: a step can be too short for any answer.
        if not report or set(json.loads(report)["errors_by_code"]) - SHED:
            raise Failure(f"the load ended with status {load.returncode}: {log.strip()}")
        return report

    def measure(self, flags: Flags) -> dict[str, Any]:
        """The report of a short load."""
        for seconds in (min(1, self._seconds / 4), 1, 10):
            report: dict[str, Any] = json.loads(self._finish(self._start(flags, seconds)))
            if report["requests"] > 0:
                return report
        raise Failure(f"the server answered no request in {seconds} s")

    def _read(self) -> Span:
        span = Span(self._last, self.client.call("stats"))
        self._last = span.after
        for load in [load for load in self._loads if load.poll() is not None]:
            self._finish(load)
        return span

    def play(self, steps: Sequence[Step]) -> Iterator[Tick]:
        """Goes round the steps, and yields about every second. A run that is shorter than their
        cycle takes them faster, so that it still shows all."""
        step_s = min(STEP_S, self._seconds / len(steps))
        ticks = math.ceil(step_s)
        self._first = self._last = self.client.call("stats")
        start = time.monotonic()
        end = start + self._seconds
        for index, step in enumerate(itertools.cycle(steps)):
            if not callable(step.load):
                self._start(step.load, step_s)
            for tick in range(1, ticks + 1):
                due = min(start + (index + tick / ticks) * step_s, end)
                if callable(step.load):
                    step.load(due)
                time.sleep(max(due - time.monotonic(), 0))
                if (late_s := time.monotonic() - due) > STEP_S:
                    start += late_s  # after Ctrl-Z, or all missed steps would start at once
                span = self._read()
                yield Tick(f"{self.whole.seconds:.{0 if step_s >= STEP_S else 1}f} s", step, span)
                if due >= end - 1e-6:
                    return

    def close(self) -> None:
        for load in self._loads:
            load.kill()
            load.communicate()


@contextmanager
def start(options: argparse.Namespace, *targets: object) -> Iterator[Show]:
    """Every process that it starts ends with the block, however that is left."""
    port = free_or_any(USUAL_PORT) if options.port is None else options.port
    os.environ.pop("SLUICE_TOKEN", None)
    with ExitStack() as stack:
        served = serving.serve(binary(), *map(str, targets), http=f"127.0.0.1:{port}")
        show = Show(*stack.enter_context(served), options.seconds)
        stack.callback(show.close)
        yield show
