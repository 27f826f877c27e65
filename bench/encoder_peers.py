"""The peers of the encoder benchmark, from texts to normalised mean embeddings, in process."""

import math
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from encoder_graphs import onnx_runtime_graph
from encoder_model import Model
from numpy.typing import NDArray
from runs import progress
from serving import Vectors, normalised

ONNX_RUNTIME, OPENVINO = "ONNX Runtime", "OpenVINO"
FIRST_TOKENS, FEWEST_TOKENS, MOST_TOKENS = 512, 64, 8192  # in a batch, for the search
# About what one more run costs, so that a small sample is padded no more than a large one.
MOST_PADDING = 32

Infer = Callable[[dict[str, NDArray[np.int64]]], Vectors]


@dataclass(frozen=True)
class Setting:
    peer: str
    precision: str = "f32"
    rows: int = 0  # of a batch in arrival order; 0 sorts by length
    tokens: int = FIRST_TOKENS  # the most in a sorted batch, padding included
    stream_per_core: bool = False
    optimized: bool = False  # by ONNX Runtime's transformers optimizer

    def __str__(self) -> str:
        batches = f"batches of up to {self.tokens:,} tokens sorted by length"
        if self.rows:
            batches = f"batches of {self.rows} in arrival order"
        cores = "one stream per core" if self.stream_per_core else "one run at a time on all cores"
        return f"{batches}, {cores}" + (", transformers optimizer" if self.optimized else "")

    def engine(self) -> "Setting":
        """Equal for settings that can share a loaded model."""
        return replace(self, rows=0, tokens=0)


@dataclass(frozen=True)
class Turn:
    sentences_per_s: float  # 0 if it was given up
    median_batch_ms: float  # for a setting in arrival order, tokenising included
    embeddings: Vectors


def open_onnx_runtime(setting: Setting, model: Model, streams: int, threads: int) -> list[Infer]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    graph = onnx_runtime_graph(model, setting.optimized, setting.precision)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads // streams
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    types = {i.name: np.dtype(i.type[len("tensor(") : -1]) for i in session.get_inputs()}
    first = [session.get_outputs()[0].name]

    def infer(feed: dict[str, NDArray[np.int64]]) -> Vectors:
        inputs = {name: feed[name].astype(dtype, copy=False) for name, dtype in types.items()}
        hidden: Vectors = session.run(first, inputs)[0]
        return hidden

    # Runs on one session may overlap, and so share one copy of the weights.
    return [infer] * streams


def open_openvino(setting: Setting, model: Model, streams: int, threads: int) -> list[Infer]:
    # Its model converter, which is not needed, reports usage to its makers when imported.
    modules: dict[str, Any] = sys.modules
    modules["openvino.tools.ovc"] = None
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": setting.precision,
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = openvino.Core().compile_model(str(model.graph), "CPU", settings)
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


def sorted_batches(lengths: Sequence[int], most_tokens: int) -> list[list[int]]:
    batches: list[list[int]] = []
    padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        width = lengths[batches[-1][0]] if batches else 0
        padding += width - lengths[index]
        if not batches or padding > MOST_PADDING or width * (len(batches[-1]) + 1) > most_tokens:
            batches.append([])
            padding = 0
        batches[-1].append(index)
    return batches


