"""`subscribe`: who gets which results, and what a slow subscriber costs."""

import re
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import pytest
from rpc_pipelines import HELD_ROWS, count_reaches, serve, stats_when, target

from harness import PATIENCE_S, ROOT, Client, RpcError, Server, from_wire

KIB = 1 << 10
PADDING = " " * (8 * KIB)


class Subscriber:
    """A connection on which replies and notifications mix."""

    def __init__(self, server: Server, *pipelines: str) -> None:
        self.client = server.connect()
        self.messages = self._read()
        for pipeline in pipelines:
            assert self.call("subscribe", pipeline) == ([], pipeline)

    def _read(self) -> Iterator[Any]:
        unpacker = msgpack.Unpacker()
        while data := self.client.socket.recv(1 << 16):
            unpacker.feed(data)
            yield from unpacker

    def call(self, method: str, *params: Any) -> tuple[list[Any], Any]:
        """The notifications before the reply, and its result."""
        sent, before = self.client.send(method, *params), []
        while (message := next(self.messages))[0] == 2:
            before.append(message[2][0])
        assert message[:3] == [1, sent, None]
        return before, message[3]

    def take(self) -> Any:
        kind, method, (notice,) = next(self.messages)
        assert (kind, method) == (2, "result")
        return notice


def texts(notice: Any) -> list[str]:
    return [text.strip() for text in notice["outputs"]["text"]["data"]]


def figures(watcher: Client, pipeline: str = "echo") -> Any:
    return watcher.call("stats")["subscribers"][pipeline]


def serve_with_little_room(folder: Path, *flags: object) -> Server:
    """On a Unix socket, whose kernel buffer is small and fixed."""
    return serve(folder, "echo", "--listen", f"unix:{folder}/s", *flags)


def test_results_say_whose_they_are(tmp_path: Path) -> None:
    with serve(tmp_path, "double echo") as server:
        first, second = server.connect(), server.connect()
        first.infer({"x": [[9, 9]]}, "double")
        subscriber = Subscriber(server, "double")
        first.infer({"text": "of another pipeline"}, "echo")
        with pytest.raises(RpcError):
            first.infer({"x": "wrong"}, "double")
        first.infer({"x": [[1, 2]]}, "double", stream=7)
        second.infer({"x": [[3, 4]]}, "double", stream=7, end=True, outputs=["next"])
        second.infer({"x": []}, "double", stream=b"\xff")
        first.infer({"x": [[5, 6]]}, "double")
        got = [subscriber.take() for _ in range(4)]
        assert subscriber.call("unsubscribe", "double") == ([], "double")
    for notice in got:
        notice["outputs"] = {k: from_wire(v).tolist() for k, v in notice["outputs"].items()}
    assert [list(notice.values()) for notice in got] == [
        ["double", 0, 1, "7", False, {"twice": [[2, 4]], "next": [[2, 3]]}],
        ["double", 0, 2, "7", True, {"next": [[4, 5]]}],
        ["double", 0, 2, b"\xff", False, {"twice": [], "next": []}],
        ["double", 0, 1, None, False, {"twice": [[10, 12]], "next": [[6, 7]]}],
    ]
    assert list(got[0]) == ["pipeline", "lost", "connection", "stream", "end", "outputs"]


def test_a_stream_keeps_its_order_where_its_requests_overtake(tmp_path: Path) -> None:
    sizes = [200_000 if number % 4 == 0 else 1 for number in range(40)]
    with serve(tmp_path, "double", "--subscriber-memory", "64MiB") as server:
        subscriber, client = Subscriber(server, "double"), server.connect()
        for number, size in enumerate(sizes):
            client.send_infer({"x": np.full((size, 2), number, "f")}, stream="s", outputs=["next"])
        got = [from_wire(subscriber.take()["outputs"]["next"]) for _ in sizes]
    assert [(rows[0, 0] - 1, len(rows)) for rows in got] == list(enumerate(sizes))


