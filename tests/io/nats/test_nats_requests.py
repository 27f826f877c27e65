"""Live requests and streams over NATS."""

import json
import signal
import socket
import zlib

import msgpack
import nats
import numpy as np
import pytest
from broker import Broker

from cluster import DOUBLE, TOTAL, WIDE, Peer, Worker, config, outcome, packed, slow
from harness import RpcError, sluice, until


def test_workers_share_the_requests(tmp_path, broker, peer):
    target = config(tmp_path, DOUBLE)
    with Worker(broker.url, target) as first, Worker(broker.url, target) as second:
        requests = [{"x": np.array([i % 10] * (1 + i % 3 * 2000))} for i in range(300)]
        for sent, reply in zip(
            requests, peer.send_all("sluice.infer.double", requests)(), strict=True
        ):
            assert outcome(reply)["y"] == (2 * sent["x"]).tolist()
        shares = [worker.counts()["requests"] for worker in (first, second)]
        assert sum(shares) == 300 and min(shares) > 0
        catalog = msgpack.unpackb(peer.request("sluice.describe", b"").data)
        assert catalog == first.connect().call("describe") | {"partitions": 0}


def test_options_and_wrong_requests(tmp_path, broker, peer):
    good = {"x": [1, 2]}
    wrong = [
        ({"x": [10]}, {}, "invalid_input: .*10"),
        ({"z": [1]}, {}, "invalid_input: .*no input 'z'"),
        (b'{"x": [1]}', {}, "invalid_input: .*one MessagePack map"),
        (b"", {}, "one MessagePack map"),
        (packed(good)[:-1], {}, "one MessagePack map"),
        (packed([1]), {}, "expected the inputs as a map"),
        (b"\xdd\x10\0\0\0", {}, "too_large: .*values"),
        (b"\x91" * 99 + b"\0", {}, "too_large: .*deeper"),
        (good, {"timeout_ms": "soon"}, "option 'timeout_ms'.*'soon'"),
        (good, {"end": "true"}, "expected the option 'stream'"),
        (good, {"stream": "k" * 257}, "option 'stream'"),
        (good, {"outputs": "y,nope"}, "no output 'nope'"),
        (good, {"outputs": ",y" * 300}, "too_large: option 'outputs'"),
        (good, {f"h{i}": i for i in range(65)}, "more than 64"),
    ]
    with Worker(broker.url, config(tmp_path, DOUBLE)) as worker:
        for inputs, headers, message in wrong:
            with pytest.raises(RpcError, match=message):
                peer.infer("double", inputs, **headers)
        assert peer.infer("double", good, outputs="y", traceparent="00") == {"y": [2, 4]}
        assert len(peer.infer("double", good, outputs="y, x", stream="any", timeout_ms=6e4)) == 2
        counts = worker.connect().call("stats")["pipelines"]["double"]
        assert (counts["failed"], counts["answered"]) == (len(wrong), 2)


@pytest.mark.parametrize("headers", [b"nonsense\r\n\r\n", b"NATS/1.0\r\nno colon\r\n\r\n", b"\r\n"])
def test_malformed_headers(tmp_path, broker, headers):
    with (
        Worker(broker.url, config(tmp_path, DOUBLE)),
        socket.create_connection(("127.0.0.1", broker.port)) as raw,
        raw.makefile("rb") as lines,
    ):
        body = headers + packed({"x": [1]})
        raw.sendall(b'CONNECT {"headers":true,"verbose":false}\r\nSUB r 1\r\n')
        raw.sendall(b"HPUB sluice.infer.double r %d %d\r\n%s\r\n" % (len(headers), len(body), body))
        size = next(line for line in lines if line.startswith(b"MSG")).split()[-1]
        assert "malformed" in msgpack.unpackb(lines.read(int(size)))["error"]["message"]


