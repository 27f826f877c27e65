"""The peers of the encoder benchmark, from texts to normalised mean embeddings, in process."""

import multiprocessing
import os
import queue
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from encoder_model import Model
from numpy.typing import NDArray
from serving import Vectors, normalised

ONNX_RUNTIME, OPENVINO = "ONNX Runtime", "OpenVINO"

Infer = Callable[[dict[str, NDArray[np.int64]]], Vectors]


@dataclass(frozen=True)
class Setting:
    peer: str
    batch: int
    sorted_by_length: bool
    stream_per_core: bool = False

    def __str__(self) -> str:
        order = "sorted by length" if self.sorted_by_length else "in arrival order"
        cores = "one stream per core" if self.stream_per_core else "one run at a time on all cores"
        return f"batches of {self.batch} {order}, {cores}"


@dataclass(frozen=True)
class Turn:
    sentences_per_s: float
    median_batch_ms: float  # for a setting in arrival order, tokenising included
    embeddings: Vectors


def open_onnx_runtime(graph: Path, streams: int, threads: int) -> list[Infer]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    first = [session.get_outputs()[0].name]
    # Runs on one session may overlap, and so share one copy of the weights.
    return [lambda feed: session.run(first, {name: feed[name] for name in names})[0]] * streams


def open_openvino(graph: Path, streams: int, threads: int) -> list[Infer]:
    # Its model converter, which is not needed, reports usage to its makers when imported.
    modules: dict[str, Any] = sys.modules
    modules["openvino.tools.ovc"] = None
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = openvino.Core().compile_model(str(graph), "CPU", settings)
    names = [each.get_any_name() for each in compiled.inputs]

    def open_stream() -> Infer:
        request = compiled.create_infer_request()

        def infer(feed: dict[str, NDArray[np.int64]]) -> Vectors:
            inputs = {name: feed[name] for name in names}
            hidden: Vectors = request.infer(inputs, share_inputs=True, share_outputs=True)[0]
            return hidden

        return infer

    return [open_stream() for _ in range(streams)]


OPEN = {ONNX_RUNTIME: open_onnx_runtime, OPENVINO: open_openvino}


def embed_batch(infer: Infer, rows: Sequence[list[int]]) -> Vectors:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask, types = np.zeros_like(ids), np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
        mask[index, : len(row)] = 1
    hidden = infer({"input_ids": ids, "attention_mask": mask, "token_type_ids": types})
    # Once normalised, the sum over the tokens equals their mean.
    return normalised(np.matmul(mask[:, None, :].astype(np.float32), hidden)[:, 0])


class Peer:
    def __init__(self, setting: Setting, model: Model) -> None:
        cores = len(os.sched_getaffinity(0))
        if not setting.sorted_by_length:
            # A small batch gains nothing from threads that compete with the peer's own.
            os.environ["TOKENIZERS_PARALLELISM"] = "false"
        self.setting = setting
        self.width = model.hidden
        self.tokenize = model.tokenizer()
        self.streams = OPEN[setting.peer](
            model.graph, cores if setting.stream_per_core else 1, cores
        )
        self.threads = ThreadPoolExecutor(len(self.streams))
        self.batch_seconds: list[float] = []

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One whole pass."""
        size = self.setting.batch
        order = list(range(len(texts)))
        tokens = self.tokenize(texts) if self.setting.sorted_by_length else None
        if tokens:
            # Longest first, so that the streams finish together.
            order.sort(key=lambda index: -len(tokens[index]))
        batches: queue.SimpleQueue[list[int]] = queue.SimpleQueue()
        for first in range(0, len(order), size):
            batches.put(order[first : first + size])
        for _ in self.streams:
            batches.put([])
        embeddings = np.empty((len(texts), self.width), np.float32)

        def work(infer: Infer) -> None:
            while batch := batches.get():
                start = time.perf_counter()
                if tokens:
                    rows = [tokens[index] for index in batch]
                else:
                    rows = self.tokenize([texts[index] for index in batch])
                embeddings[batch] = embed_batch(infer, rows)
                self.batch_seconds.append(time.perf_counter() - start)

        list(self.threads.map(work, self.streams))
        return embeddings


def measure(setting: Setting, model: Model, texts: Sequence[str], seconds: float) -> Turn:
    """After a pass that warms every cache of shapes, times whole passes for at least `seconds`."""
    peer = Peer(setting, model)
    embeddings = peer.embed(texts)
    peer.batch_seconds.clear()
    start, passes, elapsed = time.perf_counter(), 0, 0.0
    while elapsed < seconds:
        peer.embed(texts)
        passes += 1
        elapsed = time.perf_counter() - start
    median_ms = 1e3 * statistics.median(peer.batch_seconds)
    return Turn(passes * len(texts) / elapsed, median_ms, embeddings)


def take_turn(setting: Setting, model: Model, texts: Sequence[str], seconds: float) -> Turn:
    """Measures in a new process, so that no thread of this peer spins during another's turn."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, setting, model, texts, seconds).result()
