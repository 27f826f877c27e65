"""Servers that vanish, hang or talk nonsense, and callers that are interrupted."""

import itertools
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clients_support import mock_server, values

import sluice
from harness import PATIENCE_S, ROOT, until

LARGE = np.zeros(1 << 24, np.uint8)  # more than a socket's buffers take


def test_each_documented_code_has_its_class(connect):
    table = (ROOT / "docs/protocol.md").read_text().split("### Errors")[1].split("\n#")[0]
    codes = re.findall(r"^\| `(\w+)` \|", table, re.M)
    assert len(codes) >= 9

    def refuse(peer):
        peer.greet()
        for code in [*codes, "novel"]:
            peer.answer(peer.read()[0], error={"code": code, "message": "why"})
        peer.wait_for_end()

    with mock_server(refuse) as address, connect(address) as client:
        for code in [*codes, "novel"]:
            name = "Error" if code == "novel" else code.title().replace("_", "") + "Error"
            with pytest.raises(sluice.Error) as caught:
                client.stats()
            for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
                assert (type(error), error.code, str(error)) == (getattr(sluice, name), code, "why")


@pytest.mark.parametrize("address", ["7400", "http://host:7400", "::1:7400", "a:70000", "unix:"])
def test_malformed_addresses(address):
    with pytest.raises(ValueError, match="expected HOST:PORT"):
        sluice.AsyncClient(address)


def test_nobody_listens(connect, tmp_path):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{bound.getsockname()[1]}", f"unix:{tmp_path}/none"):
            with pytest.raises(sluice.DisconnectedError, match=r"cannot connect to .*: ."):
                connect(address)


@pytest.mark.parametrize(
    "reply", [b"HTTP/1.1 400 Bad Request\r\n", b"\xc1", b"\x90", b"\x94\x01\x01\xc0\x05"]
)
def test_another_protocol(connect, reply):
    def babble(peer):
        peer.read()
        peer.socket.sendall(reply)
        peer.wait_for_end()

    with mock_server(babble) as address, pytest.raises(sluice.DisconnectedError, match="not speak"):
        connect(address)


def test_a_silent_server(connect):
    with (
        mock_server(lambda peer: peer.wait_for_end()) as address,
        pytest.raises(sluice.DisconnectedError, match="cannot connect"),
    ):
        connect(address, timeout=0.1)


def test_a_lost_connection_fails_all_requests(connect):
    def vanish(peer):
        peer.greet()
        for _ in range(3 + 4):
            peer.read()
        peer.socket.sendall(b"\x94\x01")

    with mock_server(vanish) as address, connect(address) as client, ThreadPoolExecutor() as pool:
        endless = client.map(itertools.repeat([1]), window=4, return_exceptions=True)
        calls = [pool.submit(client.infer, [1]) for _ in range(3)] + [pool.submit(list, endless)]
        for call in [*calls, pool.submit(lambda: calls[0].exception() and client.stats())]:
            assert isinstance(call.exception(PATIENCE_S), sluice.DisconnectedError)
        assert list(endless) == []


def test_a_server_that_ends_its_side_and_reads_no_more(connect):
    failed = threading.Event()

    def stall(peer):
        peer.greet()
        peer.socket.recv(1)
        peer.socket.shutdown(socket.SHUT_WR)
        assert failed.wait(PATIENCE_S)

    with mock_server(stall) as address, connect(address) as client:
        with pytest.raises(sluice.DisconnectedError, match="closed the connection"):
            client.infer(LARGE)
        failed.set()


def test_timeouts_while_the_server_reads_nothing(connect):
    writing, resume, seen = threading.Event(), threading.Event(), []

    def stall(peer):
        peer.greet()
        peer.socket.recv(1, socket.MSG_PEEK)
        writing.set()
        assert resume.wait(PATIENCE_S)
        for _ in range(3):
            request = peer.read()
            seen.append(request[2][1]["x"]["data"][0])
            peer.echo(request)
        peer.wait_for_end()

    with mock_server(stall) as address, connect(address) as client:
        with pytest.raises(sluice.DeadlineError, match=r"no reply within 0\.02 s"):
            client.infer(LARGE, timeout=0.02, stream="first")
        assert writing.wait(PATIENCE_S)
        (error,) = client.map([[1]], timeout=0.02, return_exceptions=True)
        assert isinstance(error, TimeoutError)
        with pytest.raises(sluice.DeadlineError):
            client.infer([2], timeout=0.02, stream="second")
        resume.set()
        assert values([client.infer([3])]) == [3]
    assert seen == [0, 2, 3], "only a stream's message is worth sending after its timeout"


def test_ctrl_c_in_the_middle_of_a_request():
    interrupted = threading.Event()

    def interrupt(peer):
        peer.greet()
        peer.socket.recv(1, socket.MSG_PEEK)
        # Again, since Python misses a signal that comes just before a wait begins.
        while not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(1)
        for _ in range(2):
            peer.echo(peer.read())
        peer.wait_for_end()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with mock_server(interrupt) as address, sluice.Client(address) as client:
            with pytest.raises(KeyboardInterrupt):
                client.infer(LARGE)
            interrupted.set()
            assert values([client.infer([3])]) == [3]
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_dropped_client_closes_its_connection(connect):
    def serve(peer):
        peer.greet()
        assert peer.socket.recv(1) == b""

    with mock_server(serve) as address:
        connect(address)
    until(lambda: not any(t.name.startswith("sluice") for t in threading.enumerate()))


def test_a_forked_process_neither_hangs_nor_ends_the_parents_connection(server):
    program = f"""
import os, sluice
with sluice.Client({server.address!r}) as client:
    if os.fork():
        os.wait()
    try:
        print(client.infer([1], pipeline="int8")["y"])
    except sluice.DisconnectedError as error:
        print(error)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "clients/python", text=True, timeout=PATIENCE_S
    )
    assert printed == "a forked process must make a client of its own\n[1]\n"
