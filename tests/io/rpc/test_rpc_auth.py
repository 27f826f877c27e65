"""The token on the socket protocol."""

import contextlib
import json

import msgpack
import numpy as np
import pytest
from rpc_pipelines import code_of, infer_bytes, replies_until_end, serve, stats_when, target

from harness import RpcError, Server, sluice

TOKEN = "s3cret " + "t" * 2041  # the longest
X = {"x": [[1, 2]]}


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("auth") / "token"
    path.write_text(TOKEN + "\n")
    return path


@pytest.fixture(scope="module")
def server(token_file):
    flags = ("--token-file", token_file, "--log-level", "debug")
    with serve(token_file.parent, "double", *flags) as running:
        yield running
    assert "s3cret" not in running.log


def trusted(server, token=TOKEN):
    client = server.connect()
    assert client.call("auth", token) is True
    return client


def refusal(client, method, *params):
    with pytest.raises(RpcError) as caught:
        client.call(method, *params)
    return caught.value


def test_everything_else_waits_for_the_token(server):
    watcher, client = trusted(server), server.connect()
    before = watcher.call("stats")
    for call in [
        ("infer", "double", X),
        ("infer", "no such pipeline", X),
        ("describe",),
        ("stats",),
        ("subscribe", "double"),
        ("unsubscribe", "double"),
        ("no such method",),
    ]:
        error = refusal(client, *call)
        assert error.code == "unauthenticated" and "'auth'" in error.message
        assert "double" not in error.message
    client.socket.sendall(msgpack.packb([0, 5, "auth"]) + msgpack.packb([0, 6, 7, []]))
    assert [code_of(client.receive()) for _ in range(2)] == ["unauthenticated"] * 2
    after = watcher.call("stats")
    assert (after["pipelines"], after["subscribers"]) == (
        before["pipelines"],
        before["subscribers"],
    )
    assert client.call("auth", TOKEN) is True
    assert client.infer(X)["twice"].tolist() == [[2, 4]]


@pytest.mark.parametrize(
    "wrong", ["", TOKEN[:-1], TOKEN + "t", TOKEN + "\0", TOKEN * 3], ids=lambda text: len(text)
)
def test_a_wrong_token_opens_nothing_and_is_not_echoed(server, wrong):
    client = server.connect()
    error = refusal(client, "auth", wrong)
    assert error.code == "unauthenticated" and "s3cret" not in error.message
    assert refusal(client, "stats").code == "unauthenticated"


def test_auth_takes_one_string(server):
    client = server.connect()
    for params in [(), (None,), (TOKEN.encode(),), (TOKEN, 1)]:
        error = refusal(client, "auth", *params)
        assert error.code == "invalid_input" and "s3cret" not in error.message
    assert refusal(client, "stats").code == "unauthenticated"


def test_a_wrong_token_is_counted_and_takes_nothing_back(server):
    client = trusted(server)
    before = client.call("stats")["connections"]["wrong_tokens"]
    assert refusal(client, "auth", "s3cret").code == "unauthenticated"
    assert client.call("stats")["connections"]["wrong_tokens"] == before + 1


def test_requests_may_follow_auth_in_one_write(server):
    client, large = server.connect(), np.ones((50_000, 2), np.float32)
    client.socket.sendall(
        infer_bytes(1, "", X)
        + msgpack.packb([0, 2, "auth", [TOKEN]])
        + infer_bytes(3, "", X)
        + infer_bytes(4, "", {"x": large})
    )
    replies = {reply.id: reply for reply in (client.receive() for _ in range(4))}
    assert [code_of(replies[i]) for i in (1, 2, 3, 4)] == ["unauthenticated", "ok", "ok", "ok"]
    np.testing.assert_array_equal(replies[4].arrays()["twice"], 2 * large)


@pytest.mark.parametrize("x", [np.ones((1 << 19, 2), np.float32), [[1, 2]] * 300_000], ids="tv")
def test_a_large_message_of_a_stranger_is_not_stored(server, x):
    watcher, client = trusted(server), server.connect()
    message = infer_bytes(9, "", {"x": x})
    client.socket.sendall(message[:-1])
    assert code_of(client.receive()) == "unauthenticated"
    assert watcher.call("stats")["buffers"]["intake_bytes"] == 0
    client.socket.sendall(message[-1:])
    assert client.call("auth", TOKEN) is True


def test_a_stranger_that_reads_nothing_holds_little_memory(server):
    watcher, client = trusted(server), server.connect()
    client.socket.settimeout(0.2)
    with contextlib.suppress(TimeoutError):
        while True:
            client.socket.sendall(msgpack.packb([0, 1, "stats", []]) * 20_000)
    buffers = stats_when(watcher, lambda stats: stats["buffers"]["answer_bytes"])["buffers"]
    assert buffers["answer_bytes"] <= 8192 and buffers["intake_bytes"] <= 8192
    client.reset()


def test_a_stranger_loses_its_place_however_busy_it_is(tmp_path):
    flags = ("--stall-timeout", "500ms")
    with Server(target(tmp_path, "double"), *flags, env={"SLUICE_TOKEN": "abc"}) as server:
        watcher, silent, busy = trusted(server, "abc"), server.connect(), server.connect()
        with pytest.raises((EOFError, ConnectionError)):
            while True:
                assert refusal(busy, "auth", "abd").code == "unauthenticated"
        assert replies_until_end(silent) == []
        stats = stats_when(watcher, lambda stats: stats["connections"]["open"] == 1)
        assert stats["connections"]["timed_out"] == 2


def bench(server, *flags, **env):
    timing = ("--seconds", "0.2", "--warmup", "0", "--json")
    return sluice("bench", "--connect", server.address, *timing, *flags, env=env)


def test_without_a_token_on_the_server_any_will_do(tmp_path):
    with serve(tmp_path, "double") as server:
        assert trusted(server, "anything").infer(X)["twice"].tolist() == [[2, 4]]


def test_bench_shows_the_token(server, token_file):
    for done in (
        bench(server, SLUICE_TOKEN=TOKEN),
        bench(server, "--token-file", token_file, SLUICE_TOKEN="the file wins"),
    ):
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["errors"] == 0


def test_bench_says_what_is_wrong_with_its_token(server, tmp_path):
    for done, status, why in [
        (bench(server), 1, "needs a token; set SLUICE_TOKEN or give --token-file"),
        (bench(server, SLUICE_TOKEN="s3cret"), 1, "the token is wrong"),
        (bench(server, "--token-file", tmp_path / "none"), 2, "cannot read the token"),
        (sluice("bench", "p.yaml", "--token-file", "t"), 2, "--token-file needs --connect"),
    ]:
        assert done.returncode == status and why in done.stderr and "s3cret" not in done.stderr
