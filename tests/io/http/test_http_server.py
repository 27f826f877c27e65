"""Connections, limits, the shared budget, and a server's life from loading to its end."""

import contextlib
import gzip
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import web

from harness import BINARY, PATIENCE_S, SANITIZER_REPORT, Server, sluice

INFER, HELD = "/v2/models/double/infer", "/v2/models/held/infer"
LIMIT = 1 << 20
BODY = json.dumps(web.ONE_ROW).encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = ("--max-message-size", "1MiB", "--max-values", 1000, "--max-header-size", "2KiB")
    folder = tmp_path_factory.mktemp("http")
    with web.serve(folder, "double held", *limits, "--memory", "16MiB") as running:
        yield running


def twice(answer):
    return answer.value()["outputs"][0]["data"]


def head(path, length, *more):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *more]
    return "\r\n".join([*lines, "", ""]).encode()


def curl(*arguments):
    command = ["curl", "-sS", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def test_curl_with_a_file_as_windows_saves_it(server, tmp_path):
    text = json.dumps(web.ONE_ROW, indent=2).replace("\n", "\r\n") + "\r\n"
    (tmp_path / "body.json").write_text(text, encoding="utf-8-sig")
    for header in "Expect: 100-continue", "Transfer-Encoding: chunked":
        done = curl("-H", header, "--data-binary", f"@{tmp_path}/body.json", server.url + INFER)
        assert json.loads(done.stdout)["outputs"][0]["data"] == [2, 4], done.stderr


def test_keep_alive_and_pipelining(server):
    with web.raw_socket(server) as connection:
        bodies = [json.dumps(web.ONE_ROW | {"id": str(i)}).encode() for i in range(50)]
        last = head("/nowhere", 0, "Connection: close")
        connection.sendall(b"".join(head(INFER, len(body)) + body for body in bodies) + last)
        replies = connection.makefile("rb").read().decode()
    assert re.findall(r'"id":"(\d+)"', replies) == [str(i) for i in range(50)]


@pytest.mark.parametrize(
    ("method", "path", "status", "allowed", "keys"),
    [
        ("GET", INFER, 405, "POST", ["error"]),
        ("POST", "/v2/health/live", 405, "GET, HEAD", ["error"]),
        ("DELETE", "/", 405, "GET, HEAD, POST", ["error", "error_type"]),
        ("GET", "/v2/nothing", 404, None, ["error"]),
        ("GET", "/../../etc/passwd", 404, None, ["error", "error_type"]),
        ("GET", "/%ff%22%3cb%3e", 404, None, ["error", "error_type"]),
        ("POST", "/v2/repository/models/double/load", 404, None, ["error"]),
    ],
)
def test_wrong_routes_and_methods(server, method, path, status, allowed, keys):
    answer = web.ask(server, path, method=method)
    assert (answer.status, answer.headers["Allow"], list(answer.json())) == (status, allowed, keys)


def test_health(server):
    for path in "/health", "/health/", "/health?probe=1", "/v2/health/ready":
        assert web.ask(server, path)[::2] == web.ask(server, path, method="HEAD")[::2] == (200, b"")


def test_a_body_may_reach_the_limit_but_not_pass_it(server):
    assert twice(web.ask(server, INFER, BODY.ljust(LIMIT))) == [2, 4]
    packed = {"Content-Encoding": "gzip"}
    members = gzip.compress(BODY) + gzip.compress(b" " * (LIMIT - len(BODY)))
    assert twice(web.ask(server, INFER, members, packed)) == [2, 4]
    for body, headers in [
        (BODY.ljust(LIMIT + 1), {}),
        (BODY.ljust(20 * LIMIT), {}),  # more than the sockets' buffers, and sent before reading
        (iter([BODY, b" " * LIMIT]), {}),
        (gzip.compress(BODY.ljust(LIMIT + 1)), packed),
    ]:
        answer = web.ask(server, INFER, body, headers)
        assert answer.status == 413 and "limit of 1" in answer.json()["error"]


def test_a_large_body_is_refused_before_it_is_sent(server):
    with web.raw_socket(server) as connection:
        connection.sendall(head(INFER, 1 << 40, "Expect: 100-continue"))
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"[" + b"0," * 1000 + b"0]", {}, 413, "more than 1000 values"),
        (BODY, {"Cookie": "x" * 2048}, 431, "headers are larger"),
        (BODY, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (BODY, {"Content-Encoding": "gzip"}, 400, "cannot decompress"),
        (gzip.compress(BODY)[:-9], {"Content-Encoding": "gzip"}, 400, "ends too soon"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_limits_and_encodings(server, body, headers, status, cause):
    answer = web.ask(server, INFER, body, headers)
    assert answer.status == status and cause in answer.json()["error"]


def test_signs_in_strings_are_not_counted_and_huge_headers_get_an_answer(server):
    assert twice(web.ask(server, INFER, web.ONE_ROW | {"id": '\\"[,:' * 2000})) == [2, 4]
    assert web.ask(server, "/health", headers={"Cookie": "x" * 200_000}).status == 431


def test_http_and_the_socket_share_a_batch_and_its_counters(server):
    before = web.ask(server, "/stats").value()["pipelines"]["held"]
    waiting = [web.send(web.connect(server.url), HELD, BODY) for _ in range(web.HELD_ROWS - 1)]
    web.count_reaches(server, "held", "in_flight", len(waiting))
    assert server.connect().infer({"x": [[3, 4]]}, "held")["twice"].tolist() == [[6, 8]]
    assert [twice(web.receive(connection)) for connection in waiting] == [[2, 4]] * len(waiting)
    assert web.ask(server, HELD, {"inputs": []}).status == 400
    after = web.count_reaches(server, "held", "failed", before["failed"] + 1)
    assert [after[key] - before[key] for key in ("answered", "batches")] == [web.HELD_ROWS, 1]


def test_a_client_that_leaves_frees_all_that_it_held(server):
    dropped = web.ask(server, "/stats").value()["pipelines"]["held"]["dropped"]
    waiting = web.send(web.connect(server.url), HELD, BODY)
    with web.raw_socket(server) as uploading:
        uploading.sendall(head(INFER, LIMIT) + b" " * 100_000)
        web.stats_when(server, lambda stats: stats["buffers"]["intake_bytes"] == 100_000)
        web.count_reaches(server, "held", "in_flight", 1)
    waiting.close()
    web.count_reaches(server, "held", "dropped", dropped + 1)
    web.stats_when(server, lambda stats: stats["buffers"]["intake_bytes"] == 0)


def test_requests_beyond_the_budget_wait_and_all_get_their_own_answer(server):
    """Together they are six times the total for buffers."""

    def ask(number):
        x = np.full((100_000, 2), number, np.float32)
        entry = {
            "name": "x",
            "datatype": "FP32",
            "shape": x.shape,
            "parameters": {"binary_data_size": x.nbytes},
        }
        wanted = {"name": "twice", "parameters": {"binary_data": True}}
        start = json.dumps({"inputs": [entry], "outputs": [wanted]}).encode()
        headers = {"Inference-Header-Content-Length": str(len(start))}
        body = start + x.tobytes()
        if number % 3 == 0:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"
        answer = web.ask(server, INFER, iter([body]) if number % 2 else body, headers)
        return answer.body[-x.nbytes :] == (2 * x).tobytes()

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(ask, range(32)))
    web.stats_when(
        server,
        lambda stats: stats["buffers"]["intake_bytes"] == stats["buffers"]["answer_bytes"] == 0,
    )


def test_silent_clients_are_closed_but_waiting_ones_are_not(tmp_path):
    with web.serve(tmp_path, "held", "--idle-timeout", "1s") as server:
        waiting = web.send(web.connect(server.url), HELD, BODY)
        web.count_reaches(server, "held", "in_flight", 1)
        silent = [web.raw_socket(server) for _ in range(3)]
        silent[1].sendall(b"GET /hea")
        silent[2].sendall(head(HELD, 100) + b"{")
        assert [connection.recv(1) for connection in silent] == [b""] * 3
        server.connect().infer({"x": [[0, 0]] * (web.HELD_ROWS - 1)})
        assert twice(web.receive(waiting)) == [2, 4]


def test_a_new_connection_waits_for_a_descriptor(tmp_path):
    with web.serve(tmp_path, "double") as server, server.connect() as client:
        client.call("stats")
        before = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
        waiting = web.send(web.connect(server.url), INFER, BODY)
        server.wait_for_log("cannot accept an HTTP connection")
        assert client.infer({"x": [[1, 2]]})["twice"].tolist() == [[2, 4]]
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, before)
        assert twice(web.receive(waiting)) == twice(web.ask(server, INFER, BODY)) == [2, 4]
    assert server.log.count("cannot accept") == 1


