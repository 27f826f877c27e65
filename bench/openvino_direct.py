"""OpenVINO's side of its benchmark, where it is given batches of token ids."""

import importlib.util
import time
from pathlib import Path

import numpy as np
from encoder_peers import Infer, Peer, Setting
from numpy.typing import NDArray
from serving import Failure


def libraries() -> Path:
    """The wheel's folder of them, found without importing it."""
    spec = importlib.util.find_spec("openvino")
    if not spec or not spec.origin:
        raise Failure("the package `openvino` is not installed")
    return Path(spec.origin).parent / "libs"


def rows_per_s(
    peer: Peer, setting: Setting, feed: dict[str, NDArray[np.int64]], seconds: float
) -> float:
    def work(infer: Infer) -> float:
        infer(feed)
        start, batches = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            infer(feed)
            batches += 1
        return batches * len(feed["input_ids"]) / elapsed

    return sum(peer.threads.map(work, peer.streams(setting)))
