"""Tiny pipelines for the protocol's tests, and ways to watch the server that runs them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from harness import PATIENCE_S, Client, Reply, Server, to_wire

WIDE_ROW = 1 << 16  # floats
HELD_ROWS = 8

CONFIGS = {
    "double": """
inputs: {x: {dtype: float32, shape: [rows, 2]}}
nodes:
  twice: {op: scale, input: x, factor: 2}
  next: {op: scale, input: x, bias: 1}
outputs: {twice: twice, next: next}
""",
    "echo": """
inputs: {text: {dtype: string, shape: [rows]}}
nodes: {same: {op: identity, input: text}}
outputs: {text: same}
""",
    # A small request earns a large reply.
    "wide": """
inputs: {id: {dtype: int64, shape: [rows]}}
constants: {table: {file: table.npy}}
nodes: {row: {op: lookup_table, inputs: [table, id]}}
outputs: {row: row}
""",
    # These two answer nothing until a batch is full, which keeps requests open without timing.
    "held": f"""
inputs: {{x: {{dtype: float32, shape: [rows]}}}}
nodes: {{y: {{op: scale, input: x, factor: 2, group: all}}}}
outputs: {{y: y}}
groups: {{all: {{batch: {{max_rows: {HELD_ROWS}, wait: 600s}}}}}}
""",
    "batched": f"""
inputs: {{id: {{dtype: int64, shape: [rows]}}}}
constants: {{table: {{value: [[10], [11], [12]], dtype: float32}}}}
nodes: {{row: {{op: lookup_table, inputs: [table, id], group: all}}}}
outputs: {{row: row}}
groups: {{all: {{batch: {{max_rows: {HELD_ROWS}, wait: 600s}}}}}}
""",
}


def target(folder: Path, name: str) -> Path:
    if name == "wide":
        np.save(folder / "table.npy", np.arange(2 * WIDE_ROW, dtype=np.float32).reshape(2, -1))
    path = folder / f"{name}.yaml"
    path.write_text("version: 1" + CONFIGS[name])
    return path


def serve(folder: Path, names: str, *flags: object) -> Server:
    return Server(*(target(folder, name) for name in names.split()), *flags)


def infer_bytes(request_id: int, pipeline: str, inputs: Any, *options: Any) -> bytes:
    message = [0, request_id, "infer", [pipeline, inputs, *options]]
    return bytes(msgpack.packb(message, default=to_wire))


def replies_until_end(client: Client) -> list[Reply]:
    replies = []
    try:
        while True:
            replies.append(client.receive())
    except EOFError:
        return replies


def code_of(reply: Reply) -> str:
    return reply.error["code"] if reply.error else "ok"


def stats_when(watcher: Client, condition: Callable[[Any], object]) -> Any:
    """Asks for `stats` until they meet the condition. Every answer must balance."""
    give_up = time.monotonic() + PATIENCE_S / 4
    while True:
        stats = watcher.call("stats")
        for counters in stats["pipelines"].values():
            ends = ("answered", "failed", "dropped", "in_flight")
            assert counters["accepted"] == sum(counters[end] for end in ends), stats
        if condition(stats):
            return stats
        assert time.monotonic() < give_up, stats
        time.sleep(0.005)


def count_reaches(watcher: Client, pipeline: str, counter: str, value: int) -> Any:
    stats = stats_when(watcher, lambda stats: stats["pipelines"][pipeline][counter] >= value)
    return stats["pipelines"][pipeline]