def test_a_drain_answers_what_was_accepted_and_refuses_the_rest(tmp_path):
    with web.serve(tmp_path, "held double", "--log-level", "debug") as server:
        waiting = web.send(web.connect(server.url), HELD, BODY)
        web.count_reaches(server, "held", "in_flight", 1)
        uploading = web.raw_socket(server)
        uploading.sendall(head(INFER, len(BODY)) + BODY[:5])
        web.stats_when(server, lambda stats: stats["buffers"]["intake_bytes"] == 5)
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("draining")
        assert [web.ask(server, path).status for path in ("/health", "/v2/health/live")] == [
            503,
            200,
        ]
        uploading.sendall(BODY[5:])
        assert re.match(
            rb"HTTP/1.1 503.*Connection: close.*shutting down",
            uploading.makefile("rb").read(),
            re.S,
        )
        server.process.send_signal(signal.SIGTERM)
        answer = web.receive(waiting)
        assert answer.status == 503 and "shut down before" in answer.json()["error"]
        server.wait()
    assert re.search(r"debug: GET /health: 503 in [\d.]+ ms", server.log)


def test_a_sequence_stays_on_its_plan_through_a_reload(tmp_path):
    def step(key, **flags):
        inputs = [{"name": "x", "datatype": "INT64", "shape": [1], "data": [5]}]
        body = {"inputs": inputs, "parameters": {"sequence_id": key, **flags}}
        return twice(web.ask(server, "/v2/models/total/infer", body))

    with web.serve(tmp_path, "total") as server:
        assert step(1, sequence_start=True) == step(2, sequence_start=True) == [5]
        (tmp_path / "total.yaml").write_text(web.CONFIGS["total"].replace("add", "sub"))
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reloaded")
        assert [step(1), step(2, sequence_start=True), step(2)] == [[10], [-5], [-10]]
        assert step(1, sequence_end=True) == [15]
        server.wait_for_log("old plans have drained")


