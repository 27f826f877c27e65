"""A short storm with every kind of fault, and proof that its checker sees what it should."""

import asyncio

import pytest
import strikes
from broker import Broker
from ledger import PIPELINE
from storm import Storm, draw


def test_nothing_is_lost_or_wrong(tmp_path):
    with Broker(tmp_path) as broker:
        storm = Storm(tmp_path, broker, seed=1)
        assert asyncio.run(storm.run(12_000, draw(strikes.STRIKES, len(strikes.STRIKES), 1))) == []
    for channel in "socket", "http", "nats", "jobs":
        assert storm.ledger.counts[f"{channel}: answered rightly"] > 0


async def answer_wrongly(storm, post):
    await strikes.reload(post, PIPELINE.replace("op: add", "op: sub"), "reloaded in")


async def steal_a_job(storm, _):
    thief = await storm.nats.jetstream().pull_subscribe_bind("c", "JOBS")
    waiting = asyncio.ensure_future(thief.fetch(1, 60))
    while not waiting.done():
        await storm.jobs.send(storm.ledger.issue("jobs"))
        await asyncio.sleep(0.01)
    await waiting.result()[0].ack()


async def swallow_requests(storm, _):
    thief = await storm.nats.subscribe("sluice.infer.check", "sluice")
    while not thief.pending_msgs:
        await storm.live.send(storm.ledger.issue("nats"))
        await asyncio.sleep(0.01)
    await thief.unsubscribe()


async def forge_answers(storm, _):
    await storm.nats.publish("results", b"\x80", headers={"job": "0"})
    await storm.nats.publish(f"{storm.live.inbox}.0", b"\x80")


@pytest.mark.once
def test_the_checker_can_fail(tmp_path):
    with Broker(tmp_path) as broker:
        storm = Storm(tmp_path, broker, seed=1, patience_s=3)
        faults = [answer_wrongly, steal_a_job, swallow_requests, forge_answers]
        found = "\n".join(asyncio.run(storm.run(4000, faults)))
    for violation in "socket: a wrong", "have no result", "nats: no answer", "jobs: unasked: 0":
        assert violation in found
    assert "nats: unasked: 0" in found
