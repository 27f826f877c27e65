"""Without memory, a server gives each request its usual answer or one error, or closes its
connection. With memory again, it answers as usual."""

import http.client
import json
import os
import re
import select
import signal
import socket
from contextlib import closing, suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
import starved_targets as targets
from starving import Starved, alike

from harness import PATIENCE_S, Client, from_wire

REFUSED, RESET = object(), object()


def plain(value):
    """With lists for tensors."""
    if not isinstance(value, dict):
        return value
    if value.keys() == {"dtype", "shape", "data"}:
        return from_wire(value).tolist()
    return {key: plain(item) for key, item in value.items()}


def converse(server, calls, meanwhile=lambda: None):
    """Sends all calls on one connection. Returns their results, and the notifications."""
    replies, notices, unpacker = {}, [], msgpack.Unpacker()

    def hear():
        # A new connection waits for memory, so that comes back when the server falls silent.
        if not select.select([client.socket], [], [], 0.02)[0]:
            server.relent()
        unpacker.feed(data := client.socket.recv(1 << 16))
        for kind, *fields in unpacker:
            if kind == 2:
                notices.append(plain(fields[1][0]))
                continue
            number, error, result = fields
            assert number not in replies, f"a second reply to {number}"
            if error and error["code"] != "stream_reset":
                assert error["code"] == "overloaded" and "memory" in error["message"], error
                replies[number] = REFUSED
            else:
                replies[number] = RESET if error else plain(result)
        return data

    with suppress(ConnectionError), Client(server.address) as client:
        for call in calls:
            client.send(*call)
        while len(replies) < len(calls) and hear():
            pass
        meanwhile()
        with suppress(OSError):  # it is closed already
            client.socket.shutdown(socket.SHUT_WR)
        while hear():
            pass
    return [replies.get(number + 1, REFUSED) for number in range(len(calls))], notices


def ask(server, path, body=None, kind="application/json"):
    data = json.dumps(body) if isinstance(body, dict) else body
    with closing(http.client.HTTPConnection(server.web, timeout=PATIENCE_S)) as connection:
        try:
            connection.request(
                "GET" if body is None else "POST", path, data, {"Content-Type": kind}
            )
            response = connection.getresponse()
            text = response.read().decode()
        except ConnectionError:
            return REFUSED
    if response.status != 200:
        assert "memory" in text, f"{path}: {response.status} {text}"
        return REFUSED
    return json.loads(text) if "json" in response.getheader("Content-Type", "") else text


def requests(server):
    """Plain values and tensors; cut into parts; and so large that a worker parses them."""
    words = {"name": ["lock", "weir"], "x": [[1, 2], [3, 4.5]]}
    large = {"name": ["gate" * 100_000], "x": np.ones((1, 2), np.float32)}
    calls = [
        ("infer", "ranking", {"user": [1]}, {"timeout_ms": 1000 * PATIENCE_S}),
        ("infer", "ranking", {"user": np.arange(6)}, {"outputs": ["title"]}),
        ("infer", "table", words),
        ("infer", "table", large),
        ("describe",),
    ]
    return converse(server, calls)[0]


def streams(server):
    """A message that fails leaves the state as it was, unless a later one is told of a reset."""
    pairs = [[1, 2], [10, 20, 30, 40], [200, 300], [4000, 5000]]
    calls = [("infer", "totals", {"x": x}, {"stream": "s", "end": x is pairs[-1]}) for x in pairs]
    results, total = converse(server, calls)[0], 0
    for x, result in zip(pairs, results, strict=True):
        if result is RESET:
            assert REFUSED in results
            total = 0
        elif result is not REFUSED:
            assert result == {"sum": (total + np.cumsum(x)[1::2]).tolist()}, results
            total += sum(x)
    return [REFUSED if result in (REFUSED, RESET) else "right" for result in results]


