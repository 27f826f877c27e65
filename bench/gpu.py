"""A BERT-like encoder served on a GPU, beside PyTorch on the same GPU."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import report
import runs
import transformers
from gpu_peer import ARITHMETICS, Peer, with_random_weights
from serving import Client, Failure, Vectors, fetch, normalised, read_texts, run_main, serve

MODEL = "hf:intfloat/e5-small-v2"
OURS = "Sluice, float32"
BATCH_TOKENS = (8192, 16384, 32768, 65536, 131072)  # of which the peer gets its best
REQUEST_TOKENS, OPEN_REQUESTS = 4096, 64
LONE_CALLS = 100
TOLERANCE = 1e-4

Job = Callable[[], Any]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run gpu", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, help="a text per line, or a .csv with a `text` column")
    add("--model", default=MODEL, help="hf:ORG/NAME or a folder, with model.safetensors")
    add("--random-weights", action="store_true", help="use only its configuration and tokenizer")
    add("--device", default="xpu", help="Sluice's")
    add("--peer-device", default="cuda", help="PyTorch's name for the same one")
    add("--compile", action="store_true", help="add PyTorch's float32 under torch.compile")
    add("--join", type=runs.count, default=1, help="make each text of up to so many")
    add("--sample", type=runs.count, default=50_000, help="texts in a turn")
    add("--rounds", type=runs.count, default=5)
    add("--sluice", type=Path, default=runs.BUILD / "sluice")
    return parser.parse_args()


class BulkClient(Client):
    def replies(self, requests: Sequence[Sequence[str]]) -> Iterator[tuple[int, Vectors]]:
        sent = answered = 0
        while answered < len(requests):
            due = range(sent, min(answered + OPEN_REQUESTS, len(requests)))
            sent = due.stop
            packed = (msgpack.packb([0, i, "infer", ["", {"text": requests[i]}]]) for i in due)
            for _, index, error, outputs in self._exchange(b"".join(packed)):
                if error:
                    raise Failure(f"the server answered {error['code']}: {error['message']}")
                answered += 1
                tensor = outputs["embedding"]
                yield index, np.frombuffer(tensor["data"], np.float32).reshape(tensor["shape"])


def timed(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def in_turns(jobs: dict[str, Job], rounds: int, calls: int = 1) -> dict[str, list[float]]:
    """The median seconds of a call, in each round."""
    taken: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            taken[name].append(statistics.median(timed(job) for _ in range(calls)))
    return taken


def at_its_best(peer: Peer, ids: Sequence[list[int]]) -> tuple[int, Job]:
    jobs = {tokens: peer.job(ids, tokens) for tokens in BATCH_TOKENS}
    best = min(jobs, key=lambda tokens: min(timed(jobs[tokens]) for _ in range(2)))
    return best, jobs[best]


def operations(config: Any, tokens: int) -> float:
    """Of the matrix products for one unpadded text, a multiply-add counting as two."""
    across = 4 * config.hidden_size + 2 * config.intermediate_size + 2 * tokens
    return float(2 * config.num_hidden_layers * tokens * config.hidden_size * across)


def sample(options: argparse.Namespace, folder: Path) -> tuple[list[str], list[list[int]]]:
    """Texts in no order, and their ids."""
    every, chance = read_texts(options.texts), random.Random(0)
    counts = [chance.randint(1, options.join) for _ in range(options.sample)]
    texts = [" ".join(chance.choices(every, k=count)) for count in counts]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return texts, tokenizer(texts, truncation=True)["input_ids"]


def compare(options: argparse.Namespace, folder: Path, client: BulkClient) -> None:
    texts, ids = sample(options, folder)
    order = sorted(range(len(ids)), key=lambda index: -len(ids[index]))
    mean_tokens, middle = statistics.mean(map(len, ids)), order[len(order) // 2]
    rows = max(round(REQUEST_TOKENS / mean_tokens), 1)
    requests = [texts[start : start + rows] for start in range(0, len(texts), rows)]
    arrived = dict(client.replies(requests))
    ours = normalised(np.concatenate([arrived[index] for index in sorted(arrived)]))[order]

    bulk: dict[str, Job] = {OURS: lambda: sum(1 for _ in client.replies(requests))}
    lone: dict[str, Job] = {OURS: lambda: list(client.replies([[texts[middle]]]))}
    notes = {OURS: ["", ""]}
    settings = [(each, False) for each in ARITHMETICS] + [("float32", True)] * options.compile
    for arithmetic, compiled in settings:
        name = f"PyTorch, {arithmetic}{', compiled' * compiled}"
        runs.progress(f"preparing {name}")
        peer = Peer(folder, options.peer_device, arithmetic, compiled)
        tokens, bulk[name] = at_its_best(peer, [ids[index] for index in order])
        lone[name] = peer.lone_job(ids[middle])
        difference = np.abs(bulk[name]() - ours).max()
        if arithmetic == "float32" and not difference < TOLERANCE:
            raise Failure(f"Sluice's embeddings differ from PyTorch's by {difference}")
        notes[name] = [f"{tokens:,}", f"{difference:.1e}"]

    taken, waited = in_turns(bulk, options.rounds), in_turns(lone, options.rounds, LONE_CALLS)
    work = sum(operations(peer.model.config, len(each)) for each in ids)

    def row(name: str) -> list[str]:
        ratios = [theirs / own for own, theirs in zip(taken[OURS], taken[name], strict=True)]
        return [
            name,
            report.spread([len(texts) / each for each in taken[name]]),
            f"{work / statistics.median(taken[name]) / 1e12:.1f}",
            "" if name == OURS else report.spread(ratios, 2),
            report.spread([each * 1e3 for each in waited[name]], 2),
            *notes[name],
        ]

    print(f"{len(texts):,} texts of {mean_tokens:.1f} tokens; alone, one of {len(ids[middle])}:\n")
    header = ["", "Texts/s", "TFLOP/s", "Sluice's rate over it", "A lone text, ms"]
    print(report.table([*header, "Tokens in a batch", "Largest difference"], map(row, bulk)))


def main() -> None:
    options = arguments()
    binary = runs.program(options.sluice)
    transformers.logging.disable_progress_bar()
    folder = Path(fetch(binary, options.model))
    print(f"{report.hardware()}\n{report.versions(binary, ['torch', 'transformers'])}\n")
    print(runs.sluice(binary, "devices"))
    with tempfile.TemporaryDirectory() as scratch:
        if options.random_weights:
            folder = with_random_weights(folder, Path(scratch) / "model")
        flags = "--device", options.device, "--pooling", "mean"
        with serve(binary, str(folder), *flags) as (server, _):
            with closing(BulkClient(server.port)) as client:
                compare(options, folder, client)
            if " failed" in server.log:  # the CPU would have stood in
                raise Failure(server.log)


if __name__ == "__main__":
    run_main(main)
