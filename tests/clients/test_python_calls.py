"""Calls, streams and subscriptions, with both clients."""

import math
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from clients_support import same, target, values

import sluice
from harness import Server, until


def counter(client, pipeline, name):
    return client.stats()["pipelines"][pipeline][name]


def test_inputs_and_outputs_by_name(client):
    inputs = {"a": [5], "b": [3]}
    got = client.infer(inputs, pipeline="pair")
    assert {name: y.tolist() for name, y in got.items()} == {"sum": [8], "difference": [2]}
    assert list(client.infer(inputs, pipeline="pair", outputs=["sum"])) == ["sum"]
    assert list(client.infer(inputs, pipeline="pair", outputs="sum", timeout=math.inf)) == ["sum"]


def test_a_description_is_the_callers_own(client):
    described = client.describe()["pipelines"]["matrix"]["inputs"]["x"]
    assert described == {"dtype": "float32", "shape": ["rows", 3]}
    described.clear()
    assert client.infer([[1, 2, 3]], pipeline="matrix")["y"].tolist() == [[1, 2, 3]]


def test_errors_leave_the_client_usable(client):
    with pytest.raises(sluice.NotFoundError, match="nowhere"):
        client.infer([1], pipeline="nowhere")
    with pytest.raises(sluice.Error, match="pair"):
        client.infer([1])
    with pytest.raises(sluice.InvalidInputError, match=r"mapping.*'a', 'b'"):
        client.infer([1], pipeline="pair")
    with pytest.raises(sluice.InvalidInputError, match="'z'"):
        client.infer({"z": np.ones(1)}, pipeline="float32")
    with pytest.raises(sluice.TooLargeError):
        client.infer([""] * (1 << 20), pipeline="string")
    with pytest.raises(ValueError, match="timeout"):
        client.infer([1], pipeline="int8", timeout=0)
    assert values([client.infer([1], pipeline="lookup")]) == [11]


def test_the_server_gets_the_timeout(client):
    before = counter(client, "held", "dropped")
    with pytest.raises(sluice.DeadlineError):
        client.infer([1], pipeline="held", timeout=0.05, stream="sent in any case")
    until(lambda: counter(client, "held", "dropped") == before + 1)


def test_threads_share_a_client(client):
    def work(first):
        numbers = list(range(first, first + 40))
        assert values(client.infer([n], pipeline="int32") for n in numbers) == numbers
        assert values(client.map([[n] for n in numbers], pipeline="int32", window=7)) == numbers

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(0, 6000, 1000)))


def test_streams_keep_state_by_key_until_their_end(client):
    def add(value, key, **options):
        return client.infer(value, pipeline="total", stream=key, **options)["y"].tolist()

    assert values(client.map([[1], [2], [3]], pipeline="total", stream=0)) == [1, 3, 6]
    assert add([10], "other") == [10]
    assert add([4], np.int64(0), end=True) == [10]
    assert add([4], 0) == [4]
    assert add([], "other", end=True) == []
    assert add([1], "other") == [1]


@pytest.mark.parametrize(("wrong", "message"), [([[1]], "shape"), (["a"], "expected numbers")])
def test_a_refused_message_keeps_the_state_unless_it_is_the_last(client, wrong, message):
    options = {"pipeline": "total", "stream": "s"}
    client.infer([5], **options)
    for end, want in [(False, 6), (True, 1)]:
        with pytest.raises(sluice.InvalidInputError, match=message):
            client.infer(wrong, end=end, **options)
        assert values([client.infer([1], **options)]) == [want]


def test_a_subscription_sees_the_results_of_others(client, server):
    with client.subscribe(pipeline="total") as results, sluice.Client(server.address) as other:
        other.infer([2], pipeline="total", stream="s")
        other.infer([3], pipeline="total", stream="s", end=True)
        got = [next(results), next(results)]
    assert [(r.pipeline, r.lost, r.stream, r.end) for r in got] == [
        ("total", 0, "s", False),
        ("total", 0, "s", True),
    ]
    assert got[0].connection == got[1].connection > 0
    assert values(r.outputs for r in got) == [2, 5]
    assert list(results) == []
    with pytest.raises(sluice.NotFoundError):
        client.subscribe(pipeline="nowhere")


def test_a_slow_subscriber_loses_results_and_holds_up_nothing(client):
    results, count = client.subscribe(pipeline="uint8"), 64
    for _ in client.map((np.full(1 << 19, n, np.uint8) for n in range(count)), pipeline="uint8"):
        pass
    seen = lost = 0
    while seen + lost < count:
        seen, lost = seen + 1, lost + next(results).lost
    assert lost > 0 and seen + lost == count


def test_closing_or_dropping_ends_a_subscription(connect, server):
    with connect(server.address) as client, ThreadPoolExecutor(1) as pool:
        client.subscribe(pipeline="int8")
        until(lambda: client.stats()["subscribers"]["int8"]["open"] == 0)
        waiting = pool.submit(list, client.subscribe(pipeline="int8"))
        client.close()
        assert waiting.result() == []
        for call in (client.stats, client.subscribe):
            with pytest.raises(sluice.DisconnectedError, match="the client is closed"):
                call()


def test_a_reload_and_a_shutdown_over_a_unix_socket(connect, tmp_path):
    path = target(tmp_path, "p", same("int8"))

    def reload(config, count):
        target(tmp_path, "p", config)
        server.process.send_signal(signal.SIGHUP)
        until(lambda: counter(client, "p", "reloads") == count)

    with (
        Server(path, "--listen", f"unix:{tmp_path}/s") as server,
        connect(server.address) as client,
    ):
        reload(same("float32"), 1)
        assert values([client.infer([0.5])]) == [0.5]
        reload(same("float64"), 2)
        mapped = client.map([[0.1]] * 3, window=1, return_exceptions=True)
        assert isinstance(next(mapped), sluice.InvalidInputError)
        assert values(list(mapped)[-1:]) == [0.1]

        results = client.subscribe()
        client.infer([7])
        server.process.send_signal(signal.SIGTERM)
        assert values([next(results).outputs]) == [7]
        with pytest.raises(sluice.DisconnectedError, match="closed the connection"):
            next(results)
        client.close()
        server.wait()


@pytest.mark.once
def test_a_reply_above_the_default_limit_of_msgpack(connect, tmp_path):
    np.save(tmp_path / "table.npy", np.arange(1 << 18, dtype=np.float32)[None])
    config = """
inputs: {x: {dtype: int64, shape: [rows]}}
constants: {table: {file: table.npy}}
nodes: {y: {op: lookup_table, inputs: [table, x]}}
outputs: {y: y}
"""
    with Server(target(tmp_path, "wide", config)) as server, connect(server.address) as client:
        got = client.infer([0] * 101)["y"]
    assert got.nbytes == 101 << 20
    assert (got[[0, -1]] == np.arange(1 << 18)).all()
