"""Sentence embeddings: Sluice over its socket against ONNX Runtime and OpenVINO in process.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import os
import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import report
import runs
import serving
from encoder_model import Model
from encoder_peers import ONNX_RUNTIME, OPENVINO, Setting, take_turn
from report import spread
from runs import BUILD, cores, count, progress
from serving import Failure, Vectors

TOLERANCE = 1e-4  # on an element of a unit vector
BATCHES = (1, 8, 32)
SLUICE, SERVED, ALONE = "Sluice", f"{ONNX_RUNTIME} as served", f"{ONNX_RUNTIME}, one at a time"


@dataclass(frozen=True)
class Job:
    binary: Path
    model: Model
    texts: list[str]
    lines: Path  # the same texts as a file
    seconds: float
    concurrency: int


class Results:
    """Each figure has one entry per round."""

    def __init__(self) -> None:
        self.rates: dict[str, list[float]] = defaultdict(list)
        self.latency_ms: dict[str, list[float]] = defaultdict(list)
        self.embeddings: dict[str, Vectors] = {}
        self.gflops: list[float] = []
        self.ready_s: list[float] = []
        self.peak_bytes: list[int] = []
        self.idle_share: list[float] = []

    def difference(self, name: str) -> float:
        return float(np.abs(self.embeddings[name] - self.embeddings[SERVED]).max())


def load(job: Job, port: int, concurrency: int) -> Any:
    flags = [f"--connect=127.0.0.1:{port}", f"--input=text={job.lines}"]
    flags += [f"--concurrency={concurrency}", f"--seconds={job.seconds}"]
    return runs.bench(job.binary, *flags, f"--warmup={min(job.seconds, 1)}")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = int(fields[11]), int(fields[12])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def peak_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def sluice_turn(job: Job, results: Results) -> None:
    start = time.perf_counter()
    with serving.serve(job.binary, str(job.model.folder), "--pooling=mean") as (server, client):
        client.embed(job.texts[:1])
        results.ready_s.append(time.perf_counter() - start)
        if SLUICE not in results.embeddings:
            results.embeddings[SLUICE] = client.embed(job.texts, job.concurrency)
        results.rates[SLUICE].append(load(job, server.port, job.concurrency)["rows_per_s"])
        results.latency_ms[SLUICE].append(load(job, server.port, 1)["latency_us"]["p50"] / 1e3)
        pid, idle_s = server.process.pid, min(job.seconds, 1)
        results.peak_bytes.append(peak_bytes(pid))
        before = cpu_seconds(pid)
        time.sleep(idle_s)
        results.idle_share.append((cpu_seconds(pid) - before) / idle_s)
    progress(f"  {SLUICE}: {results.rates[SLUICE][-1]:,.0f} sentences/s")


def peer_turn(name: str, setting: Setting, job: Job, results: Results) -> None:
    turn = take_turn(setting, job.model, job.texts, job.seconds)
    results.rates[name].append(turn.sentences_per_s)
    results.latency_ms[name].append(turn.median_batch_ms)
    results.embeddings[name] = turn.embeddings
    progress(f"  {name}: {turn.sentences_per_s:,.0f} sentences/s")


def limit_turn(_: Job, results: Results) -> None:
    results.gflops.append(float(subprocess.check_output([BUILD / "bench" / "fma"])))


def best_setting(peer: str, job: Job) -> Setting:
    rates = {}
    for stream_per_core in (False, True):
        for batch in BATCHES:
            setting = Setting(peer, batch, sorted_by_length=True, stream_per_core=stream_per_core)
            turn = take_turn(setting, job.model, job.texts, job.seconds / 2)
            rates[setting] = turn.sentences_per_s
            progress(f"  {peer}, {setting}: {rates[setting]:,.0f} sentences/s")
    return max(rates, key=rates.__getitem__)


def compete(job: Job, rounds: int) -> tuple[dict[str, Setting], Results]:
    progress("Searching the peers' settings")
    settings = {
        SERVED: Setting(ONNX_RUNTIME, 8, sorted_by_length=False),
        f"{ONNX_RUNTIME} at its best": best_setting(ONNX_RUNTIME, job),
        f"{OPENVINO} f32 at its best": best_setting(OPENVINO, job),
    }
    peers = {**settings, ALONE: Setting(ONNX_RUNTIME, 1, sorted_by_length=False)}
    turns: list[Callable[[Job, Results], None]] = [sluice_turn, limit_turn]
    turns += [partial(peer_turn, name, setting) for name, setting in peers.items()]
    results = Results()
    for index in range(rounds):
        progress(f"Round {index + 1} of {rounds}")
        # The order turns round, so that a machine that warms up or drifts favours nobody.
        for turn in turns if index % 2 == 0 else turns[::-1]:
            turn(job, results)
    return settings, results


def throughput_table(job: Job, peers: dict[str, Setting], results: Results, flops: float) -> str:
    limits = [gflops * 1e9 / flops for gflops in results.gflops]
    ours = f"over the socket, one sentence per request, {job.concurrency} requests open"
    limit = f"{median(results.gflops):,.0f} GFLOP/s over {flops / 1e9:.3g} GFLOP a text"
    entries = [(SLUICE, ours, results.rates[SLUICE])]
    entries += [(name, str(setting), results.rates[name]) for name, setting in peers.items()]
    entries += [("FMA limit", limit, limits)]
    rows = [
        [
            name,
            how,
            spread(rates),
            f"{median(results.rates[SLUICE]) / median(rates):.2f}",
            f"{median(rates) / median(limits):.0%}",
        ]
        for name, how, rates in entries
    ]
    return report.table(["", "How", "Sentences/s", "Sluice, times this", "Share of limit"], rows)


def details_table(job: Job, results: Results) -> str:
    ours, theirs = results.latency_ms[SLUICE], results.latency_ms[ALONE]
    peak, size = max(results.peak_bytes), job.model.file_bytes()
    rows = [
        [
            "Median latency in ms, one request at a time",
            spread(ours, 2),
            f"{median(ours) / median(theirs):.2f} times {ONNX_RUNTIME} in process on all cores, "
            f"{spread(theirs, 2)}",
        ],
        [
            "Peak resident memory in MB, highest",
            f"{peak / 1e6:,.0f}",
            f"{peak / size:.2f} times the model file, {size / 1e6:,.1f}",
        ],
        ["Seconds from start to first answer", spread(results.ready_s, 2), ""],
        ["CPU while idle, share of one core", f"{fmean(results.idle_share):.1%}", ""],
        [
            f"Largest difference from {ONNX_RUNTIME}'s embeddings",
            f"{results.difference(SLUICE):.1e}",
            f"{TOLERANCE:.0e} allowed",
        ],
    ]
    return report.table(["", SLUICE, "Compared with"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run encoder", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, metavar="TEXTS", help="a text per line, or a .csv with a text column")
    add("--model", default=serving.DEFAULT_MODEL, help="a folder or hf: name (%(default)s)")
    add("--seconds", type=serving.seconds, default=2, help="the least that a turn lasts (2)")
    add("--rounds", type=count, default=5, help="(5)")
    add("--sample", type=count, default=1000, help="how many of the shuffled texts to use (1000)")
    add("--seed", type=int, default=0, help="of the shuffle (0)")
    add("--cores", type=cores, metavar="LIST", help="such as 0-3,8; for all contestants (all)")
    add("--concurrency", type=count, help=f"open requests ({serving.OPEN_PER_CORE} per core)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.cores:
        os.sched_setaffinity(0, options.cores)  # every contestant and client inherits it
    binary = runs.program(options.sluice)
    every = serving.read_texts(options.texts)
    texts = random.Random(options.seed).sample(every, min(options.sample, len(every)))
    model = Model(Path(serving.fetch(binary, options.model)).resolve())
    concurrency = options.concurrency or serving.OPEN_PER_CORE * len(os.sched_getaffinity(0))
    # Before minutes go into the peers, Sluice says what is wrong with the model.
    with serving.serve(binary, str(model.folder), "--pooling=mean") as (_, client):
        client.embed(texts[:1])

    with tempfile.TemporaryDirectory() as folder:
        job = Job(binary, model, texts, Path(folder) / "texts.txt", options.seconds, concurrency)
        job.lines.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        peers, results = compete(job, options.rounds)

    lengths = [len(ids) for ids in model.tokenizer()(texts)]
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(binary, ['onnxruntime', 'openvino', 'tokenizers'])}\n"
        f"- Model: `{options.model}`, f32\n"
        f"- Texts: {len(texts):,} of the {len(every):,} in `{options.texts.name}`, shuffled with "
        f"seed {options.seed}; {fmean(lengths):.1f} tokens on average, {max(lengths)} at most\n"
        f"- Figures: median (lowest to highest) of {options.rounds} rounds, with turns of at least "
        f"{options.seconds:g} s. All include tokenising; Sluice's client shares its cores.\n"
    )
    print(throughput_table(job, peers, results, fmean(map(model.flops, lengths))))
    print(details_table(job, results), end="")
    for name in results.embeddings:
        if not (difference := results.difference(name)) <= TOLERANCE:
            raise Failure(f"{name} differs from {SERVED} by {difference:.1e}: the figures are void")


if __name__ == "__main__":
    serving.run_main(main)
