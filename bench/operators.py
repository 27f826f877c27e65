"""Single operators and fused pairs: Sluice against ONNX Runtime and a plain pass over the bytes.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import operators_peer
import report
import runs
import serving
from operators_cases import CASES, Arrays, Case, Pipeline
from runs import BUILD, progress
from serving import Failure

FUSED, UNFUSED, PEER, PLAIN = "Sluice", "`--no-fuse`", "ONNX Runtime", "Plain pass"
FLAGS = {FUSED: [], UNFUSED: ["--no-fuse"]}
TOLERANCE = 1e-4  # of an output's largest element

# For each count of threads and each contestant, the median latency of every round.
Timings = dict[int, dict[str, list[float]]]


@dataclass(frozen=True)
class Job:
    binary: Path
    target: Path
    inputs: Arrays
    folder: Path
    seconds: float

    def arguments(self, contestant: str) -> list[str]:
        files = [f"--input={name}={self.folder / name}.npy" for name in self.inputs]
        return [str(self.target), *files, *FLAGS[contestant]]


def sluice_answers(job: Job, contestant: str) -> Arrays:
    with tempfile.TemporaryDirectory(dir=job.folder) as folder:
        runs.sluice(job.binary, "run", *job.arguments(contestant), f"--output={folder}")
        return {path.stem: np.load(path) for path in Path(folder).glob("*.npy")}


def check(job: Job, contestant: str, wanted: Arrays) -> None:
    given = sluice_answers(job, contestant)
    for name, want in wanted.items():
        slack = TOLERANCE * np.abs(want).max() if want.dtype.kind == "f" else 0
        if given[name].shape != want.shape or not np.all(np.abs(given[name] - want) <= slack):
            raise Failure(f"{contestant} gives a different '{name}': the figures would be void")


def sluice_us(job: Job, contestant: str) -> float:
    load = ["--concurrency=1", f"--seconds={job.seconds}", f"--warmup={job.seconds / 2}"]
    return float(runs.bench(job.binary, *job.arguments(contestant), *load)["latency_us"]["p50"])


def plain_us(job: Job, outputs: Arrays) -> float:
    sizes = [str(sum(array.nbytes for array in side.values())) for side in (job.inputs, outputs)]
    team = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))), "OMP_PROC_BIND": "true"}
    command = [str(BUILD / "bench" / "plain"), *sizes, str(job.seconds / 2)]
    return float(subprocess.check_output(command, env=os.environ | team))


def contestants(job: Job) -> dict[str, Callable[[], float]]:
    """Each one's turn, once all have given the same answers."""
    turns: dict[str, Callable[[], float]] = {name: partial(sluice_us, job, name) for name in FLAGS}
    if job.target.suffix != ".onnx":
        check(job, FUSED, sluice_answers(job, UNFUSED))
        return turns
    wanted = operators_peer.answers(job.target, job.inputs)
    for name in FLAGS:
        check(job, name, wanted)
    turns[PEER] = partial(operators_peer.latency_us, job.target, job.inputs, wanted, job.seconds)
    turns[PLAIN] = partial(plain_us, job, wanted)
    return turns


def compete(case: Case | Pipeline, options: argparse.Namespace, cores: list[int]) -> Timings:
    timings: Timings = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        target, inputs = case.write(folder)
        for key, array in inputs.items():
            np.save(folder / f"{key}.npy", array)
        turns = contestants(Job(options.sluice, target, inputs, folder, options.seconds))
        order = [(threads, name) for threads in sorted({1, len(cores)}) for name in turns]
        for index in range(options.rounds):
            # The order turns round, so that a machine that warms up or drifts favours nobody.
            for threads, name in order if index % 2 == 0 else order[::-1]:
                os.sched_setaffinity(0, cores[:threads])  # every contestant inherits it
                timings[threads][name].append(turns[name]())
    os.sched_setaffinity(0, cores)
    return timings


def rows(case: Case | Pipeline, timings: Timings) -> list[list[str]]:
    made = []
    for threads, rounds in timings.items():
        us = {name: median(values) for name, values in rounds.items()}
        lead = us.get(PEER, 0) / us[FUSED]
        missed = ", missed" if case.target and lead < case.target else ""
        made.append(
            [
                case.name if threads == 1 else "",
                str(threads),
                report.spread(rounds[FUSED]),
                *(f"{us[name]:,.0f}" if name in us else "" for name in (UNFUSED, PEER, PLAIN)),
                f"{lead:.2f}" if PEER in us else "",
                f"{case.target:g}{missed}" if case.target else "",
                f"{us[UNFUSED] / us[FUSED]:.2f}",
                f"{median(timings[1][FUSED]) / us[FUSED]:.2f}" if threads > 1 else "",
            ]
        )
    return made


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run operators", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="TEXT", help="cases whose name holds it; repeatable")
    add("--seconds", type=serving.seconds, default=0.15, help="the least that a turn lasts (0.15)")
    add("--rounds", type=runs.count, default=5, help="(5)")
    add("--cores", type=runs.cores, metavar="LIST", help="used all, and the first alone (two)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def chosen_cases(texts: list[str] | None) -> list[Case | Pipeline]:
    for text in texts or []:
        if not any(text in case.name for case in CASES):
            names = "".join(f"\n  {case.name}" for case in CASES)
            raise Failure(f"--only: no case has '{text}' in its name. The cases are:{names}", 2)
    return [case for case in CASES if not texts or any(text in case.name for text in texts)]


def main() -> None:
    options = parse_options()
    options.sluice = runs.program(options.sluice)
    cores = sorted(options.cores) if options.cores else sorted(os.sched_getaffinity(0))[:2]
    table = []
    for case in chosen_cases(options.only):
        progress(case.name)
        table += rows(case, compete(case, options, cores))
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(options.sluice, ['onnxruntime'])}\n"
        f"- Times: microseconds for one float32 request at a time; the median (lowest to highest) "
        f"of {options.rounds} rounds' medians, with turns of at least {options.seconds:g} s. "
        f"Sluice's include the hand-over to a worker and back.\n"
        f"- Ratios: how many times as fast Sluice is. The plain pass reads the inputs' bytes and "
        f"writes the outputs' with `memcpy`, `memchr` and `memset`.\n"
    )
    ratios = [f"Against {PEER}", "Target", f"Against {UNFUSED}", "Against one thread"]
    print(report.table(["Case", "Threads", FUSED, UNFUSED, PEER, PLAIN, *ratios], table), end="")


if __name__ == "__main__":
    serving.run_main(main)
