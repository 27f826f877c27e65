"""`sluice serve`: addresses, flags and the drain."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rpc_pipelines import (
    WIDE_ROW,
    code_of,
    count_reaches,
    infer_bytes,
    replies_until_end,
    serve,
    target,
)

from harness import Client, Server, sluice

ROW = {"x": [[1, 2]]}
LONG = ("--drain-timeout", "600s", "--stall-timeout", "600s")  # beyond the harness's patience


def assert_serves(server: Server) -> None:
    assert server.connect().infer(ROW)["twice"].tolist() == [[2, 4]]


def begin_drain(server: Server, number: int = signal.SIGTERM) -> None:
    server.process.send_signal(number)
    server.wait_for_log("draining")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_tcp_addresses(tmp_path: Path, host: str) -> None:
    if host == "[::1]":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("NOT TESTED: this machine has no IPv6 loopback")
    with serve(tmp_path, "double", "--listen", f"{host}:0") as server:
        assert_serves(server)
        assert "beyond loopback" not in server.log
        second = sluice("serve", target(tmp_path, "double"), "--listen", server.address)
        assert (second.returncode, "in use" in second.stderr) == (1, True)


def test_a_stale_socket_file_is_replaced_and_a_live_one_is_not(tmp_path: Path) -> None:
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with serve(tmp_path, "double", "--listen", f"unix:{path}") as server:
        second = sluice("serve", target(tmp_path, "double"), "--listen", server.address)
        assert (second.returncode, "in use" in second.stderr) == (1, True)
        assert_serves(server)
    assert not path.exists()


def test_another_kind_of_file_is_left_alone(tmp_path: Path) -> None:
    config = target(tmp_path, "double")
    done = sluice("serve", config, "--listen", f"unix:{config}")
    assert (done.returncode, "not a socket" in done.stderr) == (2, True)
    assert config.is_file()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--listen 7400", "HOST:PORT"),
        ("--listen off --max-nesting 33", "at most 32"),
        ("--listen off --max-axes 9", "at most 8"),
        ("--listen off --stall-timeout 0s", "above 0"),
    ],
)
def test_wrong_flags(tmp_path: Path, flags: str, expected: str) -> None:
    done = sluice("serve", target(tmp_path, "double"), *flags.split())
    assert (done.returncode, expected in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_idle_and_half_done_clients_do_not_hold_up_the_exit(tmp_path: Path, number: int) -> None:
    with serve(tmp_path, "double", *LONG) as server:
        idle, half_done = server.connect(), server.connect()
        idle.call("stats")
        half_done.call("stats")
        if number == signal.SIGTERM:
            half_done.socket.sendall(infer_bytes(9, "", ROW)[:-1])
        begin_drain(server, number)
        assert replies_until_end(idle) == []
        cut = [(9, "unavailable")] if number == signal.SIGTERM else []
        assert [(r.id, code_of(r)) for r in replies_until_end(half_done)] == cut
        server.wait()


def test_unread_replies_survive_the_drain_and_new_requests_are_refused(tmp_path: Path) -> None:
    with serve(tmp_path, "wide", *LONG, "--listen", f"unix:{tmp_path}/s") as server:
        client = server.connect()
        sent = [client.send_infer({"id": [1]}) for _ in range(40)]
        count_reaches(server.connect(), "wide", "accepted", len(sent))
        client.socket.sendall((late := infer_bytes(99, "", {"id": [1]}))[:-1])
        begin_drain(server)
        client.socket.sendall(late[-1:])
        with pytest.raises(FileNotFoundError), socket.socket(socket.AF_UNIX) as newcomer:
            newcomer.connect(str(tmp_path / "s"))
        replies = {reply.id: reply for reply in replies_until_end(client)}
        assert code_of(replies.pop(99)) == "unavailable"
        assert sorted(replies) == sent
        assert all(r.arrays()["row"][0, 0] == WIDE_ROW for r in replies.values())
        server.wait()


def flood(client: Client) -> list[str]:
    """Keeps requests in flight until the server ends the connection; returns their outcomes."""
    outcomes = {}
    for _ in range(64):
        client.send_infer(ROW)
    try:
        while True:
            reply = client.receive()
            assert reply.id not in outcomes
            outcomes[reply.id] = code_of(reply)
            client.send_infer(ROW)
    except EOFError:
        # A reply that is missing before a later one would be a lost request.
        return [outcomes[i + 1] for i in range(len(outcomes))]


def test_sigterm_under_load_loses_no_accepted_request(tmp_path: Path) -> None:
    with serve(tmp_path, "double", *LONG) as server, ThreadPoolExecutor() as pool:
        clients = [server.connect() for _ in range(3)]
        for client in clients:
            client.call("describe")
            client.last_id = 0
        floods = [pool.submit(flood, client) for client in clients]
        accepted = count_reaches(server.connect(), "double", "accepted", 2000)["accepted"]
        begin_drain(server)
        results = [each.result() for each in floods]
        for codes in results:
            answered = codes.count("ok")
            assert codes == ["ok"] * answered + ["unavailable"] * (len(codes) - answered)
        assert sum(codes.count("ok") for codes in results) >= accepted
        server.wait()


@pytest.mark.parametrize("by", ["timeout", "second signal"])
def test_a_client_that_never_reads_is_cut_off(tmp_path: Path, by: str) -> None:
    flags = ("--drain-timeout", "10ms") if by == "timeout" else LONG
    with serve(tmp_path, "wide", *flags) as server:
        server.connect().send_infer({"id": [0] * 100})
        count_reaches(server.connect(), "wide", "answered", 1)
        begin_drain(server)
        if by == "second signal":
            server.process.send_signal(signal.SIGINT)
        server.wait()
        assert "1 connection(s) that had replies left" in server.log


def test_requests_that_outlast_the_drain_get_an_error(tmp_path: Path) -> None:
    with serve(tmp_path, "held", "--drain-timeout", "10ms") as server:
        client = server.connect()
        sent = client.send_infer({"x": [1]})
        count_reaches(server.connect(), "held", "accepted", 1)
        begin_drain(server)
        assert [(r.id, code_of(r)) for r in replies_until_end(client)] == [(sent, "unavailable")]
        server.wait()


def test_listening_beyond_loopback_earns_a_warning(tmp_path: Path) -> None:
    with serve(tmp_path, "double", "--listen", "0.0.0.0:0") as server:
        assert "warning: " + server.address + " reaches beyond loopback" in server.log
