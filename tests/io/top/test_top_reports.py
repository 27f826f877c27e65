"""`sluice top` on reports that are made up: exact figures, and what no server of today sends."""

import http.server
import json
import random
import re
import socketserver
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import msgpack
import pytest
from console import PLAIN_ENVIRONMENT, Console

from harness import sluice

ESCAPES = "\x1b]0;x\x07\x9b2J\n\u2066"


def made_up(name="fused", cores=64):
    now = {
        "requests_per_s": 1234.4,
        "rows_per_s": 2.5e6,
        "tokens_per_s": 999.7,
        "errors_per_s": 1 / 3,
        "batch_rows": 12.54,
        "p50_waiting_us": 0.25,
        "p50_computing_us": 999.5,
        "p99_waiting_us": 1.5e6,
        "p99_computing_us": 20_000,
    }
    bottleneck = {"kind": "stage", "stage": 9, "sentence": f"Stage {name}9 holds it back."}
    recent = now | {"row_us": 20, "stages": [{"use": 0.97}] * 12, "bottleneck": bottleneck}
    stage = {"device": "opencl:0", "cores": [0, 1, 2, 8], "waiting": 64, "capacity": 256}
    stages = [
        stage | {"name": f"{name}{i}", "node_us": [1000 * i], "node_rows": 10} for i in range(12)
    ]
    nodes = [{"name": f"{name}.{i}", "op": "linear", "fused": ["a", "b", "c"]} for i in range(12)]
    nodes[10]["name"] = "model/encoder/layer.10/" + "dense/" * 20 + "Add"
    threads = [f"core {i}" for i in range(cores)] + ["loop"]
    history = {
        "time_s": [1, 2, 3],
        "resident_bytes": [1, 2, 3],
        "threads": [{"name": thread, "use": [0.5] * 3} for thread in threads],
        "pipelines": {
            name: {key: [0, value / 2, value] for key, value in now.items()}
            | {"errors_per_s": {"deadline": [0, 1, 0], "overloaded": [0, 1, 1]}}
        },
    }
    stats = {
        "pipelines": {name: {"tokens": 1, "reloads": 0}, "plain": {}},
        "errors": {name: {"deadline": 1500, "overloaded": 2}},
        "stages": {name: stages},
        "recent": {name: recent, "plain": {"row_us": 50}},
        "process": {"start_s": 1, "uptime_s": 3725, "resident_bytes": 3 << 20},
        "history": history,
    }
    plan = {"name": name, "written_nodes": 36, "planned_nodes": 12, "unfused_twin": "plain"}
    plan["stages"] = [{"nodes": [node]} for node in nodes]
    return {"stats": stats, "plans": {"pipelines": [plan]}}


class Web(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked += map(float, parse_qs(url.query).get("since", []))
        body = json.dumps(self.server.reports[url.path.removeprefix("/")]).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)


class OlderSocket(socketserver.BaseRequestHandler):
    """It has no `plans`, and its `stats` takes no parameter."""

    def handle(self):
        unpacker = msgpack.Unpacker()
        while data := self.request.recv(4096):
            unpacker.feed(data)
            for _, tag, method, parameters in unpacker:
                code = "not_found" if method != "stats" else parameters and "invalid_input"
                reply = [{"code": code}, None] if code else [None, self.server.reports["stats"]]
                self.request.sendall(msgpack.packb([1, tag, *reply]))


@contextmanager
def serving(handler, reports):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.reports, server.asked = reports, []
        server.address = f"{'http://' * (handler is Web)}127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def report(server):
    done = sluice("top", "--connect", server.address, env=PLAIN_ENVIRONMENT)
    assert done.returncode == 0 or "not Sluice's stats" in done.stderr, done.stderr
    assert all(line.isprintable() for line in done.stdout.split("\n"))
    return done.stdout


def test_every_figure_is_the_servers():
    with serving(Web, made_up()) as server:
        text = re.sub("·+", "", re.sub(" +", " ", report(server)))
    for part in [
        "memory 3 MiB ▃▄▆ up 1:02:05",
        f"cores {'▄' * 64} 50% loop",
        " fused 1,234 2.50 M 1.52 s 0.33 fused9 ▁▄▆\n",
        "Stage fused9 holds it back.\n",
        "36 nodes run as 12. 2.50× as fast as plain: 20.0 µs a row, not 50.0 µs",
        "requests/s 1,234 ▁▄▆ peak 1,234",
        "tokens/s 1,000 ",
        "rows/batch 12.5 ",
        "p50 1.00 ms ▁▄▆ waiting 250 ns computing 1.00 ms\n",
        "errors/s 0.33 ▁▆▄ 1,500 deadline 2 overloaded\n",
        "▸ fused9 opencl:0 0-2,8 ",
        " 64/256 ◂ bottleneck\n",
        "NODE 10/11 OP FUSED PER ROW SHARE\n fused.11 linear 3 1.10 ms ",
        " 17%\n …layer.10/dense/",
    ]:
        assert part in text, text


def test_the_history_continues_and_the_bottleneck_stays_in_sight():
    with serving(Web, made_up()) as server, Console("--connect", server.address) as console:
        console.wait_for("^requests/s .*·▁▄▆ ")
        assert "▸ fused9" in console.text and "fused0" not in console.text
        later = made_up()
        later["stats"]["history"]["time_s"] = [4, 5, 6]
        server.reports = later
        console.wait_for("^requests/s .*·▁▄▆▁▄▆ ")
        assert server.asked[0] == 0 and 3 <= server.asked[-1] < 4
        console.type("q")
        assert console.wait_for_exit() == 0


def test_an_older_server_gives_its_totals():
    odd = {b"\xff": float("nan"), 1: msgpack.ExtType(1, b""), "answered": 12, "failed": 3}
    with serving(OlderSocket, {"stats": {"pipelines": {"old": odd}}}) as server:
        assert re.search(r"no rates.*\s+answered +12\nfailed +3\ndropped +–", report(server))


def spoiled(value, chance):
    if chance.random() < 0.04:
        junk = [
            None,
            -1,
            0,
            1e300,
            1e17,
            1e-300,
            True,
            "",
            ESCAPES * 99,
            "模" * 999,
            [],
            {},
            [[{}]],
        ]
        return chance.choice(junk)
    if isinstance(value, dict):
        return {key: spoiled(inner, chance) for key, inner in value.items()}
    return [spoiled(inner, chance) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize(
    "name", ["fused", ESCAPES + "模\u0301\ufe0f" * 60], ids=["short", "hostile"]
)
def test_odd_reports_stay_text(name):
    with serving(Web, None) as server:
        for seed in range(6):
            chance = random.Random(f"{name}{seed}")
            reports = made_up(name, cores=seed**3)
            server.reports = {key: spoiled(part, chance) for key, part in reports.items()}
            report(server)
