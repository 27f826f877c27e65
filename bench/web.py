"""HTTP: embeddings against the socket protocol and FastAPI, and one node against nginx.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import base64
import itertools
import json
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import overhead
import report
import runs
import serving
import web_load
from runs import BUILD, progress
from serving import Failure

EMBEDDINGS, INFER = "/v1/embeddings", "/v2/models/chain1/infer"
SAMPLE = 300  # texts, so that every turn goes through all of them several times
NODE_CONNECTIONS = 64
OURS = "Sluice, base64"

Turn = Callable[[], float]


@contextmanager
def sluice(binary: Path, *arguments: str) -> Iterator[tuple[int, int]]:
    """The socket's port and HTTP's."""
    with closing(serving.Server(binary, *arguments, http="127.0.0.1:0")) as server:
        server.wait_until_ready()
        yield server.port, int(re.findall(r"HTTP on http://127\.0\.0\.1:(\d+)", server.log)[0])


def in_turns(case: str, turns: Mapping[str, Turn], rounds: int) -> Iterator[list[str]]:
    """A row for each contestant, with the first one's rate over its own."""
    progress(case)
    results = list(zip(*([turn() for turn in turns.values()] for _ in range(rounds)), strict=True))
    for name, rates in zip(turns, results, strict=True):
        yield [case, name, report.spread(rates), f"{median(results[0]) / median(rates):.2f}"]


def vector(port: int, body: str) -> Any:
    value = web_load.post(port, EMBEDDINGS, body)["data"][0]["embedding"]
    return np.frombuffer(base64.b64decode(value), np.float32)


def best_peer(
    model: str, batches: bool, ours: int, bodies: Path, concurrency: int
) -> tuple[dict[str, Any], int]:
    """The settings and the number of processes that were fastest in a short turn each."""
    cores, first = len(os.sched_getaffinity(0)), bodies.read_text().partition("\n")[0]
    tried = []
    for workers, optimized in itertools.product({1, cores}, (False, True)):
        settings = {
            "model": model,
            "batches": batches,
            "optimized": optimized,
            "streams": cores // workers,
        }
        with web_load.fastapi(settings, workers) as port:
            if not np.allclose(vector(port, first), vector(ours, first), atol=1e-3):
                raise Failure("FastAPI and Sluice give different embeddings")
            web_load.wrk(port, EMBEDDINGS, bodies, concurrency, 1)
            rate = web_load.wrk(port, EMBEDDINGS, bodies, concurrency, 2)
        progress(f"FastAPI: {batches=}, {workers=}, {optimized=}: {rate:.0f}/s")
        tried.append((rate, settings, workers))
    return max(tried, key=lambda entry: entry[0])[1:]


def over_socket(binary: Path, port: int, texts: Path, concurrency: int, seconds: int) -> float:
    """Without a warm-up, as wrk has none."""
    flags = [
        f"--input={texts}",
        f"--concurrency={concurrency}",
        f"--seconds={seconds}",
        "--warmup=0",
    ]
    return float(runs.bench(binary, f"--connect=127.0.0.1:{port}", *flags)["requests_per_s"])


def embeddings(binary: Path, folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    every = serving.read_texts(options.texts)
    texts = random.Random(0).sample(every, min(SAMPLE, len(every)))
    (folder / "texts.txt").write_text("\n".join(texts), "utf-8")
    for form in "base64", "float":
        lines = (json.dumps({"input": text, "encoding_format": form}) for text in texts)
        (folder / form).write_text("\n".join(lines))
    model = serving.fetch(binary, options.model)
    with ExitStack() as stack:
        socket_port, port = stack.enter_context(sluice(binary, model, "--pooling=mean"))
        posts = {OURS: (port, "base64"), "Sluice, floats": (port, "float")}
        for name, batches in (
            ("FastAPI, a run per request", False),
            ("FastAPI, batching across requests", True),
        ):
            best = best_peer(model, batches, port, folder / "base64", max(options.concurrency))
            posts[name] = stack.enter_context(web_load.fastapi(*best)), "base64"
        for count in options.concurrency:
            turns: dict[str, Turn] = {
                name: partial(web_load.wrk, to, EMBEDDINGS, folder / form, count, options.seconds)
                for name, (to, form) in posts.items()
            }
            turns["Sluice's socket protocol"] = partial(
                over_socket, binary, socket_port, folder / "texts.txt", count, options.seconds
            )
            yield from in_turns(f"Embeddings, {count} open", turns, options.rounds)


def one_node(binary: Path, folder: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    tensor = {
        "name": "x",
        "datatype": "FP32",
        "shape": overhead.ROW.shape,
        "data": overhead.ROW.ravel().tolist(),
    }
    (folder / "row").write_text(body := json.dumps({"inputs": [tensor]}))
    with sluice(binary, str(overhead.chain(folder, 1))) as (_, port):
        reply = web_load.post(port, INFER, body)
        if reply["outputs"][0]["data"] != (overhead.ROW + 1).ravel().tolist():
            raise Failure(f"a wrong reply, so the figures would be void: {reply}")
        with web_load.nginx(folder, json.dumps(reply, separators=(",", ":"))) as peer:
            turns: dict[str, Turn] = {
                name: partial(
                    web_load.wrk, to, INFER, folder / "row", NODE_CONNECTIONS, options.seconds
                )
                for name, to in {"Sluice": port, "nginx, a static reply": peer}.items()
            }
            yield from in_turns(f"One node, {NODE_CONNECTIONS} open", turns, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run web", description=__doc__)
    add = parser.add_argument
    add(
        "texts",
        type=Path,
        nargs="?",
        help="a text per line, or a .csv with a column 'text'; without it, only one node",
    )
    add("--model", default=serving.DEFAULT_MODEL, help="hf:ORG/NAME, or a folder with an ONNX file")
    add("--concurrency", type=runs.count, nargs="+", default=[64], help="requests open (64)")
    add("--rounds", type=runs.count, default=5, help="turns per contestant (5)")
    add("--seconds", type=runs.count, default=3, help="of a turn (3)")
    add("--sluice", type=Path, default=BUILD / "sluice", help="another binary")
    options = parser.parse_args()
    binary = runs.program(options.sluice)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(embeddings(binary, Path(folder), options)) if options.texts else []
        rows += one_node(binary, Path(folder), options)
    nginx = subprocess.run(
        [web_load.nginx_program(), "-v"], capture_output=True, text=True
    ).stderr.split()[2]
    versions = report.versions(binary, ["fastapi", "uvicorn", "onnxruntime"])
    print(f"{report.hardware()}; {versions}, {nginx}\n")
    print(report.table(["Case", "Server", "Requests/s", "The first over this"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