class Peer:
    """Keeps its models loaded between turns."""

    def __init__(self, model: Model, texts: Sequence[str]) -> None:
        self.model, self.texts = model, texts
        self.tokenize = model.tokenizer()
        self.cores = len(os.sched_getaffinity(0))
        self.threads = ThreadPoolExecutor(self.cores)
        self.engines: dict[Setting, list[Infer]] = {}

    def streams(self, setting: Setting) -> list[Infer]:
        key = setting.engine()
        if key not in self.engines:
            count = self.cores if setting.stream_per_core else 1
            self.engines[key] = OPEN[setting.peer](setting, self.model, count, self.cores)
        return self.engines[key]

    def one_pass(self, setting: Setting) -> Iterator[tuple[list[int], list[list[int]]]]:
        """Each batch's places among the texts, and its tokens."""
        if setting.rows:
            for first in range(0, len(self.texts), setting.rows):
                rows = self.tokenize(self.texts[first : first + setting.rows])
                yield list(range(first, first + len(rows))), rows
            return
        tokens = self.tokenize(self.texts)
        for batch in sorted_batches([len(row) for row in tokens], setting.tokens):
            yield batch, [tokens[index] for index in batch]

    def turn(self, setting: Setting, seconds: float, slowest: float = 0) -> Turn:
        """Whole passes for about `seconds`. It gives up once it is sure to do fewer than `slowest`
        sentences a second."""
        streams, lock = self.streams(setting), threading.Lock()
        embeddings = np.empty((len(self.texts), self.model.hidden), np.float32)
        batch_seconds: list[float] = []
        patience = len(self.texts) / slowest if slowest else math.inf
        start, sentences = time.perf_counter(), 0

        def passes() -> Iterator[tuple[list[int], list[list[int]]]]:
            nonlocal sentences
            done = 0
            while done == 0 or (time.perf_counter() - start) * (done + 0.5) / done < seconds:
                done += 1
                for batch in self.one_pass(setting):
                    if time.perf_counter() - start > done * patience:
                        sentences = 0
                        return
                    yield batch
                sentences += len(self.texts)

        batches = passes()

        def work(infer: Infer) -> float:
            while True:
                begun = time.perf_counter()
                with lock:
                    batch = next(batches, None)
                if batch is None:
                    return begun - start
                embeddings[batch[0]] = embed_batch(infer, batch[1])
                batch_seconds.append(time.perf_counter() - begun)

        # The mean, so that a stream that waits for another's last batch is not counted as slow.
        elapsed = statistics.fmean(self.threads.map(work, streams))
        return Turn(sentences / elapsed, 1e3 * statistics.median(batch_seconds or [0]), embeddings)

    def search(self, peer: str, precision: str, seconds: float) -> Setting:
        """Changes one thing at a time, for as long as that helps, and keeps the best loaded."""
        best, best_rate = Setting(peer, precision, stream_per_core=True), 0.0

        def improves(setting: Setting) -> bool:
            nonlocal best, best_rate
            # OpenVINO compiles for each new shape. ONNX Runtime is warm after a few runs.
            self.turn(setting, 0, best_rate / 3 if peer == OPENVINO else len(self.texts) / 0.2)
            rate = self.turn(setting, seconds, 0.95 * best_rate).sentences_per_s
            outcome = f"{rate:,.0f} sentences/s" if rate else "slower"
            progress(f"  {peer} {precision}, {setting}: {outcome}")
            if rate <= best_rate:
                return False
            best, best_rate = setting, rate
            return True

        improves(best)
        if peer == ONNX_RUNTIME:
            improves(replace(best, optimized=True))
        while best.tokens > FEWEST_TOKENS and improves(replace(best, tokens=best.tokens // 2)):
            pass
        while FIRST_TOKENS <= best.tokens < MOST_TOKENS and improves(
            replace(best, tokens=best.tokens * 2)
        ):
            pass
        if self.cores > 1:
            improves(replace(best, stream_per_core=False, tokens=best.tokens * self.cores))
        self.engines = {best.engine(): self.streams(best)}
        return best


_peers: list[Peer] = []  # the one of this process


def start(model: Model, texts: Sequence[str], parallel_tokenizer: bool) -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = str(parallel_tokenizer).lower()
    _peers.append(Peer(model, texts))


def call(method: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a method of Peer, and returns once the process is idle: thread pools spin for a while,
    which must not fall in another's turn."""
    result = method(_peers[0], *arguments)
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.03)
        if time.process_time() - before < 0.002:
            break
    return result
