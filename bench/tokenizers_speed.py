"""`tokenize` over its socket against the `tokenizers` package in process, on one core each.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import report
import runs
import serving
import tokenizers
from huggingface_hub import hf_hub_download
from runs import BUILD, progress
from serving import Failure

MODELS = ["Xenova/all-MiniLM-L6-v2", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"]
BATCH, LONG, NO_LIMIT, MIB = 256, 1_000_000, 1 << 23, 1 << 20
# Prints the seconds that loading takes, and what it adds to the resident and the peak memory.
PEER_LOAD = """
import os, runs, sys, time, tokenizers
before, start = runs.memory_bytes(os.getpid(), "VmRSS"), time.perf_counter()
loaded = tokenizers.Tokenizer.from_file(sys.argv[1]).compile()
print(time.perf_counter() - start)
print(*(runs.memory_bytes(os.getpid(), field) - before for field in ("VmRSS", "VmHWM")))
"""

Encode = Callable[[Sequence[str]], Any]
Rows = list[list[str]]


def long_texts(texts: Sequence[str]) -> dict[str, str]:
    prose = " ".join(texts)
    return {
        "Sentences": (prose * (LONG // len(prose) + 1))[:LONG],
        "One word": "".join(random.Random(0).choices(string.ascii_lowercase, k=LONG)),
        "One letter": "a" * LONG,
        "Spaces": " " * LONG,
        "Han": "".join(map(chr, random.Random(0).choices(range(0x4E00, 0x5000), k=LONG))),
    }


def write_pipeline(folder: Path, tokenizer: str) -> str:
    node = {"op": "tokenize", "input": "text", "tokenizer": tokenizer, "max_tokens": NO_LIMIT}
    config = {
        "inputs": {"text": {"dtype": "string", "shape": ["rows"]}},
        "nodes": {"tokens": node},
        "outputs": {"ids": "tokens.input_ids"},
    }
    (folder / "tokens.yaml").write_text(json.dumps(config), encoding="utf-8")
    return str(folder / "tokens.yaml")


def in_turns(contestants: Sequence[Encode], rounds: Sequence[Sequence[str]]) -> list[float]:
    """Each one's median seconds for all the texts of a round."""
    seconds: list[list[float]] = [[] for _ in contestants]
    for texts in rounds:
        for encode, taken in zip(contestants, seconds, strict=True):
            start = time.perf_counter()
            for at in range(0, len(texts), BATCH):
                encode(texts[at : at + BATCH])
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in seconds]


def check_ids(ours: Encode, theirs: Encode, text: str) -> None:
    got = np.frombuffer(ours([text])["ids"]["data"], np.int64)
    if got.tolist() != list(theirs([text])[0].ids):
        raise Failure(f"the ids differ for the text that starts {text[:40]!r}")


def load_row(name: str, path: str, seconds: float, pid: int) -> list[str]:
    ours = [seconds, *(runs.memory_bytes(pid, field) for field in ("VmRSS", "VmHWM"))]
    printed = subprocess.check_output(
        [sys.executable, "-c", PEER_LOAD, path], cwd=Path(__file__).parent, text=True
    )
    cells = [
        f"{taken:.2f} s, {held / MIB:.0f} MiB ({peak / MIB:.0f} at most)"
        for taken, held, peak in (ours, [*map(float, printed.split())])
    ]
    return [name, f"{Path(path).stat().st_size / 1e6:.1f} MB", *cells]


def measure(name: str, texts: list[str], options: argparse.Namespace) -> tuple[Rows, Rows, Rows]:
    path = (
        os.path.abspath(name) if Path(name).is_file() else hf_hub_download(name, "tokenizer.json")
    )
    package: Any = tokenizers
    compiled = package.Tokenizer.from_file(path).compile()
    with tempfile.TemporaryDirectory() as folder:
        target, start = write_pipeline(Path(folder), path), time.perf_counter()
        with serving.serve(options.sluice, target) as (server, client):
            loading = load_row(name, path, time.perf_counter() - start, server.process.pid)
            both: list[Encode] = [
                lambda batch: client.call("infer", "", {"text": batch}),
                lambda batch: compiled.encode_batch(batch, padding=None, truncation=None),
            ]
            ours, theirs = (len(texts) / s for s in in_turns(both, [texts] * 5 * options.rounds))
            rates = [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"]
            lengths = []
            for kind, text in long_texts(texts).items():
                check_ids(both[0], both[1], text)
                # The package remembers words of any length, so no two rounds have the same.
                rounds = [[text[1 + index :]] for index in range(options.rounds)]
                tenth = in_turns(both[:1], [[text[: LONG // 10]]] * options.rounds)
                times = tenth + in_turns(both, rounds)
                lengths.append([name, kind, *(f"{1000 * s:.1f}" for s in times)])
    return [rates], lengths, [loading]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run tokenizers", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, help="a text per line, or a .csv with a `text` column")
    add("--model", action="append", help="ORG/NAME on the hub, or a tokenizer.json; repeatable")
    add("--rounds", type=runs.count, default=3, help="turns per contestant (3)")
    add("--sluice", type=Path, default=BUILD / "sluice", help="the binary")
    options = parser.parse_args()
    options.sluice = runs.program(options.sluice)
    texts = serving.read_texts(options.texts)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = []
    for name in options.model or MODELS:
        progress(name)
        results.append(measure(name, texts, options))
    print(f"- Hardware: {report.hardware()}")
    print(f"- Versions: {report.versions(options.sluice, ['tokenizers'])}\n")
    headers = [
        ["Tokenizer", "Sluice, texts per second", "tokenizers", "Ratio"],
        ["Tokenizer", "Text", "100,000 characters, ms", "1,000,000", "tokenizers, 1,000,000"],
        ["Tokenizer", "File", "Starting a server", "Loading in tokenizers"],
    ]
    for header, parts in zip(headers, zip(*results, strict=True), strict=True):
        print(report.table(header, [row for part in parts for row in part]))


if __name__ == "__main__":
    serving.run_main(main)
