"""One-core workers behind NATS: two against one, and what a message costs the NATS server.

The NATS server and the load share the workers' two cores. The report goes to standard output as
Markdown, and progress to standard error.
"""

import argparse
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import report
import runs
import serving
from broker import Broker, Producer
from runs import BUILD, progress

WIDTH = 384  # MiniLM's, so that the replies of a pipeline that computes nothing are as large
BACKLOG, LOOK_S = 3000, 0.25


class Turn(NamedTuple):
    per_s: float
    broker_us: float  # of CPU time, for each


def cpu_seconds(pid: int) -> float:
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def write_pipeline(folder: Path, name: str, model: str | None) -> str:
    """Without a model, it looks a vector up."""
    config = {
        "inputs": {"text": {"dtype": "string", "shape": ["rows"]}},
        "nodes": {"y": {"op": "model", "input": "text", "path": model}},
        "outputs": {"embedding": "y"},
        "sources": {"in": {"kind": "jetstream", "subject": name}},
        "sinks": {"out": {"kind": "jetstream", "subject": f"{name}_out"}},
    }
    if not model:
        np.save(folder / "table.npy", np.ones((2, WIDTH), np.float32))
        config["constants"] = {"table": {"file": "table.npy"}}
        config["inputs"] = {"id": {"dtype": "int64", "shape": ["rows"]}}
        config["nodes"] = {"y": {"op": "lookup_table", "inputs": ["table", "id"]}}
    (path := folder / f"{name}.yaml").write_text(json.dumps(config))
    return str(path)


class Bench:
    def __init__(self, options: argparse.Namespace, broker: Broker, stack: ExitStack) -> None:
        self.options, self.broker, self.stack = options, broker, stack
        self.producer = Producer(broker)
        self.workers: dict[str, list[tuple[serving.Server, serving.Client]]] = {}

    def start(self, name: str, model: str | None, cores: Sequence[int]) -> None:
        """All threads of a worker stay on its core."""
        target, own = write_pipeline(self.broker.folder, name, model), os.sched_getaffinity(0)
        for core in cores:
            os.sched_setaffinity(0, {core})
            served = serving.serve(self.options.sluice, target, "--nats", self.broker.url)
            self.workers.setdefault(name, []).append(self.stack.enter_context(served))
            os.sched_setaffinity(0, own)
            self.workers[name][-1][0].wait_for("takes jobs")

    def _measure(self, name: str, load: Callable[[], float]) -> Turn:
        def answered() -> int:
            stats = (client.call("stats") for _, client in self.workers[name])
            return sum(each["pipelines"][name]["answered"] for each in stats)

        count, spent = answered(), cpu_seconds(self.broker.process.pid)
        per_s = load()
        return Turn(
            per_s, 1e6 * (cpu_seconds(self.broker.process.pid) - spent) / (answered() - count)
        )

    def requests(self, name: str, address: str, *flags: str) -> Turn:
        fixed = ["--connect", address, "--pipeline", name, "--seconds", str(self.options.seconds)]
        open_count = str(serving.OPEN_PER_CORE * len(self.workers[name]))
        bench = partial(
            runs.bench, self.options.sluice, *fixed, "--concurrency", open_count, *flags
        )
        return self._measure(name, lambda: bench()["requests_per_s"])

    def jobs(self, name: str, jobs: Sequence[object]) -> Turn:
        """Handing them in counts too. The rate is taken after a second, and before the end."""

        def load() -> float:
            waiting, results = (
                itertools.cycle(jobs),
                partial(self.producer.count, f"{name.upper()}_OUT"),
            )
            sent, start, marks = results(), time.monotonic(), []
            while time.monotonic() < start + 1 + self.options.seconds:
                done = results()
                marks.append((time.monotonic(), done))
                more = max(BACKLOG * (1 if len(jobs) > 1 else 5) - (sent - done), 0)
                self.producer.submit(name, itertools.islice(waiting, more))
                sent += more
                time.sleep(LOOK_S)
            while results() < sent:
                time.sleep(LOOK_S)
            first = next(mark for mark in marks if mark[0] >= start + 1)
            return (marks[-1][1] - first[1]) / (marks[-1][0] - first[0])

        return self._measure(name, load)


def contestants(bench: Bench, cores: Sequence[int]) -> dict[str, Callable[[], Turn]]:
    options, url = bench.options, bench.broker.url
    model, texts = serving.fetch(options.sluice, options.model), serving.read_texts(options.texts)
    bench.start("one", model, cores[:1])
    bench.start("two", model, cores)
    bench.start("idle", None, cores[:1])
    given, jobs = ("--input", str(options.texts)), [{"text": text} for text in texts]
    direct = f"127.0.0.1:{bench.workers['one'][0][0].port}"
    return {
        "One worker, over its socket": partial(bench.requests, "one", direct, *given),
        "One worker, requests": partial(bench.requests, "one", url, *given),
        "Two workers, requests": partial(bench.requests, "two", url, *given),
        "One worker, jobs": partial(bench.jobs, "one", jobs),
        "Two workers, jobs": partial(bench.jobs, "two", jobs),
        "No model, requests": partial(bench.requests, "idle", url),
        "No model, jobs": partial(bench.jobs, "idle", [{"id": [1]}]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run workers", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, help="a text per line, or a .csv with a `text` column")
    add("--model", default=serving.DEFAULT_MODEL, help="an embedding model (%(default)s)")
    add("--seconds", type=serving.seconds, default=5, help="of a turn (5)")
    add("--rounds", type=runs.count, default=3, help="(3)")
    add("--sluice", type=Path, default=BUILD / "sluice", help="the binary")
    options = parser.parse_args()
    options.sluice = runs.program(options.sluice)
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2 or options.seconds < 1:
        raise serving.Failure("it takes two cores, and turns of a second or more", 2)
    os.sched_setaffinity(0, cores)
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker, ExitStack() as stack:
        turns = contestants(Bench(options, broker, stack), cores)
        results: dict[str, list[Turn]] = {label: [] for label in turns}
        for _, (label, turn) in itertools.product(range(options.rounds), turns.items()):
            results[label].append(turn())
            progress(f"{label}: {results[label][-1].per_s:,.0f}/s")
    rows = []
    for label, taken in results.items():
        base = results[label.replace("Two workers", "One worker")]
        ratios = [a.per_s / b.per_s for a, b in zip(taken, base, strict=True)]
        rates, cost = [turn.per_s for turn in taken], median(turn.broker_us for turn in taken)
        gain = "" if base is taken else report.spread(ratios, 2)
        rows.append([label, report.spread(rates), gain, "" if "socket" in label else f"{cost:.0f}"])
    print(f"{report.hardware()}; {report.versions(options.sluice, [])}\n")
    print(
        report.table(["", "A second", "Times one worker", "NATS's CPU for each, µs"], rows), end=""
    )


if __name__ == "__main__":
    serving.run_main(main)
