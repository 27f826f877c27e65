"""Limits, back-pressure, and clients that stall or leave."""

import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from rpc_pipelines import (
    HELD_ROWS,
    WIDE_ROW,
    code_of,
    count_reaches,
    infer_bytes,
    replies_until_end,
    serve,
    stats_when,
)

from harness import Client, RpcError

ROW = {"x": [[1, 2]]}
MIB = 1 << 20
SMALL_MEMORY = ("--memory", "32MiB")


def nested(depth: int) -> Any:
    return [nested(depth - 1)] if depth else 1


def holds_nothing(stats: Any) -> bool:
    return not stats["buffers"]["intake_bytes"] and not stats["buffers"]["answer_bytes"]


def is_served(client: Client) -> bool:
    try:
        return "twice" in client.infer(ROW, "double")
    except (EOFError, ConnectionError):
        return False


@pytest.mark.parametrize(
    ("flags", "x", "code", "expected"),
    [
        ("--max-message-size 1MiB", np.zeros((MIB, 2), np.float32), "too_large", "limit is 1"),
        ("--max-values 100", [[1, 2]] * 40, "too_large", "limit is 100"),
        ("--max-nesting 5", nested(3), "too_large", "limit of 5"),
        ("--max-axes 2", nested(3), "invalid_input", "at most 2 axes"),
        ("", [0] * MIB, "too_large", "limit is 1048576"),
        ("", nested(30), "too_large", "limit of 32"),
        ("", nested(29), "invalid_input", "at most 8 axes"),
    ],
)
def test_a_request_over_a_limit_fails_alone(
    tmp_path: Path, flags: str, x: Any, code: str, expected: str
) -> None:
    with serve(tmp_path, "double", *flags.split()) as server:
        client = server.connect()
        with pytest.raises(RpcError, match=f"^{code}: .*{expected}"):
            client.infer({"x": x})
        assert is_served(client)


def test_an_oversized_message_is_refused_at_its_header_and_not_stored(tmp_path: Path) -> None:
    with serve(tmp_path, "double") as server:
        client = server.connect()
        client.socket.sendall(b"\x94\x00\x07\xa5infer\xc6" + (64 * MIB).to_bytes(4, "big"))
        reply = client.receive()
        assert (reply.id, code_of(reply)) == (7, "too_large")
        client.socket.sendall(bytes(63 * MIB))
        stats_when(server.connect(), holds_nothing)
        client.socket.sendall(bytes(MIB))
        assert is_served(client)


def test_a_deadline_is_answered(tmp_path: Path) -> None:
    with serve(tmp_path, "held") as server:
        client = server.connect()
        with pytest.raises(RpcError, match=r"^deadline"):
            client.infer({"x": [1]}, timeout_ms=5)
        assert count_reaches(client, "held", "dropped", 1)["accepted"] == 1


def test_a_connection_at_its_share_waits_and_others_do_not(tmp_path: Path) -> None:
    share = HELD_ROWS // 2
    with serve(tmp_path, "held", "--connection-requests", share) as server:
        greedy, other = server.connect(), server.connect()
        greedy.socket.sendall(b"".join(infer_bytes(i, "", {"x": [i]}) for i in range(2 * share)))
        assert count_reaches(other, "held", "accepted", share)["accepted"] == share
        for _ in range(2):
            other.infer({"x": [0] * share})
        assert sorted(greedy.receive().id for _ in range(2 * share)) == list(range(2 * share))


def test_a_slow_reader_holds_only_its_share_and_loses_nothing(tmp_path: Path) -> None:
    count = 200
    with serve(tmp_path, "wide", "--connection-memory", "1MiB") as server:
        slow, watcher = server.connect(), server.connect()
        slow.socket.sendall(b"".join(infer_bytes(i, "", {"id": [i % 2]}) for i in range(count)))
        stats = stats_when(
            watcher,
            lambda stats: (
                stats["buffers"]["answer_bytes"] >= MIB
                and not stats["pipelines"]["wide"]["in_flight"]
            ),
        )
        assert stats["buffers"]["answer_bytes"] < 2 * MIB
        assert stats["pipelines"]["wide"]["accepted"] < count
        ends = {r.id: r.arrays()["row"][0, -1] for r in (slow.receive() for _ in range(count))}
        assert ends == {i: (i % 2 + 1) * WIDE_ROW - 1 for i in range(count)}
        stats_when(watcher, holds_nothing)


def test_stalled_clients_are_timed_out_and_others_are_not(tmp_path: Path) -> None:
    flags = ("--stall-timeout", "200ms", "--connection-requests", 1)
    with serve(tmp_path, "wide double held", *flags) as server:
        idle, patient, deaf, mute, watcher = (server.connect() for _ in range(5))
        patient.socket.sendall(infer_bytes(1, "held", {"x": [1]}) + infer_bytes(2, "double", ROW))
        deaf.socket.sendall(infer_bytes(1, "wide", {"id": [0] * 8}) * 100)
        mute.socket.sendall(infer_bytes(9, "double", ROW)[:-1])
        assert [(r.id, code_of(r)) for r in replies_until_end(mute)] == [(9, "deadline")]
        stats = stats_when(watcher, lambda stats: stats["connections"]["open"] == 3)
        assert stats["connections"]["timed_out"] == 2
        idle.infer({"x": [1] * (HELD_ROWS - 1)}, "held")
        assert [code_of(patient.receive()) for _ in range(2)] == ["ok", "ok"]
        stats_when(watcher, holds_nothing)