def test_one_connection_subscribes_to_several_and_asks_too(tmp_path: Path) -> None:
    with serve(tmp_path, "double echo") as server:
        subscriber, client = Subscriber(server, "double", "echo", "echo"), server.connect()
        assert figures(client)["open"] == 1
        client.infer({"x": [[1, 2]]}, "double")
        assert subscriber.take()["pipeline"] == "double"
        before, outputs = subscriber.call("infer", "echo", {"text": "own"})
        assert not before and subscriber.take()["outputs"] == outputs
        for _ in range(2):
            assert subscriber.call("unsubscribe", "echo") == ([], "echo")
        client.infer({"text": "unheard"}, "echo")
        client.infer({"x": [[1, 2]]}, "double")
        assert subscriber.take()["pipeline"] == "double"
        assert figures(client) == {"open": 0, "sent": 1, "lost": 0, "waiting_bytes": 0}


def test_a_slow_subscriber_loses_its_oldest_and_nobody_else_does(tmp_path: Path) -> None:
    count = 500
    with serve_with_little_room(tmp_path, "--subscriber-memory", "64KiB") as server:
        slow, fast = Subscriber(server, "echo"), Subscriber(server, "echo")
        client = server.connect()
        for number in range(count):
            client.infer({"text": f"{number}{PADDING}"})
            notice = fast.take()
            assert (texts(notice), notice["lost"]) == ([str(number)], 0)
            assert figures(client)["waiting_bytes"] <= 64 * KIB
        stats_when(client, lambda stats: stats["buffers"]["answer_bytes"] == 0)

        number, lost, last_run = -1, 0, 0
        while number < count - 1:
            notice = slow.take()
            number += 1 + notice["lost"]
            assert texts(notice) == [str(number)]
            lost += notice["lost"]
            last_run = 1 if notice["lost"] else last_run + 1
        assert lost > count / 2 and last_run == 64 * KIB // len(PADDING) - 1
        wanted = {"open": 2, "sent": 2 * count - lost, "lost": lost, "waiting_bytes": 0}
        assert figures(client) == wanted


def test_many_stalled_subscribers_share_one_limit_and_block_no_request(tmp_path: Path) -> None:
    with serve_with_little_room(tmp_path, "--memory", "16MiB") as server:
        for _ in range(40):
            Subscriber(server, "echo")
        client = server.connect()
        for _ in range(30):
            client.infer({"text": PADDING * 16}, timeout_ms=PATIENCE_S * 1000)
        stats = client.call("stats")
    assert 0 < stats["subscribers"]["echo"]["waiting_bytes"] <= stats["buffers"]["limit_bytes"] / 8
    assert stats["subscribers"]["echo"]["lost"] > 0


@pytest.mark.parametrize("how", ["close", "reset", "half-close", "garbage"])
def test_it_ends_with_the_connection(tmp_path: Path, how: str) -> None:
    with serve(tmp_path, "echo") as server:
        leaving, client = Subscriber(server, "echo").client, server.connect()
        while figures(client)["waiting_bytes"] == 0:
            client.infer({"text": PADDING * 32})
        {
            "close": leaving.close,
            "reset": leaving.reset,
            "half-close": lambda: leaving.socket.shutdown(socket.SHUT_WR),
            "garbage": lambda: leaving.socket.sendall(b"\xc1"),
        }[how]()
        stats = stats_when(client, lambda stats: stats["subscribers"]["echo"]["open"] == 0)
        assert stats["subscribers"]["echo"]["waiting_bytes"] == 0
        client.infer({"text": "unheard"})
        assert figures(client) == stats["subscribers"]["echo"]


def test_one_that_reads_nothing_is_timed_out_and_an_idle_one_is_not(tmp_path: Path) -> None:
    with serve(tmp_path, "echo double", "--stall-timeout", "1s") as server:
        idle, client = Subscriber(server, "double"), server.connect()
        Subscriber(server, "echo")
        while figures(client)["open"]:
            client.infer({"text": PADDING * 32}, "echo")
        assert client.call("stats")["connections"]["timed_out"] == 1
        client.infer({"x": [[1, 2]]}, "double")
        assert idle.take()["lost"] == 0


