"""What being watched costs: a server's CPU time per request with its nodes timed and /stats polled
as the dashboard does, against the same with --no-node-times and no polling.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import http.client
import json
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import overhead
import report
import runs
import serving
from runs import BUILD, progress

SENTENCES = BUILD.parent / "demos" / "sentences.txt"
TURN_S = 1  # the page polls once a second


class Contestant:
    def __init__(self, stack: ExitStack, binary: Path, target: str, *flags: str) -> None:
        # Tuning might give the servers different kernels.
        served = serving.serve(binary, target, "--no-tune", *flags, http="127.0.0.1:0")
        self.server, self.client = stack.enter_context(served)
        self.costs_us: list[float] = []

    def poll(self, page: http.client.HTTPConnection) -> None:
        time.sleep(TURN_S / 2)
        page.request("GET", f"/stats?since={self.uptime_s - TURN_S / 2}")
        json.load(page.getresponse())["history"]

    def totals(self) -> tuple[float, int]:
        stats = self.client.call("stats")
        [counts] = stats["pipelines"].values()
        self.uptime_s = stats["process"]["uptime_s"]
        return stats["process"]["cpu_s"], counts["answered"]

    def turn(self, binary: Path, load: list[str], watched: bool) -> None:
        page = http.client.HTTPConnection(re.findall(r"http://(\S+)", self.server.log)[0])
        timing = [f"--seconds={TURN_S}", "--warmup=0"]
        cpu_before, answered_before = self.totals()
        with closing(page), ThreadPoolExecutor(1) as pool:
            polled = pool.submit(self.poll, page) if watched else None
            runs.bench(binary, f"--connect=127.0.0.1:{self.server.port}", *load, *timing)
            if polled:
                polled.result()
        cpu_s, answered = self.totals()
        self.costs_us.append((cpu_s - cpu_before) * 1e6 / (answered - answered_before))


def compare(
    binary: Path, other: Path | None, target: str, load: list[str], rounds: int
) -> list[str]:
    with ExitStack() as stack:
        watched = Contestant(stack, binary, target)
        plain = (
            Contestant(stack, other, target)
            if other
            else Contestant(stack, binary, target, "--no-node-times")
        )
        for number in range(rounds + 1):
            for contestant in (watched, plain)[:: 1 if number % 2 else -1]:
                contestant.turn(binary, load, contestant is watched)
    ours, theirs = watched.costs_us[1:], plain.costs_us[1:]  # the first round warms up
    added = [100 * (a / b - 1) for a, b in zip(ours, theirs, strict=True)]
    margin = 2 * statistics.stdev(added) / len(added) ** 0.5
    medians = (statistics.median(costs) for costs in (ours, theirs))
    shown = [f"{us:,.{0 if us > 100 else 2}f}" for us in medians]
    return [*shown, f"{statistics.mean(added):+.1f}% ± {margin:.1f}"]


def cases(binary: Path, folder: Path, model: str) -> Iterator[tuple[str, str, list[str]]]:
    one_node = str(overhead.chain(folder, 1))
    yield model, serving.fetch(binary, model), [f"--input={SENTENCES}", "--concurrency=64"]
    yield "One node, 64 open", one_node, ["--concurrency=64"]
    yield "One node, one open", one_node, ["--concurrency=1"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run dashboard", description=__doc__)
    parser.add_argument("--rounds", type=runs.count, default=30, help="turns per server")
    parser.add_argument("--model", default=serving.DEFAULT_MODEL, help="(%(default)s)")
    parser.add_argument("--sluice", type=Path, default=BUILD / "sluice", help="another binary")
    parser.add_argument("--against", type=Path, help="a binary to run as the unwatched server")
    options = parser.parse_args()
    binary = runs.program(options.sluice)
    other = options.against and runs.program(options.against)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, target, load in cases(binary, Path(folder), options.model):
            progress(name)
            rows.append([name, *compare(binary, other, target, load, max(options.rounds, 2))])
    print(f"{report.hardware()}; {report.versions(binary, [])}\n")
    print(report.table(["Case", "Watched, µs", "Unwatched, µs", "Added"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