def test_a_deadline_and_a_full_worker(tmp_path, broker, peer):
    with Worker(broker.url, config(tmp_path, slow(100)), "--connection-memory", "8KiB"):
        replies = peer.send_all("sluice.infer.slow", [{"x": [1] * 5}] * 200)()
        codes = {msgpack.unpackb(r.data).get("error", {}).get("code") for r in replies}
        assert codes == {None, "overloaded"}
        assert peer.infer("slow", {"x": [7]}) == {"y": [7]}
        with pytest.raises(RpcError, match="deadline"):
            peer.infer("slow", {"x": [1] * 1000}, timeout_ms=20)


def test_a_reply_above_the_servers_limit(tmp_path):
    with (
        Broker(tmp_path / "nats", "max_payload: 10000") as broker,
        Peer(broker.url) as peer,
        Worker(broker.url, config(tmp_path, WIDE)) as worker,
    ):
        with pytest.raises(RpcError, match=r"too_large: the reply has 120\d\d bytes.* is 10000"):
            peer.infer("wide", {"x": [[1]] * 3})
        assert peer.infer("wide", {"x": [[1], [2]]}) == {"y": [[1] * 1000, [2] * 1000]}
        assert worker.counts()["too_large"] == 1


def test_a_worker_answers_all_that_it_was_sent_before_it_leaves(tmp_path, broker, peer):
    with Worker(broker.url, config(tmp_path, slow(500))) as worker:
        replies = peer.send_all("sluice.infer.slow", [{"x": np.array([i])} for i in range(200)])
        worker.process.send_signal(signal.SIGTERM)
        assert [outcome(reply)["y"] for reply in replies()] == [[i] for i in range(200)]
        worker.wait()
    with pytest.raises(nats.errors.NoRespondersError):
        peer.infer("slow", {"x": [1]})


def test_a_drain_that_is_cut_short_still_answers(tmp_path, broker, peer):
    with Worker(broker.url, config(tmp_path, slow(1)), "--drain-timeout", "300ms") as worker:
        replies = peer.send_all("sluice.infer.slow", [{"x": [1] * 999}] * 3)
        until(lambda: worker.counts()["requests"] == 3)
    assert [msgpack.unpackb(r.data)["error"]["code"] for r in replies()] == ["unavailable"] * 3


def test_a_reload_changes_all_but_the_name(tmp_path, broker, peer):
    with Worker(broker.url, config(tmp_path, DOUBLE)) as worker:
        for text, logged in (
            (DOUBLE.replace("[0, 2,", "[0, 3,"), "reloaded in"),
            (DOUBLE.replace("double", "twice"), "takes a restart to change its name"),
        ):
            config(tmp_path, text)
            worker.process.send_signal(signal.SIGHUP)
            worker.wait_for_log(logged)
            assert peer.infer("double", {"x": [1]})["y"] == [3]


def say(peer, key, sequence, x, partitions=2, **headers):
    subject = f"sluice.stream.{zlib.crc32(key.encode()) % partitions}.total"
    return outcome(peer.request(subject, {"x": x}, stream=key, sequence=sequence, **headers))["y"]


def test_streams_are_never_spread(tmp_path, broker, peer):
    target = config(tmp_path, TOTAL)
    with Worker(broker.url, target):
        assert peer.infer("total", {"x": [1, 2]}) == {"y": [1, 3]}
        with pytest.raises(RpcError, match="start each with --nats-partition K/N"):
            peer.infer("total", {"x": [1]}, stream="a")
    with (
        Worker(broker.url, target, "--nats-partition", "0/2") as first,
        Worker(broker.url, target, "--nats-partition", "1/2") as second,
    ):
        keys = "abcdefgh"
        for turn in range(3):
            got = [say(peer, key, turn, [n]) for n, key in enumerate(keys)]
            assert got == [[n * (turn + 1)] for n in range(len(keys))]
        assert [worker.counts()["requests"] for worker in (first, second)] == [12, 12]
        for subject, headers, message in [
            ("infer", {"sequence": 3}, "belongs to sluice.stream.1.total"),
            ("stream.0", {"sequence": 3}, "belongs to sluice.stream.1.total"),
            ("stream.1", {}, "need the header 'sequence'"),
            ("stream.1", {"sequence": -1}, "need the header 'sequence'"),
        ]:
            with pytest.raises(RpcError, match=message):
                outcome(peer.request(f"sluice.{subject}.total", {"x": [1]}, stream="a", **headers))


