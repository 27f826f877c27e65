"""Without memory, a worker on NATS gives a request its answer, one error or nothing. It loses no
job, and takes none for one that cannot succeed."""

import asyncio
import os
import re
import signal
import time
from pathlib import Path

import msgpack
import numpy as np
import pytest
from broker import Broker
from starving import ENDED, Starved

from cluster import DOUBLE, Peer, config, flush, lists, outcome, packed
from harness import RpcError, until

JOBS = """
sources: {in: {kind: jetstream, subject: jobs, errors: errors, consumer: c, ack_wait: 1s}}
sinks:
  out: {kind: jetstream, subject: results, outputs: y}
  copy: {kind: jetstream, subject: copies, outputs: x}
"""
TAKES_JOBS = "takes jobs from"
# A message to JetStream that is lost costs a run three seconds.
FEW = 2


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = config(Path(), DOUBLE + JOBS)
    with (
        Broker(tmp_path / "nats") as broker,
        Peer(broker.url) as peer,
        Starved(
            "serve", target, "--listen", "off", "--http", "off", "--nats", broker.url
        ) as worker,
    ):
        yield worker, peer


def leave(worker):
    os.kill(worker.pid, signal.SIGTERM)
    assert worker.end() == 0


def starve_until(worker, condition):
    """Memory comes back a moment after the first refusal."""

    def over():
        if worker.ledger.refused:
            time.sleep(0.02)
        return worker.ledger.refused or condition()

    until(over)
    worker.relent()


def test_starved_requests(site):
    worker, peer = site
    asked = [[1, 2], [3] * 5000]  # a worker thread parses the larger
    replies = []

    async def hear(message):
        replies.append(message)

    def heard():
        peer.run(flush(peer.nats))
        peer.run(asyncio.sleep(0))
        return len(replies)

    def scenario():
        replies.clear()
        worker.begin()
        worker.logged(TAKES_JOBS)
        with worker.starving():
            for number, x in enumerate(asked):
                payload = packed({"x": np.array(x)})
                peer.run(peer.nats.publish("sluice.infer.double", payload, f"reply.{number}"))
            peer.run(peer.nats.publish("sluice.describe", b"", "reply.describe"))
            starve_until(worker, lambda: heard() == 3)
        assert peer.infer("double", {"x": [4]})["y"] == [8], "it has not recovered"
        leave(worker)
        assert heard() == len({reply.subject for reply in replies}), "a second reply"
        for reply in replies:
            which = reply.subject.removeprefix("reply.")
            try:
                if which == "describe" and "error" not in (told := msgpack.unpackb(reply.data)):
                    assert list(told["pipelines"]) == ["double"]
                else:
                    assert outcome(reply)["y"] == [2 * x for x in asked[int(which)]]
            except RpcError as error:
                assert error.code == "overloaded" and "memory" in str(error), error

    peer.run(peer.nats.subscribe("reply.*", cb=hear))
    worker.sweep(scenario)


def check_jobs(worker, peer):
    """Of a good job and a bad one."""
    streams = "RESULTS", "COPIES", "ERRORS"

    def acknowledged():
        return peer.consumer("JOBS", "c")["ack_floor"]["stream_seq"] == 2

    peer.submit("jobs", {"x": [1, 2]}, {"x": [10]})
    starve_until(worker, acknowledged)
    until(acknowledged)
    (result,), (copy,), (report,) = (peer.stored(stream, 0) for stream in streams)
    assert lists(msgpack.unpackb(result.data)) == {"y": [2, 4]}
    assert lists(msgpack.unpackb(copy.data)) == {"x": [1, 2]}
    told = msgpack.unpackb(report.data)
    assert (told["sequence"], told["error"]["code"]) == (2, "invalid_input")


def begin_afresh(worker, peer):
    for stream in peer.api("STREAM.NAMES")["streams"] or []:
        peer.request(f"$JS.API.STREAM.DELETE.{stream}", b"")
    worker.begin()


def test_starved_jobs(site):
    worker, peer = site

    def scenario():
        begin_afresh(worker, peer)
        worker.logged(TAKES_JOBS)
        with worker.starving():
            check_jobs(worker, peer)
        leave(worker)

    worker.sweep(scenario, FEW)


def test_a_starved_start(site):
    worker, peer = site

    def scenario():
        with worker.starving():
            begin_afresh(worker, peer)
            starve_until(worker, lambda: worker.has_logged(TAKES_JOBS))
        if re.fullmatch(ENDED, worker.logged(f"{TAKES_JOBS}|{ENDED}")[0]):
            assert worker.end() != 0 and "memory" in worker.log
        else:
            check_jobs(worker, peer)
            leave(worker)

    worker.sweep(scenario, FEW)
