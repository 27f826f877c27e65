"""Sentence embeddings: Sluice through openvino:CPU against OpenVINO driven directly.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import encoder
import numpy as np
import openvino_direct
import report
import runs
import serving
from encoder import TOLERANCE, Job, Results, TakeTurn
from encoder_model import Model
from encoder_peers import OPENVINO, Peer, Setting
from report import spread
from runs import BUILD, cores, count, progress
from serving import Failure

DEVICE = "openvino:CPU"
DIRECT, SAME = "OpenVINO directly, at its best", "OpenVINO directly, on the same batches"
TEXTS, BATCHES = f"Sluice on {DEVICE}", f"Sluice on {DEVICE}, on the same batches"
STATIC, OWN = f"Sluice on {DEVICE}, static shapes", "Sluice on its own CPU path"
TARGET = 0.85
SETTLED_ROUNDS = 2  # of load before the first turn, in which static shapes compile their buckets


def enter_sluice(job: Job, name: str, device: str, results: Results) -> TakeTurn:
    os.environ["SLUICE_STATIC_SHAPES"] = str(int(name == STATIC))
    flags = [str(job.model.folder), "--pooling=mean", f"--device={device}"]
    server, client = job.stack.enter_context(serving.serve(job.binary, *flags))
    results.embeddings[name] = client.embed(job.texts, job.concurrency)
    for _ in range(SETTLED_ROUNDS if name == STATIC else 1):
        encoder.load(job, server.port, job.concurrency)
    how = f"over the socket, one sentence per request, {job.concurrency} requests open"
    results.entries[name] = "f32", how

    def turn() -> None:
        results.rates[name].append(encoder.load(job, server.port, job.concurrency)["rows_per_s"])
        progress(f"  {name}: {results.rates[name][-1]:,.0f} sentences/s")
        if f"device {device} failed" in server.log:
            raise Failure(f"the device failed, so the figures are void:\n{server.log}")

    return turn


def enter_batches(
    job: Job, best: Setting, call: Callable[..., object], results: Results
) -> list[TakeTurn]:
    """Both sides run the model's graph alone, on one batch of token ids again and again."""
    width = round(fmean(map(len, job.model.tokenizer()(job.texts))))
    rows = best.tokens // width
    ids = np.random.default_rng(0).integers(1, 1000, (rows, width))
    feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    flags = [f"--device={DEVICE}", f"--seconds={job.seconds}", "--warmup=0.5"]
    flags.append(f"--concurrency={2 * len(os.sched_getaffinity(0))}")
    for name, values in feed.items():
        np.save(job.lines.with_name(f"{name}.npy"), values)
        flags.append(f"--input={name}={job.lines.with_name(f'{name}.npy')}")
    pipeline = job.lines.with_name("graph.yaml")
    pipeline.write_text(
        "inputs:\n"
        + "".join(f"  {name}: {{dtype: int64, shape: [rows, tokens]}}\n" for name in feed)
        + f"nodes:\n  model: {{op: onnx, path: '{job.model.graph}', group: all,\n"
        + f"    inputs: {{{', '.join(f'{name}: {name}' for name in feed)}}}}}\n"
        + f"outputs: {{hidden: model}}\ngroups: {{all: {{batch: {{max_rows: {rows}}}}}}}\n"
    )
    for name in SAME, BATCHES:
        results.entries[name] = "f32", f"the graph alone in process, {rows} rows of {width} tokens"

    def ours() -> None:
        os.environ["SLUICE_STATIC_SHAPES"] = "0"
        results.rates[BATCHES].append(runs.bench(job.binary, str(pipeline), *flags)["rows_per_s"])

    def theirs() -> None:
        rate = call(openvino_direct.rows_per_s, best, feed, job.seconds)
        assert isinstance(rate, float)
        results.rates[SAME].append(rate)

    return [ours, theirs]


def compete(job: Job, rounds: int) -> Results:
    results = Results()
    ours = (TEXTS, DEVICE), (STATIC, DEVICE), (OWN, "cpu")
    turns = [enter_sluice(job, name, device, results) for name, device in ours]
    progress("Searching OpenVINO's settings")
    call = encoder.peer_process(job, parallel_tokenizer=True)
    best = call(Peer.search, OPENVINO, "f32", job.seconds / 2)
    turns.insert(1, encoder.enter_peer(job, DIRECT, best, call, results))
    turns += enter_batches(job, best, call, results)
    for index in range(rounds):
        progress(f"Round {index + 1} of {rounds}")
        for turn in turns if index % 2 == 0 else turns[::-1]:
            turn()
    return results


def table(results: Results) -> str:
    rows = []
    for name in DIRECT, TEXTS, STATIC, OWN, SAME, BATCHES:
        rates, peer = results.rates[name], SAME if name in (SAME, BATCHES) else DIRECT
        ratios = [a / b for a, b in zip(rates, results.rates[peer], strict=True)]
        ratio = spread(ratios, 2) if name != peer else ""
        target = f"{TARGET} or more" if name in (TEXTS, BATCHES) else ""
        rows.append([name, results.entries[name][1], spread(rates), ratio, target])
    return report.table(["", "How", "Sentences/s", "Times OpenVINO's", "Target"], rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run openvino", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, metavar="TEXTS", help="a text per line, or a .csv with a text column")
    add("--model", default=serving.DEFAULT_MODEL, help="a folder or hf: name (%(default)s)")
    add("--seconds", type=serving.seconds, default=2, help="about how long a turn lasts (2)")
    add("--rounds", type=count, default=5, help="(5)")
    add("--sample", type=count, default=600, help="how many texts to use (600)")
    add("--cores", type=cores, metavar="LIST", help="such as 0-3,8; for all contestants (all)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.cores:
        os.sched_setaffinity(0, options.cores)
    os.environ["SLUICE_OPENVINO"] = str(openvino_direct.libraries())  # both sides get one build
    binary = runs.program(options.sluice)
    every = serving.read_texts(options.texts)
    model = Model(Path(serving.fetch(binary, options.model)).resolve())
    texts = random.Random(0).sample(every, min(options.sample, len(every)))
    concurrency = serving.OPEN_PER_CORE * len(os.sched_getaffinity(0))
    with ExitStack() as stack:
        lines = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "texts.txt"
        lines.write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        job = Job(binary, model, texts, lines, options.seconds, concurrency, stack)
        results = compete(job, options.rounds)

    embeddings = results.embeddings
    difference = float(np.max([np.abs(each - embeddings[DIRECT]) for each in embeddings.values()]))
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(binary, ['openvino', 'tokenizers'])}\n"
        f"- Model: `{options.model}`\n"
        f"- Texts: {len(texts):,} of the {len(every):,} in `{options.texts.name}`; "
        f"{fmean(map(len, model.tokenizer()(texts))):.1f} tokens on average\n"
        f"- Figures: median (lowest to highest) of {options.rounds} rounds, with turns of about "
        f"{options.seconds:g} s. Sluice's client shares its cores.\n"
        f"- Largest difference from OpenVINO's embeddings: {difference:.1e}\n"
    )
    print(table(results), end="")
    if not difference <= TOLERANCE:
        raise Failure(f"the embeddings differ by {difference:.1e}: the figures are void")


if __name__ == "__main__":
    serving.run_main(main)