def test_it_follows_its_pipeline_through_a_reload(tmp_path: Path) -> None:
    path = tmp_path / "sum.yaml"
    config = """
        name: {name}
        inputs: {{x: {{dtype: int64, shape: [rows]}}}}
        state: {{total: {{dtype: int64, shape: [rows], initial: {start}, next: y}}}}
        nodes: {{y: {{op: add, inputs: [total, x]}}}}
        outputs: {{{name}_sum: y}}
        """
    path.write_text(config.format(name="old", start=0))
    with Server(target(tmp_path, "echo"), path) as server:
        subscriber, client = Subscriber(server, "old"), server.connect()
        client.infer({"x": [1]}, "old", stream="open")
        got = [subscriber.take()]
        path.write_text(config.format(name="new", start=100))
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reloaded in")
        client.infer({"x": [2]}, "new", stream="open", end=True)
        server.wait_for_log("the old plans have drained")
        client.infer({"x": [4]}, "new")
        got += [subscriber.take(), subscriber.take()]
        assert figures(client, "new") == {"open": 1, "sent": 3, "lost": 0, "waiting_bytes": 0}
    assert [
        (notice["pipeline"], name, from_wire(tensor).tolist())
        for notice in got
        for name, tensor in notice["outputs"].items()
    ] == [("old", "old_sum", [1]), ("new", "old_sum", [3]), ("new", "new_sum", [104])]


def test_a_shutdown_delivers_what_waits(tmp_path: Path) -> None:
    with serve_with_little_room(tmp_path) as server:
        subscriber, client = Subscriber(server, "echo"), server.connect()
        for number in range(200):
            client.infer({"text": f"{number}{PADDING}"})
        assert figures(client)["waiting_bytes"] > 0
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(EOFError):
            client.receive()
        got = [texts(notice) for _, _, (notice,) in subscriber.messages]
        server.wait()
    assert got == [[str(number)] for number in range(200)]


def test_results_of_the_drain_are_delivered(tmp_path: Path) -> None:
    path = target(tmp_path, "held")
    path.write_text(path.read_text().replace("600s", "1s"))
    with Server(path) as server:
        subscriber = Subscriber(server, "held")
        server.connect().send_infer({"x": [1] * (HELD_ROWS - 1)})
        count_reaches(server.connect(), "held", "accepted", 1)
        server.process.send_signal(signal.SIGTERM)
        ((_, _, (notice,)),) = subscriber.messages
        server.wait()
    assert from_wire(notice["outputs"]["y"]).tolist() == [2] * (HELD_ROWS - 1)


def test_a_stalled_subscriber_does_not_outlast_the_drain_timeout(tmp_path: Path) -> None:
    with serve_with_little_room(
        tmp_path, "--drain-timeout", "100ms", "--stall-timeout", "600s"
    ) as server:
        Subscriber(server, "echo")
        client = server.connect()
        while figures(client)["waiting_bytes"] == 0:
            client.infer({"text": PADDING})
        server.process.send_signal(signal.SIGTERM)
        server.wait()
    assert "closed 1 connection(s)" in server.log


@pytest.mark.parametrize("method", ["subscribe", "unsubscribe"])
def test_wrong_parameters(tmp_path: Path, method: str) -> None:
    with serve(tmp_path, "echo double") as server:
        client = server.connect()
        for params, code, message in [
            ((), "invalid_input", f"expected the parameters [pipeline] for '{method}'"),
            ((5,), "invalid_input", "the pipeline's name as a string"),
            ((b"echo",), "invalid_input", "the pipeline's name as a string"),
            (("echo", {}), "invalid_input", "expected the parameters [pipeline]"),
            (("",), "not_found", "name one of the pipelines 'echo', 'double'"),
            (("eco",), "not_found", "there is no pipeline 'eco'"),
        ]:
            with pytest.raises(RpcError, match=re.escape(message)) as caught:
                client.call(method, *params)
            assert caught.value.code == code
        assert figures(client)["open"] == 0


def test_the_subscriber_that_the_manual_prints(tmp_path: Path) -> None:
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)
    (program,) = (block for block in blocks if '"subscribe"' in block)
    with serve(tmp_path, "echo") as server:
        program = program.replace("7400", server.address.rpartition(":")[2])
        with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as printer:
            client = server.connect()
            stats_when(client, lambda stats: stats["subscribers"]["echo"]["open"])
            client.infer({"text": "hello"}, stream="a")
            server.stop()
            printed, _ = printer.communicate(timeout=PATIENCE_S)
    assert printer.returncode == 0 and printed.startswith(b"a 0 ") and b"hello" in printed
