"""Three pipelines beside their unfused twins, in one server. It needs no download."""

import argparse
import functools
import shutil
import time
from collections import defaultdict
from pathlib import Path

import serving

from demos import show
from demos.figures import Span, Table

# For each pipeline: the entries of its table, and the rows of its batch.
PIPELINES = {"split-concat": (64, 128), "transpose-mul": (8, 16), "softmax-top-k": (16, 32)}
ROUND_S = 0.25  # a whole number of rounds falls into each second of the dashboard's charts
SHARES = 1, 1, 0.6  # of a round in which there is load
COLUMNS = {"rows/s fused": 12, "unfused": 9, "ratio": 5, "core us/row": 11, "unfused ": 8}


def twins(name: str) -> tuple[str, str]:
    return name, f"{name}-unfused"


def write_targets(folder: Path) -> list[Path]:
    """Each pipeline's file, and a copy that differs in one word."""
    shutil.copy(show.CONFIGS / "noise.yaml", folder)
    targets = []
    for name in PIPELINES:
        fused, unfused = show.CONFIGS / f"{name}.yaml", folder / f"{twins(name)[1]}.yaml"
        unfused.write_text(fused.read_text().replace("fuse: true", "fuse: false"))
        targets += [fused, unfused]
    return targets


class Turns:
    """Gives each pipeline all cores for an equal time. Loaded at once, they would take turns batch
    by batch, and twins would finish the same number of rows whatever those cost."""

    def __init__(self, client: serving.Client) -> None:
        self._client = client
        self._inputs: dict[str, object] = {}
        for name, (entries, batch_rows) in PIPELINES.items():
            ids = [row % entries for row in range(batch_rows * show.CORES)]
            self._inputs |= {twin: {"id": ids} for twin in twins(name)}
        self._owed_s: dict[str, float] = defaultdict(float)
        self._spent_s: dict[str, float] = defaultdict(float)

    def _round(self, turn_s: float) -> None:
        """A turn that ran over makes the pipeline's next one shorter."""
        for name, inputs in self._inputs.items():
            start = time.monotonic()
            self._owed_s[name] += turn_s
            if self._owed_s[name] > 0:
                self._client.repeat(name, inputs, window=3, until=start + self._owed_s[name])
            took_s = time.monotonic() - start
            self._owed_s[name] = max(self._owed_s[name] - took_s, -ROUND_S)
            self._spent_s[name] += took_s

    def send(self, share: float, until: float) -> None:
        start = time.monotonic()
        rounds = max(round((until - start) / ROUND_S), 1)
        round_s = max(until - start, ROUND_S / 10) / rounds
        for index in range(rounds):
            time.sleep(max(start + index * round_s - time.monotonic(), 0))
            self._round(share * round_s / len(self._inputs))

    def take_times(self) -> dict[str, float]:
        """The seconds that each has had since the last call."""
        spent_s, self._spent_s = self._spent_s, defaultdict(float)
        return spent_s


def figures(name: str, span: Span, spent_s: dict[str, float]) -> list[object]:
    rows = {twin: span.count(twin, "rows") for twin in twins(name)}
    if not all(rows.values()):
        return ["-"] * len(COLUMNS)
    fused, unfused = (count / spent_s[twin] for twin, count in rows.items())
    costs = (f"{1e6 * span.stage_seconds(twin, 0) / count:.1f}" for twin, count in rows.items())
    return [fused, unfused, f"{fused / unfused:.2f}", *costs]


def compare(running: show.Show) -> None:
    turns = Turns(running.client)
    steps = [show.Step(f"{s:.0%}", functools.partial(turns.send, s)) for s in SHARES]
    table = Table({"time": 7, "pipeline": -13, **COLUMNS}, keep=len(PIPELINES))
    all_s: dict[str, float] = defaultdict(float)
    try:
        for now, _, span in running.play(steps):
            spent_s = turns.take_times()
            for twin, seconds in spent_s.items():
                all_s[twin] += seconds
            for name in PIPELINES:
                table.add(now, name, *figures(name, span, spent_s))
    finally:
        table = Table({f"Over all {running.whole.seconds:.1f} s": -22, **COLUMNS})
        for name in PIPELINES:
            table.add(name, *figures(name, running.whole, all_s))


def run(options: argparse.Namespace) -> None:
    with show.scratch() as folder, show.start(options, *write_targets(folder)) as running:
        show.say(
            "Serving three pipelines and their unfused twins, which take equal turns on all cores. "
            "The rates below are those within a turn, so the dashboard's are a sixth at most."
        )
        running.announce(
            "Compare a pipeline's rows per second with its twin's, and open its fused node to see "
            "what that replaced."
        )
        compare(running)


def main() -> None:
    run(show.parser("fusion", __doc__).parse_args())