def test_half_read_messages_beyond_the_total_all_finish(tmp_path: Path) -> None:
    with serve(tmp_path, "double", *SMALL_MEMORY) as server, ThreadPoolExecutor(16) as pool:
        watcher = server.connect()
        limit = watcher.call("stats")["buffers"]["limit_bytes"]
        x = np.ones((limit // 64, 2), np.float32)
        message = infer_bytes(1, "", {"x": x}, {"outputs": ["next"]})
        clients = [server.connect() for _ in range(16)]
        starts = [pool.submit(client.socket.sendall, message[:-1]) for client in clients]
        stats_when(watcher, lambda stats: stats["buffers"]["intake_bytes"] >= limit / 2)
        assert is_served(watcher)

        def finish(index: int) -> bool:
            starts[index].result()
            clients[index].socket.sendall(message[-1:])
            return bool((clients[index].receive().arrays()["next"] == 2).all())

        finished = [pool.submit(finish, index) for index in range(len(clients))]
        while not all(each.done() for each in finished):
            assert watcher.call("stats")["buffers"]["intake_bytes"] < limit
        assert all(each.result() for each in finished)
        stats_when(watcher, holds_nothing)


def test_with_the_total_used_up_deadlines_are_refused_and_others_wait(tmp_path: Path) -> None:
    with serve(tmp_path, "wide double", *SMALL_MEMORY) as server:
        client, watcher = server.connect(), server.connect()
        deaf = [server.connect() for _ in range(8)]
        for each in deaf:
            each.socket.sendall(infer_bytes(1, "wide", {"id": [0]}) * 200)

        def is_stuck(stats: Any) -> bool:
            full = stats["buffers"]["answer_bytes"] >= stats["buffers"]["limit_bytes"] / 2
            return bool(full and not stats["pipelines"]["wide"]["in_flight"])

        # The kernel may still take a few replies, which makes room for a moment.
        for _ in range(1000):
            stats_when(watcher, is_stuck)
            client.send_infer(ROW, "double", timeout_ms=60_000)
            if code_of(client.receive()) == "overloaded":
                break
        assert watcher.call("stats")["pipelines"]["double"]["dropped"] == 1
        client.send_infer(ROW, "double")
        for each in deaf:
            each.reset()
        assert code_of(client.receive()) == "ok"
        stats_when(watcher, holds_nothing)


@pytest.mark.parametrize("transport", ["tcp", "unix"])
@pytest.mark.parametrize("sent", [3, 6], ids=["read", "paused"])
def test_requests_of_a_client_that_is_gone_are_dropped(
    tmp_path: Path, transport: str, sent: int
) -> None:
    address = "127.0.0.1:0" if transport == "tcp" else f"unix:{tmp_path}/s"
    with serve(tmp_path, "held", "--listen", address, "--connection-requests", 3) as server:
        leaver, watcher = server.connect(), server.connect()
        leaver.socket.sendall(infer_bytes(1, "", {"x": [1]}, {"stream": "a"}) * sent)
        count_reaches(watcher, "held", "accepted", 3)
        leaver.reset()
        assert count_reaches(watcher, "held", "dropped", 3)["accepted"] == 3
        stats_when(watcher, lambda s: s["connections"]["open"] == 1 and holds_nothing(s))


def test_clients_that_leave_at_any_moment_leave_nothing_behind(tmp_path: Path) -> None:
    large = infer_bytes(1, "double", {"x": [[1, 2]] * 20_000}, {"stream": 1})
    stream = large + infer_bytes(2, "wide", {"id": [1]}, {"stream": 1}) * 20 + large
    with serve(tmp_path, "double wide") as server:
        for cut in np.random.default_rng(3).integers(len(stream), size=60):
            client = server.connect()
            client.socket.sendall(stream[:cut])
            (Client.reset if cut % 2 else Client.close)(client)
        watcher = server.connect()
        stats_when(watcher, lambda s: s["connections"]["open"] == 1 and holds_nothing(s))
        assert is_served(watcher)


def test_connection_limit(tmp_path: Path) -> None:
    with serve(tmp_path, "double", "--max-connections", 2) as server:
        first, second = server.connect(), server.connect()
        assert replies_until_end(server.connect()) == []
        second.socket.shutdown(socket.SHUT_WR)
        stats = stats_when(first, lambda stats: stats["connections"]["open"] == 1)
        assert stats["connections"]["refused"] == 1
        assert is_served(server.connect())


def test_with_no_descriptor_to_spare_open_connections_are_still_served(tmp_path: Path) -> None:
    with serve(tmp_path, "double") as server:
        first = server.connect()
        assert is_served(first)
        before = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
        waiting = server.connect()
        server.wait_for_log("cannot accept a connection: too many open files")
        assert is_served(first)
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, before)
        assert is_served(waiting)


def test_running_out_of_descriptors_is_survived(tmp_path: Path) -> None:
    with serve(tmp_path, "double") as server:
        first = server.connect()
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (40, 40))
        crowd = [server.connect() for _ in range(60)]
        assert {is_served(client) for client in crowd} == {True, False}
        for client in crowd:
            client.close()
        stats_when(first, lambda stats: stats["connections"]["open"] == 1)
        assert is_served(server.connect())


def test_a_thousand_connections_are_all_served(tmp_path):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with serve(tmp_path, "double", "--max-requests", 64) as server:
        clients = [server.connect() for _ in range(1000)]
        for _ in range(3):
            for i, client in enumerate(clients):
                client.send_infer({"x": [[i, 1]]})
        for i, client in enumerate(clients):
            for _ in range(3):
                assert client.receive().arrays()["twice"].tolist() == [[2 * i, 2]]
