"""Load that rises past capacity and falls again. It needs no download."""

from pathlib import Path

import numpy as np

from demos import show
from demos.figures import Span, Table

NAME = "overload"
USERS = 32  # in a request, which makes it one batch and one place in a ring
SHARES = 0.3, 0.7, 1.4, 4, 1.4, 0.5  # of the measured capacity
# The deadline is the time that this many requests take. Their half, at which the server begins to
# refuse, overfills the rings; all of them fit in a connection's open requests.
DEADLINE_REQUESTS = 256
CODES = "deadline", "overloaded"
BAR = 6


def rings(span: Span) -> str:
    fills = (round(BAR * min(s["waiting"] / s["capacity"], 1)) for s in span.stages(NAME))
    return " ".join(("#" * fill).ljust(BAR, ".") for fill in fills)


def load(running: show.Show, users: Path) -> None:
    capacity = running.measure(["--input", users, "--concurrency", 32])["requests_per_s"]
    deadline_ms = max(round(1e3 * DEADLINE_REQUESTS / capacity), 1)
    print(f"Measured capacity: {capacity:,.0f} requests/s. Each gets {deadline_ms:,} ms.")
    running.announce(
        "Past 100% the rings before the slow stage fill, and requests wait. Once some miss their "
        "deadline, the server refuses at once what it could not finish. Answers keep their pace."
    )
    flags = ["--input", users, "--timeout", f"{deadline_ms}ms"]
    steps = [show.Step(f"{s:.0%}", [*flags, "--rate", s * capacity]) for s in SHARES]
    names = " ".join(stage["name"].ljust(BAR) for stage in running.whole.stages(NAME))
    columns = {"answered/s": 10, "expired/s": 9, "refused/s": 9, "latency": 8, names: -len(names)}
    table = Table({"time": 6, "load": 4, **columns}, keep=12)
    verdict = ""
    try:
        for time, step, span in running.play(steps):
            shed = (span.errors(NAME, code) / span.seconds for code in CODES)
            table.add(time, step.label, span.rate(NAME), *shed, span.latency(NAME), rings(span))
            if (bottleneck := span.after["recent"][NAME]["bottleneck"])["kind"] == "stage":
                verdict = bottleneck["sentence"]
    finally:
        whole = running.whole
        expired, refused = (whole.errors(NAME, code) for code in CODES)
        print(
            f"\nIn {whole.seconds:.1f} s: {whole.count(NAME):,} answered, {expired:,} expired, "
            f"{refused:,} refused"
        )
        if verdict:
            show.say(f"Past capacity, the server said: {verdict}")


def main() -> None:
    options = show.parser("overload", __doc__).parse_args()
    with show.scratch() as folder, show.start(options, show.CONFIGS / f"{NAME}.yaml") as running:
        np.save(folder / "users.npy", np.arange(USERS, dtype=np.int64))
        load(running, folder / "users.npy")
