"""Durable jobs behind NATS, while a second worker joins, is killed, and comes back."""

import argparse
import itertools
import os
import time
from contextlib import ExitStack, closing
from pathlib import Path

import serving
from broker import Broker, Producer
from serving import Failure

from demos import search, show
from demos.figures import Table

TARGET = show.CONFIGS / "jobs.yaml"
CORES = sorted(os.sched_getaffinity(0))
BACKLOG = 1000  # of jobs, which keeps the workers busy
TOP_UP_S = 0.1
LAST_JOBS_S = 30


class Cluster:
    def __init__(self, broker: Broker, stack: ExitStack) -> None:
        self._broker, self._stack, self._producer = broker, stack, Producer(broker)
        self._texts = itertools.cycle(serving.read_texts(show.ROOT / "demos" / "sentences.txt"))
        self._second: serving.Server | None = None
        self.sent = self.kills = 0

    def flags(self, core: int) -> list[str]:
        return [str(TARGET), "--nats", self._broker.url, "--cores", str(core)]

    def results(self) -> int:
        return self._producer.count("VECTORS")

    def _feed(self, until: float) -> None:
        while (left := until - time.monotonic()) > 0:
            wanted = BACKLOG - (self.sent - self.results())
            self._producer.submit("texts", ({"text": next(self._texts)} for _ in range(wanted)))
            self.sent += max(wanted, 0)
            time.sleep(min(left, TOP_UP_S))

    def with_one(self, until: float) -> None:
        if self._second:
            self._second.process.kill()
            self._second, self.kills = None, self.kills + 1
        self._feed(until)

    def with_two(self, until: float) -> None:
        if not self._second:
            started = serving.Server(show.binary(), *self.flags(CORES[-1]))
            self._second = self._stack.enter_context(closing(started))
        self._feed(until)

    def finish(self) -> None:
        print("\nWaiting for the last jobs, among them those that a killed worker held")
        deadline = time.monotonic() + LAST_JOBS_S
        while self.results() < self.sent and time.monotonic() < deadline:
            time.sleep(TOP_UP_S)
        print(f"{self.sent:,} jobs, {self.results():,} results; {self.kills} worker(s) killed")
        if self.results() != self.sent:
            raise Failure("the results do not match the jobs")


def play(running: show.Show, cluster: Cluster) -> None:
    steps = [
        show.Step("1", cluster.with_one),
        show.Step("2", cluster.with_two),
        show.Step("2", cluster.with_two),
        show.Step("1, after kill -9", cluster.with_one),
    ]
    table = Table({"time": 7, "workers": 16, "results/s": 9, "by the first": 12, "taken over": 10})
    before = 0
    for now, step, span in running.play(steps):
        results, again = cluster.results(), span.after["nats"]["jobs_redelivered"]
        table.add(now, step.label, (results - before) / span.seconds, span.rate("embed"), again)
        before = results
    cluster.finish()


def run(options: argparse.Namespace, folder: Path) -> None:
    model = search.fetch(options.model)
    if not model:
        raise Failure("there is no model to show; name a folder with --model")
    os.environ["MODEL"] = model
    with Broker(folder) as broker, ExitStack() as stack:
        cluster = Cluster(broker, stack)
        with show.start(options, *cluster.flags(CORES[0])) as running:
            running.server.wait_for("takes jobs")
            print(f"NATS is at {broker.url}. Each worker has one core.")
            running.announce(
                "That is the first worker's. The jobs that a killed worker held come back after "
                "five seconds, and each has one result in the end."
            )
            play(running, cluster)


def main() -> None:
    parser = show.parser("cluster", __doc__)
    parser.add_argument(
        "--model",
        default=serving.DEFAULT_MODEL,
        metavar="MODEL",
        help="an embedding model's folder or hf:ORG/NAME (%(default)s)",
    )
    options = parser.parse_args()
    with show.scratch() as folder:
        run(options, folder)
