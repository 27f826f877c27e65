"""The pipelined map, with both clients."""

import itertools
import queue
import subprocess
import sys
import threading

import numpy as np
import pytest
from clients_support import mock_server, values

import sluice
from harness import PATIENCE_S, ROOT, until


def test_results_keep_their_order_when_replies_do_not(connect):
    def backwards(peer):
        peer.greet()
        for _ in range(2):
            for request in reversed([peer.read() for _ in range(5)]):
                peer.echo(request)
        peer.wait_for_end()

    with mock_server(backwards) as address, connect(address) as client:
        assert values(client.map([[n] for n in range(10)], window=5)) == list(range(10))


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_an_endless_source_is_read_a_window_ahead_until_it_is_abandoned(client, ending):
    read, released = [], threading.Event()

    def endless():
        try:
            for number in itertools.count():
                read.append(number)
                yield [number]
        finally:
            released.set()

    results = client.map(endless(), pipeline="int32", window=8)
    assert values(itertools.islice(results, 20)) == list(range(20))
    until(lambda: len(read) == 19 + 8)
    if ending == "close":
        results.close()
        assert list(results) == []
    del results
    assert released.wait(PATIENCE_S)
    assert len(read) == 19 + 8
    assert values([client.infer([5], pipeline="int32")]) == [5]


def test_a_result_does_not_wait_for_the_next_item(client):
    items = queue.SimpleQueue()
    results = client.map(iter(lambda: items.get(timeout=PATIENCE_S), None), pipeline="int32")
    for number in range(3):
        items.put([number])
        assert values([next(results)]) == [number]
    items.put(None)
    assert list(results) == []


def test_an_item_that_comes_after_closing_is_not_sent(client):
    items, released = queue.SimpleQueue(), threading.Event()

    def source():
        try:
            yield [1]
            yield items.get()
        finally:
            released.set()

    with client.map(source(), pipeline="total", stream="s") as results:
        next(results)
    del results
    items.put([100])
    assert released.wait(PATIENCE_S)
    assert values([client.infer([1], pipeline="total", stream="s")]) == [2]


def test_a_program_can_end_while_its_map_waits_for_standard_input(server):
    program = f"""
import sys, sluice
with sluice.Client({server.address!r}) as client:
    print(next(client.map(sys.stdin.buffer, pipeline="bytes"))["y"])
"""
    with subprocess.Popen(
        [sys.executable, "-c", program],
        cwd=ROOT / "clients/python",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        process.stdin.write(b"one\n")
        assert process.wait(PATIENCE_S) == 0
        assert process.stdout.read() == b"[b'one\\n']\n"


def test_a_source_may_reuse_its_buffer(client):
    def refilled(buffer):
        for buffer[0] in range(50):
            yield buffer

    assert values(client.map(refilled(np.zeros(1, np.int32)), pipeline="int32")) == list(range(50))


def test_a_failing_item_loses_no_other(client):
    items = [[0], [99], [1], [0.5], [2]]  # the server refuses one, and the client another
    got = list(client.map(items, pipeline="lookup", return_exceptions=True))
    assert values(got[::2]) == [10, 11, 12]
    assert [type(error) for error in got[1::2]] == [sluice.InvalidInputError] * 2

    results = client.map(items, pipeline="lookup")
    for want, message in [(10, "99"), (11, r"0\.5")]:
        assert values([next(results)]) == [want]
        with pytest.raises(sluice.InvalidInputError, match=message):
            next(results)
    assert values(results) == [12]


def test_a_failing_source_comes_after_its_results(client):
    results = client.map(([6 // n] for n in (2, 1, 0)), pipeline="int32", return_exceptions=True)
    assert values([next(results), next(results)]) == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert list(results) == []


def test_arguments(client):
    assert list(client.map([], pipeline="int32")) == []
    for one_request in ("text", {"x": [1]}):
        with pytest.raises(TypeError, match="iterable of requests"):
            client.map(one_request, pipeline="string")
    with pytest.raises(ValueError, match="window"):
        client.map([], window=0)


@pytest.mark.once
def test_large_requests_and_replies_in_flight_at_once(client):
    # More than the sockets' buffers and the connection's share of the server's memory.
    items = (np.full(1 << 22, n, np.uint8) for n in range(16))
    got = [(r["y"].size, r["y"][0], r["y"][-1]) for r in client.map(items, pipeline="uint8")]
    assert got == [(1 << 22, n, n) for n in range(16)]