def test_a_stream_that_lost_a_message_or_its_worker_says_so(tmp_path, broker, peer):
    arguments = broker.url, config(tmp_path, TOTAL), "--nats-partition", "0/1"

    def assert_reset(key, *sequences):
        for sequence in sequences:
            with pytest.raises(RpcError, match=r"stream_reset: .*sequence 0"):
                say(peer, key, sequence, [1], 1)

    with Worker(*arguments):
        assert say(peer, "gap", 0, [5], 1) == [5]
        assert_reset("gap", 2, 3, 1)
        assert [say(peer, "gap", n, [7], 1) for n in (0, 1, 0)] == [[7], [14], [7]]
        for sequence in 0, 2:  # a wrong message counts, and leaves the state as it was
            with pytest.raises(RpcError, match="invalid_input"):
                say(peer, "typo", sequence, "?", 1)
            assert say(peer, "typo", sequence + 1, [1], 1) == [1 + sequence // 2]
        assert say(peer, "typo", 4, [1], 1, end="true") == [3]
        assert_reset("typo", 5)
    with Worker(*arguments):
        assert_reset("gap", 1)


def test_bench(tmp_path, broker):
    def bench(*flags):
        return sluice(
            "bench", "--connect", broker.url, "--seconds=.2", "--warmup=0", "--json", *flags
        )

    assert "no worker listens" in bench().stderr
    np.save(tmp_path / "large.npy", np.zeros(200_000, np.int64))
    with (
        Worker(broker.url, config(tmp_path, DOUBLE)) as worker,
        Worker(broker.url, config(tmp_path, TOTAL, "total"), "--nats-partition", "0/1"),
    ):
        assert "choose with --pipeline" in bench().stderr
        report = json.loads(bench("--pipeline", "double").stdout)
        assert 0 < report["requests"] <= worker.counts()["requests"] and report["errors"] == 0
        report = json.loads(bench("--pipeline", "total", "--streams", 5).stdout)
        assert report["requests"] > 0 and report["errors"] == 0
        done = bench("--pipeline", "double", "--input", tmp_path / "large.npy")
        assert done.returncode != 0 and "max_payload is 1048576" in done.stderr


@pytest.mark.once
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nats localhost", "--nats: expected nats://HOST:PORT"),
        ("--nats nats://127.0.0.1:1,other", "got 'other'"),
        ("--nats-partition 0/2", "need --nats URL"),
        ("--nats nats://127.0.0.1:1 --nats-partition 2/2", "expected K/N"),
        ("--nats nats://127.0.0.1:1 --nats-creds gone", "gone: No such file"),
        ("--nats nats://127.0.0.1:1 --nats-key /dev/null", "go together"),
        ("--nats nats://127.0.0.1:1 --nats-ca /dev/null", "--nats-ca: "),
    ],
)
def test_wrong_flags(tmp_path, flags, message):
    done = sluice("serve", config(tmp_path, DOUBLE), "--listen=off", "--http=off", *flags.split())
    assert done.returncode == 2 and message in done.stderr


def test_a_name_that_is_no_subject(tmp_path, broker):
    target = config(tmp_path, DOUBLE.replace("name: double", ""), "my model")
    done = sluice("serve", target, "--listen=off", "--http=off", "--nats", broker.url)
    assert done.returncode == 2 and "has a space" in done.stderr and "NAME=TARGET" in done.stderr
