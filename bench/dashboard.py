"""What being watched costs: a server's CPU time per request with its nodes timed and /stats polled
as the dashboard does, against the same with --no-node-times and no polling.

Both servers take their load at once, so that the system gives them turns of milliseconds on the
same core: in longer turns, the machine's noise is larger than the difference. Each round has new
servers. The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import http.client
import json
import os
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import overhead
import report
import runs
import serving
from runs import BUILD, progress
from serving import Client, Server

SENTENCES = BUILD.parent / "demos" / "sentences.txt"
POLL_S = 1
LOAD_S = 3

Load = Callable[[Server, Client], object]


def cost_us(load: Load, server: Server, client: Client) -> float:
    def totals() -> tuple[float, int]:
        stats = client.call("stats")
        [counts] = stats["pipelines"].values()
        return stats["process"]["cpu_s"], counts["answered"]

    cpu_before, answered_before = totals()
    load(server, client)
    cpu_s, answered = totals()
    return (cpu_s - cpu_before) * 1e6 / (answered - answered_before)


def watch(server: Server, until: Future[float]) -> None:
    since = 0
    with closing(http.client.HTTPConnection(re.findall(r"http://(\S+)", server.log)[0])) as page:
        while not until.done():
            page.request("GET", f"/stats?since={since}")
            since = max(json.load(page.getresponse())["history"]["time_s"], default=since)
            wait([until], POLL_S)


def one_round(commands: list[list[str]], load: Load, swapped: bool) -> tuple[float, float]:
    """The costs of the first command's server, which is watched, and of the second's."""
    order = [1, 0] if swapped else [0, 1]
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        served = {}
        for i in order:
            binary, *arguments = commands[i]
            served[i] = stack.enter_context(
                serving.serve(Path(binary), *arguments, http="127.0.0.1:0")
            )
        costs = {i: pool.submit(cost_us, load, *served[i]) for i in order}
        watch(served[0][0], costs[0])
        return costs[0].result(), costs[1].result()


def compare(commands: list[list[str]], load: Load, rounds: int) -> list[str]:
    costs = [one_round(commands, load, number % 2 == 1) for number in range(rounds)]
    added = [100 * (watched / plain - 1) for watched, plain in costs]
    margin = 2 * statistics.stdev(added) / rounds**0.5
    medians = map(statistics.median, zip(*costs, strict=True))
    shown = [f"{us:,.{0 if us > 100 else 2}f}" for us in medians]
    return [*shown, f"{statistics.mean(added):+.1f}% ± {margin:.1f}"]


def cases(binary: Path, folder: Path, model: str) -> Iterator[tuple[str, str, Load]]:
    def flood(open_count: int, server: Server, _: Client) -> None:
        timing = [f"--seconds={LOAD_S}", "--warmup=0", f"--concurrency={open_count}"]
        runs.bench(binary, f"--connect=127.0.0.1:{server.port}", *timing)

    texts = 4 * serving.read_texts(SENTENCES)
    yield (
        f"{model}, 64 open",
        serving.fetch(binary, model),
        lambda _, client: client.embed(texts, 64),
    )
    for open_count in 64, 1:
        yield (
            f"One node, {open_count} open",
            str(overhead.chain(folder, 1)),
            partial(flood, open_count),
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run dashboard", description=__doc__)
    parser.add_argument("--rounds", type=runs.count, default=12, help="of each case")
    parser.add_argument("--model", default=serving.DEFAULT_MODEL, help="(%(default)s)")
    parser.add_argument("--sluice", type=Path, default=BUILD / "sluice", help="another binary")
    parser.add_argument("--against", type=Path, help="a binary to run as the unwatched server")
    options = parser.parse_args()
    binary = runs.program(options.sluice)
    plain = (
        [str(runs.program(options.against))]
        if options.against
        else [str(binary), "--no-node-times"]
    )
    # Tuning might give the two servers different kernels.
    flags = ["--no-tune", f"--cores={min(os.sched_getaffinity(0))}"]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, target, load in cases(binary, Path(folder), options.model):
            progress(name)
            commands = [[*start, target, *flags] for start in ([str(binary)], plain)]
            rows.append([name, *compare(commands, load, max(options.rounds, 2))])
    print(f"{report.hardware()}; {report.versions(binary, [])}\n")
    print(report.table(["Case", "Watched, µs", "Unwatched, µs", "Added"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
