"""`sluice top` on real servers."""

import json
import re
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from console import ENTERED, PLAIN_ENVIRONMENT, Console

from harness import BINARY, RpcError, Server, sluice

TOKEN = {"SLUICE_TOKEN": "open sesame"}
HOSTILE = "a\x1b]0;x\x07\x1b[2J\x9b1m\r\n\u202e%s模型e\u0301"
SHOWN = "a?]0;x??[2J?1m???%s模型e\u0301"
UP, DOWN, TAB, BACK_TAB = "\x1bOA", "\x1b[B", "\t", "\x1b[Z"
RATE, ROWS = 200, 4


def write(path, nodes, groups, **more):
    inputs = {"x": {"dtype": "float32", "shape": ["rows", 512]}}
    config = {"version": 1, "inputs": inputs, "nodes": nodes, "outputs": {"y": "y"}, **more}
    path.write_text(json.dumps(config | {"groups": groups}))
    return path


def small(path, fuse=True):
    nodes = {
        "odds": {"op": "softmax", "input": "x", "group": "all"},
        "y": {"op": "top_k", "input": "odds", "k": 2, "group": "all"},
    }
    return write(path, nodes, {"all": {"fuse": fuse}})


def slow(path):
    """Its middle stage has one core, and far more work than the others."""
    np.save(path.with_name("w.npy"), np.zeros((512, 8192), "f"))
    nodes = {
        "a": {"op": "neg", "input": "x", "group": "before"},
        "product": {"op": "matmul", "inputs": ["a", "w"], "group": "heavy"},
        "best": {"op": "top_k", "input": "product", "k": 1, "group": "heavy"},
        "y": {"op": "neg", "input": "best", "group": "after"},
    }
    groups = {"before": {}, "heavy": {"replicas": 1, "batch": {"max_rows": 4}}, "after": {}}
    return write(path, nodes, groups, constants={"w": {"file": "w.npy"}})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("top")
    np.save(folder / "x.npy", np.ones((ROWS, 512), "f"))
    (folder / "token").write_text(TOKEN["SLUICE_TOKEN"])
    return folder


@pytest.fixture(scope="module")
def server(folder):
    targets = small(folder / "steady.yaml"), slow(folder / "slow.yaml")
    hostile = small(folder / f"{HOSTILE}.yaml", fuse=False)
    with Server(*targets, hostile, "--http", "127.0.0.1:0", env=TOKEN) as server:
        yield server


@contextmanager
def load(server, folder, pipeline, *flags):
    where = ["--connect", server.address, "--token-file", folder / "token", "--pipeline", pipeline]
    command = [BINARY, "bench", *where, "--input", folder / "x.npy", "--seconds", 300, *flags]
    with subprocess.Popen(list(map(str, command))) as bench:
        try:
            yield
        finally:
            bench.kill()


def top(address, *flags, env=TOKEN):
    return sluice("top", "--connect", address, *flags, env=PLAIN_ENVIRONMENT | env)


def figure(text, name):
    found = re.search(rf"^{name} +([\d,.]+)", text, re.MULTILINE)
    return float(found[1].replace(",", "")) if found else 0


def test_it_shows_the_load_and_marks_the_slow_stage(server, folder):
    client = server.connect()
    client.call("auth", TOKEN["SLUICE_TOKEN"])
    for _ in range(7):
        with pytest.raises(RpcError):
            client.infer({"x": [[1.0]]}, "steady")
    with (
        load(server, folder, "steady", "--rate", RATE),
        load(server, folder, "slow", "--concurrency", 64),
        Console("--connect", server.address, "--pipeline", "steady", env=TOKEN) as console,
    ):
        console.wait_until(lambda: figure(console.text, "requests/s") == pytest.approx(RATE, 0.1))
        assert figure(console.text, "rows/s") == pytest.approx(RATE * ROWS, 0.11)
        assert figure(console.text, "rows/batch") >= ROWS
        assert "Fusion: 2 nodes run as 1. The gain shows under load on both" in console.text
        assert " 7 invalid_input" in console.text
        assert re.search(r"p99 .*s +[·▁-▇]+ +waiting \d.* computing \d", console.text)
        assert re.search(r"memory \d.*\ncore.*\d%.* loop .*\d%", console.text)

        console.type(DOWN)
        console.wait_for(r"^▸ heavy +cpu .* \d+/\d+ +◂ bottleneck")
        assert console.text.count("◂") == 1 and re.search(r"▸ slow .* heavy", console.text)
        assert re.search(r"NODE.*\n +(product|best) ", console.text)
        assert any(cell.fg != "default" for cell in console.screen.buffer[0].values())

        assert "no traffic" in console.text
        console.type(UP)
        with load(server, folder, HOSTILE, "--rate", RATE):  # the unfused twin
            console.wait_for(r"[\d.]+× as fast as a\?\]0;x")

        # The history is there at once, over either transport.
        for address in server.address, server.url + "/#fragment":
            report = top(address).stdout
            assert re.findall(r"\n── (.+?) ──", report) == ["steady", "slow", SHOWN]
            assert re.search(r"^requests/s +[\d.]+ +·*[▁-▇]{2,} +peak", report, re.MULTILINE)
            assert "\x1b" not in report
        console.type("q")
        assert console.wait_for_exit() == 0
        # Nothing is ever erased but the end of a row.
        assert not re.search(rb"\x1b\[\d*J|H\x1b\[2K", console.output)


