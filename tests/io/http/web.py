"""Plain HTTP, for what the real clients cannot express, and small pipelines to serve."""

import http.client
import json
import socket
import time
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from harness import PATIENCE_S, Server

HELD_ROWS = 4
CONFIGS = {
    "double": """
inputs: {x: {dtype: float32, shape: [rows, 2]}}
nodes:
  twice: {op: scale, input: x, factor: 2}
  ratio: {op: div, inputs: [x, x]}
outputs: {twice: twice, ratio: ratio}
""",
    "total": """
inputs: {x: {dtype: int64, shape: [rows]}}
state: {before: {dtype: int64, shape: [rows], next: sum}}
nodes: {sum: {op: add, inputs: [before, x]}}
outputs: {sum: sum}
""",
    # It answers nothing until a batch is full, which keeps requests open without timing.
    "held": f"""
inputs: {{x: {{dtype: float32, shape: [rows, 2]}}}}
nodes: {{twice: {{op: scale, input: x, factor: 2, group: all}}}}
outputs: {{twice: twice}}
groups: {{all: {{batch: {{max_rows: {HELD_ROWS}, wait: 600s}}}}}}
""",
}
ONE_ROW = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}]}


def target(folder, name):
    path = folder / f"{name}.yaml"
    path.write_text(CONFIGS[name])
    return path


def serve(folder, names, *more, **options):
    targets = [target(folder, name) for name in names.split()]
    return Server(*targets, *more, "--http", "127.0.0.1:0", **options)


def no_constants(word):
    raise ValueError(f"{word} is not JSON")


class Answer(NamedTuple):
    status: int
    headers: Any
    body: bytes

    def json(self):
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body.decode(), parse_constant=no_constants)

    def value(self):
        assert self.status == 200, self.body
        return self.json()


def connect(url):
    return http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE_S)


def send(connection, path, body=None, headers=None, method=None):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
    return connection


def receive(connection):
    response = connection.getresponse()
    return Answer(response.status, response.headers, response.read())


def ask(server, path, body=None, headers=None, method=None):
    connection = connect(getattr(server, "url", server))
    try:
        return receive(send(connection, path, body, headers, method))
    finally:
        connection.close()


def raw_socket(server):
    parts = urlsplit(server.url)
    return socket.create_connection((parts.hostname, parts.port), PATIENCE_S)


def stats_when(server, condition):
    give_up = time.monotonic() + PATIENCE_S / 4
    while not condition(stats := ask(server, "/stats").value()):
        assert time.monotonic() < give_up, stats
        time.sleep(0.005)
    return stats


def count_reaches(server, pipeline, counter, value):
    stats = stats_when(server, lambda stats: stats["pipelines"][pipeline][counter] == value)
    return stats["pipelines"][pipeline]