def subscription(server):
    """A result that does not come is counted as lost, or the subscriber is told that it failed."""
    results = []

    def publish():
        results.extend(converse(server, [("infer", "ranking", {"user": [n]}) for n in (1, 2)])[0])

    (name,), notices = converse(server, [("subscribe", "ranking")], publish)
    heard = [notice["outputs"] for notice in notices]
    assert all(outputs in results or REFUSED in results for outputs in heard), notices
    return [name, *(results or [REFUSED] * 2), "both" if len(heard) == 2 else REFUSED]


def reload(server):
    start = len(server.log)
    os.kill(server.pid, signal.SIGHUP)
    outcome = server.logged("reloaded|the reload failed", start)[0]
    assert outcome == "reloaded" or "memory" in server.log[start:], "it gives another reason"
    return [outcome if outcome == "reloaded" else REFUSED, *streams(server)]


def outline(value):
    """The keys of statistics, whose figures vary, but for those that only errors bring."""
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items() if key not in ("errors", "http")}
    return value if value is REFUSED else "figures"


def statistics(server):
    metrics = ask(server, "/metrics")
    return [
        outline(converse(server, [("stats",)])[0][0]),
        outline(ask(server, "/stats")),
        outline(ask(server, "/plans")),
        metrics if metrics is REFUSED else re.findall(r"^# TYPE .*", metrics, re.M),
    ]


def inference_protocol(server):
    name = {"name": "name", "datatype": "BYTES", "shape": [1], "data": ["lock"]}
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
    return [
        ask(server, "/v2/models/table/infer", {"id": "a", "inputs": [name, x]}),
        ask(server, "/v2/repository/index", {}),
        *(ask(server, path) for path in ["/v2", "/v2/models/table", "/v2/models/table/config"]),
        *(ask(server, path) for path in ["/health", "/", "/dashboard/main.js"]),
    ]


def text_routes(server):
    models = ask(server, "/v1/models")
    return [
        ask(server, "/v1/embeddings", {"input": ["a lock", "weir"], "model": "encoder"}),
        ask(server, "/embed", {"inputs": "a gate"}),
        ask(server, "/tokenize", {"inputs": ["a gate"]}),
        ask(server, "/similarity", {"inputs": {"source_sentence": "a", "sentences": ["b"]}}),
        outline(ask(server, "/info")),
        outline(models),
    ]


def reranking(server):
    return [
        ask(server, "/rerank", {"query": "a", "texts": ["lock", "weir"], "return_text": True}),
        ask(server, "/predict", {"inputs": "a gate"}),
    ]


def upload(server):
    return [ask(server, "/infer", Path("pictures/a.jpg").read_bytes(), "image/jpeg")]


SERVED = {
    requests: [targets.ranking, targets.table],
    streams: [targets.totals],
    subscription: [targets.ranking],
    reload: [targets.totals],
    statistics: [targets.totals],
    inference_protocol: [targets.table],
    text_routes: [targets.encoder],
    reranking: [lambda: targets.encoder(labels=["fit"])],
    upload: [targets.classifier],
}


@pytest.mark.parametrize("talk", SERVED)
def test_a_starved_server(talk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = []

    def scenario():
        server.begin()
        server.address = server.logged(r"listening on (.+)\n")[1]
        server.web = server.logged(r"serving HTTP on http://([\d.:]+)")[1]
        with server.starving():
            answers = talk(server)
        if not server.failing:
            assert REFUSED not in answers
            usual.extend(answers)
        for answer, want in zip(answers, usual, strict=True):
            assert answer is REFUSED or alike(answer, want), f"another answer: {answer}"[:2000]
        assert alike(talk(server), usual), "it has not recovered"
        os.kill(server.pid, signal.SIGTERM)
        assert server.end() == 0 and " accepted " in server.log

    served = [write()[0] for write in SERVED[talk]]
    with Starved("serve", *served, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0") as server:
        server.sweep(scenario)