def test_keys_sizes_names_and_suspending(server):
    flags = "--connect", server.url, "--pipeline", "steady"
    with Console(*flags, env=TOKEN | {"NO_COLOR": "1"}) as console:
        console.wait_for("── steady ")
        for key, name in (TAB, "slow"), (BACK_TAB, "steady"), (UP, r"a\?\]0;x"), (DOWN, "steady"):
            console.type(key)
            console.wait_for(f"── {name}")
        # The rates end in one column, behind wide and combining characters too.
        head = next(y for y, line in enumerate(console.screen.display) if "PIPELINE" in line)
        end = console.screen.display[head].index("REQ/S") + len("REQ/S")
        for y in range(head + 1, head + 4):
            row = console.screen.buffer[y]
            assert row[end - 1].data.isdigit() and row[end].data == " "
        assert "模型" in console.text and console.screen.title == ""

        for columns, rows in (1, 1), (7, 3), (30, 9), (59, 40), (200, 50):
            console.resize(columns, rows)
            start, last_row = len(console.output), b"\x1b[%d;1H" % rows
            console.wait_until(lambda s=start, row=last_row: row in console.output[s:])
        console.wait_for(r"^.{194}q quit$")

        console.type("\x1a")
        console.wait_until(lambda: console.restored)
        console.screen.reset()
        console.type("\n")
        console.wait_for("── steady ")
        assert not console.restored
        console.type("\x03")
        assert console.wait_for_exit() == 0
        assert not re.search(rb"\x1b\[[\d;]*;3\dm", console.output)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_it_asks_for_a_token_and_a_signal_restores_the_terminal(server, number):
    with Console("--connect", server.address) as console:
        console.wait_for("NO ACCESS .* needs a token")
        console.kill(number)
        assert console.wait_for_exit() == 128 + number


def test_an_unknown_pipeline_is_named_on_the_ordinary_screen(server):
    with Console("--connect", server.address, "--pipeline", "nope", env=TOKEN) as console:
        assert console.wait_for_exit() == 2
        after = console.output.rpartition(b"?1049l")[2].decode()
        assert re.search("no pipeline 'nope'.* serves steady, slow, a", after)
        assert not re.search("[\x1b\x07\x9b]", after)


def test_once_on_a_terminal_prints_a_report_in_its_width_and_locale(server, folder):
    flags = "--once", "--token-file", folder / "token", "--pipeline", "slow"
    with Console("--connect", server.address, *flags, env={"LC_ALL": "C"}) as console:
        console.wait_until(lambda: console.shell.returncode == 0)
        assert ENTERED not in console.output and console.output.isascii()
        assert re.findall(rb"-- (\w+) (-+)", console.output) == [(b"slow", b"-" * 72)]


def test_failures_say_what_to_do(server, tmp_path):
    for address, env, status, message in [
        (server.url, {}, 1, "needs a token; set SLUICE_TOKEN or give --token-file"),
        (server.url, {"SLUICE_TOKEN": "no"}, 1, "the token is wrong"),
        (server.address, {"SLUICE_TOKEN": "no"}, 1, "the token is wrong"),
        (f"http://me:secret@{server.address}", {}, 1, f"use --connect {server.address}"),
        (f"unix:{tmp_path}/none", {}, 1, "is `sluice serve` running?"),
        ("7400", {}, 2, "expected HOST:PORT"),
        ("ftp://127.0.0.1:1", {}, 2, "expected HOST:PORT"),
    ]:
        done = top(address, env=env)
        assert (done.returncode, done.stdout) == (status, "")
        assert message in done.stderr and "secret" not in done.stderr


@pytest.mark.once
def test_it_outlasts_a_hang_a_restart_and_a_reload(server, tmp_path):
    config, address = small(tmp_path / "p.yaml"), f"unix:{tmp_path}/socket"
    http_port = server.url.removeprefix("http://")
    with Console("--connect", address) as console, Console("--connect", http_port) as mistaken:
        with Server(config, "--listen", address) as first:
            console.wait_for("(?s)no traffic.* 2 nodes run")
            first.process.send_signal(signal.SIGSTOP)
            console.wait_for(r"(?s)SERVER LOST.*answer\s+within")
            first.process.send_signal(signal.SIGCONT)
            console.wait_until(lambda: "LOST" not in console.text)
        with Server(slow(config), "--listen", address) as second:
            console.wait_for(" 4 nodes run")
            small(config)
            second.process.send_signal(signal.SIGHUP)
            console.wait_for(" 2 nodes run")
        mistaken.wait_for(rf"(?s)NO SERVER .*--connect\s+{server.url}")


@pytest.mark.once
def test_tls_needs_a_trusted_certificate(tmp_path):
    certificate, key = tmp_path / "crt", tmp_path / "key"
    request = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True)
    flags = "--http", "127.0.0.1:0", "--tls-cert", certificate, "--tls-key", key
    with Server(small(tmp_path / "p.yaml"), *flags) as server:
        assert "SSL_CERT_FILE names" in top(server.url).stderr
        assert "── p ─" in top(server.url, env={"SSL_CERT_FILE": certificate}).stdout
