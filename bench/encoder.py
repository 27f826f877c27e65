"""Sentence embeddings: Sluice over its socket against ONNX Runtime and OpenVINO in process.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import encoder_peers
import encoder_texts
import numpy as np
import report
import runs
import serving
from encoder_model import Model
from encoder_peers import ONNX_RUNTIME, OPENVINO, Peer, Setting
from report import spread
from runs import BUILD, cores, count, progress
from serving import Failure, Vectors

TOLERANCE = 1e-4  # on an element of a unit vector
PEERS = {"f32": (ONNX_RUNTIME, OPENVINO), "bf16": (OPENVINO,), "int8": (ONNX_RUNTIME,)}
SLUICE, SERVED, ALONE = "Sluice f32", f"{ONNX_RUNTIME} as served", f"{ONNX_RUNTIME}, one at a time"
# Our precision, the peer, and the least ratio that MiniLM should reach on short texts.
TARGETS = [
    ("f32", f"{ONNX_RUNTIME} f32 at its best", 1.2),
    ("f32", SERVED, 2.2),
    ("f32", f"{OPENVINO} f32 at its best", 1.1),
    ("bf16", f"{OPENVINO} bf16 at its best", 1.1),
    ("bf16", f"{ONNX_RUNTIME} f32 at its best", 2.2),
    ("int8", f"{ONNX_RUNTIME} int8 at its best", 1.4),
]
LATENCY_TARGET = 0.85

TakeTurn = Callable[[], None]


@dataclass(frozen=True)
class Job:
    binary: Path
    model: Model
    texts: list[str]
    lines: Path  # the same texts as a file
    seconds: float
    concurrency: int
    stack: ExitStack  # ends the contestants, which stay loaded between their turns


class Results:
    """Each list has one entry per round."""

    def __init__(self) -> None:
        self.entries: dict[str, tuple[str, str]] = {}  # each contestant's precision and setting
        self.rates: dict[str, list[float]] = defaultdict(list)
        self.latency_ms: dict[str, list[float]] = defaultdict(list)
        self.embeddings: dict[str, Vectors] = {}
        self.gflops: list[float] = []
        self.ready_s = 0.0
        self.peak_bytes = 0
        self.idle_share: list[float] = []

    def difference(self, name: str) -> float:
        return float(np.abs(self.embeddings[name] - self.embeddings[SERVED]).max())


def load(job: Job, port: int, concurrency: int) -> Any:
    flags = [f"--connect=127.0.0.1:{port}", f"--input=text={job.lines}"]
    flags += [f"--concurrency={concurrency}", f"--seconds={job.seconds}"]
    return runs.bench(job.binary, *flags, f"--warmup={min(job.seconds / 4, 1)}")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = int(fields[11]), int(fields[12])
    return (user + system) / os.sysconf("SC_CLK_TCK")


def enter_sluice(job: Job, precision: str, results: Results) -> TakeTurn:
    name, start = f"Sluice {precision}", time.perf_counter()
    flags = [str(job.model.folder), "--pooling=mean", f"--precision={precision}"]
    server, client = job.stack.enter_context(serving.serve(job.binary, *flags))
    client.embed(job.texts[:1])
    if name == SLUICE:
        results.ready_s = time.perf_counter() - start
    results.embeddings[name] = client.embed(job.texts, job.concurrency)
    how = f"over the socket, one sentence per request, {job.concurrency} requests open"
    # Such as that this CPU lacks the instructions for the precision.
    warnings = re.findall(r"warning: (.*)", server.log)
    results.entries[name] = precision, "; ".join([how, *warnings])

    def turn() -> None:
        results.rates[name].append(load(job, server.port, job.concurrency)["rows_per_s"])
        progress(f"  {name}: {results.rates[name][-1]:,.0f} sentences/s")
        if name != SLUICE:
            return
        results.latency_ms[name].append(load(job, server.port, 1)["latency_us"]["p50"] / 1e3)
        pid, idle_s = server.process.pid, min(job.seconds / 4, 1)
        results.peak_bytes = runs.memory_bytes(pid, "VmHWM")
        before = cpu_seconds(pid)
        time.sleep(idle_s)
        results.idle_share.append((cpu_seconds(pid) - before) / idle_s)

    return turn


def peer_process(job: Job, parallel_tokenizer: bool) -> Callable[..., Any]:
    """Gives a function that calls a method of Peer in a process of its own."""
    context = multiprocessing.get_context("spawn")
    process = job.stack.enter_context(ProcessPoolExecutor(1, context))
    process.submit(encoder_peers.start, job.model, job.texts, parallel_tokenizer).result()
    return lambda *arguments: process.submit(encoder_peers.call, *arguments).result()


def enter_peer(
    job: Job, name: str, setting: Setting, call: Callable[..., Any], results: Results
) -> TakeTurn:
    results.entries[name] = setting.precision, str(setting)

    def turn() -> None:
        taken = call(Peer.turn, setting, job.seconds)
        results.rates[name].append(taken.sentences_per_s)
        results.latency_ms[name].append(taken.median_batch_ms)
        results.embeddings[name] = taken.embeddings
        progress(f"  {name}: {taken.sentences_per_s:,.0f} sentences/s")

    return turn


def fma_gflops() -> float:
    return float(subprocess.check_output([BUILD / "bench" / "fma"]))


def compete(job: Job, precisions: list[str], rounds: int) -> Results:
    results = Results()
    # Sluice comes first, so that it says what is wrong with a model before minutes go into peers.
    turns = [enter_sluice(job, precision, results) for precision in precisions]
    turns.append(lambda: results.gflops.append(fma_gflops()))
    progress("Searching the peers' settings")
    for precision in precisions:
        for peer in PEERS[precision]:
            call = peer_process(job, parallel_tokenizer=True)
            best = call(Peer.search, peer, precision, job.seconds / 2)
            turns.append(enter_peer(job, f"{peer} {precision} at its best", best, call, results))
    # A small batch gains nothing from a tokenizer's threads, which compete with the peer's own.
    call = peer_process(job, parallel_tokenizer=False)
    for name, rows in (SERVED, 8), (ALONE, 1):
        setting = Setting(ONNX_RUNTIME, rows=rows)
        call(Peer.turn, setting, 0, len(job.texts) / (job.seconds / 2))  # to warm it
        turns.append(enter_peer(job, name, setting, call, results))
    for index in range(rounds):
        progress(f"Round {index + 1} of {rounds}")
        # The order turns round, so that a machine that warms up or drifts favours nobody.
        for turn in turns if index % 2 == 0 else turns[::-1]:
            turn()
    return results


def throughput_table(results: Results, flops: float) -> str:
    limits = [gflops * 1e9 / flops for gflops in results.gflops]
    rows = []
    for name, (precision, how) in results.entries.items():
        rates = results.rates[name]
        cosines = (results.embeddings[name].astype(float) * results.embeddings[SERVED]).sum(axis=1)
        share, cosine = f"{median(rates) / median(limits):.0%}", ""
        if precision != "f32":
            share, cosine = "", f"{cosines.mean():.5f}, {cosines.min():.5f}"
        if name != ALONE:
            rows.append([name, how, spread(rates), share, cosine])
    limit = f"{median(results.gflops):,.0f} GFLOP/s over {flops / 1e9:.3g} GFLOP a text"
    rows.append(["FMA limit in f32", limit, spread(limits), "100%", ""])
    header = ["", "How", "Sentences/s", "Share of limit", "Cosine against f32: mean, worst"]
    return report.table(header, rows)


def ratios_table(results: Results) -> str:
    def ratio(figures: dict[str, list[float]], ours: str, theirs: str) -> str:
        """Of turns in the same round, which the machine's drift touches alike."""
        return spread([a / b for a, b in zip(figures[ours], figures[theirs], strict=True)], 2)

    rows = [
        [f"{precision} against {peer}", ratio(results.rates, ours, peer), f"{target} or more"]
        for precision, peer, target in TARGETS
        if (ours := f"Sluice {precision}") in results.entries
    ]
    latency = ratio(results.latency_ms, SLUICE, ALONE)
    rows.append([f"Median latency against {ALONE}", latency, f"{LATENCY_TARGET} or less"])
    return report.table(["Sluice", "Times", "Target for MiniLM on short texts"], rows)