def test_health_is_503_while_loading(tmp_path):
    """The config is a pipe, so loading lasts until the test writes it."""
    os.mkfifo(config := tmp_path / "double.yaml")
    command = [BINARY, "serve", config, "--listen", "off", "--http", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            paths = [
                "/v2/health/live",
                "/health",
                "/v2/health/ready",
                "/stats",
                "/v2/models/double",
            ]
            assert [web.ask(url, path).status for path in paths] == [200, 503, 503, 503, 503]
            assert "loading" in web.ask(url, INFER, BODY).json()["error"]
            config.write_text(web.CONFIGS["double"])
            assert process.stderr.readline() == "sluice: ready\n"
            assert web.ask(url, "/health").status == 200 and twice(web.ask(url, INFER, BODY)) == [
                2,
                4,
            ]
        finally:
            process.terminate()
        assert not SANITIZER_REPORT.search(process.stderr.read())
    assert process.returncode == 0


def test_a_unix_socket(tmp_path):
    path = tmp_path / "http.sock"
    with Server(web.target(tmp_path, "double"), "--http", f"unix:{path}"):
        done = curl("--unix-socket", path, "-d", BODY.decode(), f"http://any-name{INFER}")
        assert json.loads(done.stdout)["outputs"][0]["data"] == [2, 4]
    assert not path.exists()


def default_port_taken():
    """Other tests' servers hold it for moments. One that keeps it serves as well as we would."""
    for _ in range(100):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", 7401))
        time.sleep(0.1)
    return contextlib.nullcontext()


def test_only_the_default_address_may_be_in_use(server, tmp_path):
    config = web.target(tmp_path, "double")
    done = sluice("serve", config, "--listen", "off", "--http", server.url.removeprefix("http://"))
    assert done.returncode == 1 and "Address already in use" in done.stderr
    with default_port_taken():
        config.write_text(web.CONFIGS["double"] + "sources: {rows: {kind: file, path: x.npy}}")
        np.save(tmp_path / "x.npy", np.ones((1, 2), np.float32))
        done = sluice("serve", config, "--listen", "off")
    assert "warning: serving no HTTP: cannot listen on 127.0.0.1:7401" in done.stderr
    assert done.returncode == 0 and "1 answered" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--http", "nowhere"], "--http: address 'nowhere'"),
        (["--http", "127.0.0.1:0"], "missing.yaml"),
        (["--idle-timeout", "0s"], "above 0"),
        (["--max-header-size", "2MiB"], "at most 1MiB"),
        (["--allow-host", "http://a"], "without scheme or port"),
        (["--tls-key", "key.pem"], "go together"),
    ],
)
def test_wrong_flags(flags, cause):
    done = sluice("serve", "missing.yaml", "--listen", "off", *flags)
    assert done.returncode == 2 and cause in done.stderr
