"""A served encoder that is offered many times its capacity, in an open loop with deadlines.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import random
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import report
import runs
import serving
from runs import BUILD, progress

PEAK_SECONDS, PEAK_TURNS = 3, 3  # before the overload, and as many after it
MOMENTS = (0.1, 0.5, 0.9)  # of the overload, at which memory is shown


def measure(
    options: argparse.Namespace, server: serving.Server, texts: Path
) -> list[tuple[str, str]]:
    load = partial(
        runs.bench, options.sluice, f"--connect=127.0.0.1:{server.port}", f"--input={texts}"
    )

    def closed_loop() -> list[float]:
        progress("peak")
        return [load(f"--seconds={PEAK_SECONDS}")["requests_per_s"] for _ in range(PEAK_TURNS)]

    peaks = closed_loop()
    rate = round(options.times * median(peaks))
    progress(f"{rate} requests a second for {options.seconds:g} s")
    flags = f"--rate={rate}", f"--timeout={options.timeout}", f"--seconds={options.seconds}"
    memory: list[float] = []
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(load, *flags, "--warmup=0")
        while not wait([running], options.seconds / 100).done:
            memory.append(runs.memory_bytes(server.process.pid, "VmRSS") / 1e6)
    result = running.result()
    peaks += closed_loop()

    on_time, latency = result["on_time_per_s"], result["latency_us"]
    shed = [f"`{code}` {n:,}" for code, n in sorted(result["errors_by_code"].items())]
    shown = [f"{memory[int(moment * len(memory))]:.0f}" for moment in MOMENTS]
    return [
        ("Peak in a closed loop, before and after, answers/s", report.spread(peaks)),
        (f"Offered for {options.seconds:g} s, requests/s", f"{rate:,}"),
        (f"Answers within {options.timeout} of their due time, per second", f"{on_time:,.0f}"),
        ("Their share of the peak", f"{on_time / median(peaks):.0%}"),
        ("Latency, p50 and p99", f"{latency['p50'] / 1e3:.0f} and {latency['p99'] / 1e3:.0f} ms"),
        ("Other replies", ", ".join(shed) or "none"),
        (
            f"Resident memory after {', '.join(f'{moment:.0%}' for moment in MOMENTS)} of the time",
            f"{', '.join(shown)} MB; at most {max(memory):.0f}",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run overload", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, help="a text per line, or a .csv with a text column")
    add("--model", default=serving.DEFAULT_MODEL, help="a model folder or hub name (MiniLM)")
    add("--times", type=runs.count, default=10, help="the offered load, in peaks (10)")
    add("--seconds", type=serving.seconds, default=60, help="how long it is offered (60)")
    add("--timeout", default="500ms", help="each request's deadline (500ms)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    options = parser.parse_args()
    options.sluice = runs.program(options.sluice)
    texts = serving.read_texts(options.texts)
    random.Random(0).shuffle(texts)
    model = serving.fetch(options.sluice, options.model)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(serving.Server(options.sluice, model)) as server,
    ):
        lines = Path(folder, "texts.txt")
        lines.write_text("\n".join(texts), encoding="utf-8")
        server.wait_until_ready()
        rows = measure(options, server, lines)
    print(f"{report.hardware()}; {report.versions(options.sluice, [])}\n")
    print(report.table(["", "Measured"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