def details_table(job: Job, results: Results) -> str:
    ours, theirs = results.latency_ms[SLUICE], results.latency_ms[ALONE]
    peak, size = results.peak_bytes, job.model.file_bytes()
    rows = [
        [
            "Median latency in ms, one request at a time",
            spread(ours, 2),
            f"{ONNX_RUNTIME} in process on all cores, {spread(theirs, 2)}",
        ],
        [
            "Peak resident memory in MB, highest",
            f"{peak / 1e6:,.0f}",
            f"{peak / size:.2f} times the model file, {size / 1e6:,.1f}",
        ],
        ["Seconds from start to first answer", f"{results.ready_s:.2f}", ""],
        ["CPU while idle, share of one core", f"{fmean(results.idle_share):.1%}", ""],
        [
            f"Largest difference from {ONNX_RUNTIME}'s embeddings",
            f"{results.difference(SLUICE):.1e}",
            f"{TOLERANCE:.0e} allowed",
        ],
    ]
    return report.table(["", SLUICE, "Compared with"], rows)


def precisions(word: str) -> list[str]:
    """Always with f32, which the others are measured against."""
    if not set(word.split(",")) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(PEERS)}, not '{word}'")
    return [each for each in PEERS if each in ("f32", *word.split(","))]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run encoder", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, metavar="TEXTS", help="a text per line, or a .csv with a text column")
    add("--model", default=serving.DEFAULT_MODEL, help="a folder or hf: name (%(default)s)")
    add("--precisions", type=precisions, default=["f32"], help="of f32,bf16,int8 (f32)")
    add(
        "--lengths", type=encoder_texts.lengths, metavar="LOW-HIGH", help="join texts to such sizes"
    )
    add("--seconds", type=serving.seconds, default=2, help="about how long a turn lasts (2)")
    add("--rounds", type=count, default=5, help="(5)")
    add("--sample", type=count, help="how many texts to use (what fits in a turn, to 1000)")
    add("--seed", type=int, default=0, help="of the shuffle (0)")
    add("--cores", type=cores, metavar="LIST", help="such as 0-3,8; for all contestants (all)")
    add("--concurrency", type=count, help=f"open requests ({serving.OPEN_PER_CORE} per core)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def choose_texts(options: argparse.Namespace, every: list[str], model: Model) -> list[str]:
    texts = iter(random.Random(options.seed).sample(every, len(every)))
    if options.lengths:
        texts = encoder_texts.joined(every, model, options.lengths, options.seed)
    if options.sample:
        return list(itertools.islice(texts, options.sample))
    # A peer reaches upwards of half the limit, so that a pass fits in a turn.
    return encoder_texts.within(texts, model, fma_gflops() * 1e9 * options.seconds / 2)


def main() -> None:
    options = parse_options()
    if options.cores:
        os.sched_setaffinity(0, options.cores)  # every contestant and client inherits it
    binary = runs.program(options.sluice)
    every = serving.read_texts(options.texts)
    model = Model(Path(serving.fetch(binary, options.model)).resolve())
    texts = choose_texts(options, every, model)
    # What is open when a turn ends must still be answered, so a slow workload keeps less open.
    concurrency = options.concurrency or min(
        serving.OPEN_PER_CORE * len(os.sched_getaffinity(0)), (len(texts) + 1) // 2
    )

    with ExitStack() as stack:
        lines = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "texts.txt"
        lines.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        job = Job(binary, model, texts, lines, options.seconds, concurrency, stack)
        results = compete(job, options.precisions, options.rounds)

    origin = "joined from" if options.lengths else "of"
    lengths = [len(ids) for ids in model.tokenizer()(texts)]
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(binary, ['onnxruntime', 'openvino', 'tokenizers'])}\n"
        f"- Model: `{options.model}`\n"
        f"- Texts: {len(texts):,} {origin} the {len(every):,} in `{options.texts.name}`, "
        f"shuffled with seed {options.seed}; {fmean(lengths):.1f} tokens on average, "
        f"{min(lengths)} to {max(lengths)}\n"
        f"- Figures: median (lowest to highest) of {options.rounds} rounds, with turns of about "
        f"{options.seconds:g} s. All include tokenising; Sluice's client shares its cores.\n"
    )
    print(throughput_table(results, fmean(map(model.flops, lengths))))
    print(ratios_table(results))
    print(details_table(job, results), end="")
    for name, (precision, _) in results.entries.items():
        if precision == "f32" and not (difference := results.difference(name)) <= TOLERANCE:
            raise Failure(f"{name} differs from {SERVED} by {difference:.1e}: the figures are void")


if __name__ == "__main__":
    serving.run_main(main)
