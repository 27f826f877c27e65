"""The Python client with a nats:// address."""

import asyncio
import threading

import numpy as np
import pytest
from broker import Broker

import sluice
from cluster import DOUBLE, TOTAL, Worker, config
from harness import until

pytestmark = pytest.mark.once


def test_calls_and_their_failures(tmp_path, broker):
    with pytest.raises(sluice.UnavailableError, match="no worker listens"):
        sluice.Client(broker.url)
    with (
        Worker(broker.url, config(tmp_path, DOUBLE)) as worker,
        sluice.Client(broker.url) as client,
    ):
        assert client.describe() == worker.connect().call("describe")
        assert list(client.infer([1], outputs="y")) == ["y"]
        results = client.map([i % 10] for i in range(500))
        assert [result["y"][0] for result in results] == [i % 10 * 2 for i in range(500)]
        with pytest.raises(sluice.InvalidInputError):
            client.infer([10])
        with pytest.raises(sluice.TooLargeError, match="max_payload is 1048576"):
            client.infer(np.zeros((1 << 17) - 6, np.int64))  # its headers take it past the limit
        with pytest.raises(sluice.NotFoundError, match="the workers serve double"):
            client.infer([1], pipeline="total")
        with pytest.raises(sluice.NotFoundError, match="the address of one worker"):
            client.stats()
        with Worker(broker.url, config(tmp_path, TOTAL, "total")):
            assert client.infer([1, 2], pipeline="total")["y"].tolist() == [1, 3]
        with pytest.raises(sluice.UnavailableError, match="no worker listens"):
            client.infer([1], pipeline="total")
    until(lambda: "sluice-nats" not in [thread.name for thread in threading.enumerate()])


def test_streams_find_their_worker_and_begin_anew_without_it(tmp_path, broker):
    target = config(tmp_path, TOTAL)

    def workers():
        return [Worker(broker.url, target, "--nats-partition", f"{k}/2") for k in (0, 1)]

    first, second = workers()
    with first, second:
        client, other = sluice.Client(broker.url), sluice.Client(broker.url)
        for key in range(8):
            sums = [result["y"][0] for result in client.map([[key]] * 20, stream=key)]
            assert sums == [key * n for n in range(1, 21)]
        assert other.infer([1], stream=7, end=True)["y"] == other.infer([1], stream=7)["y"] == 1
    first, second = workers()
    with first, second, client, other:
        with pytest.raises(sluice.StreamResetError):
            client.infer([1], stream=7)
        assert [client.infer([1], stream=7)["y"][0] for _ in range(2)] == [1, 2]


def test_asyncio_credentials_and_a_restart(tmp_path):
    async def answers(client):
        while True:
            try:
                return (await client.infer([3]))["y"].tolist()
            except sluice.UnavailableError:
                await asyncio.sleep(0.02)

    async def use(broker):
        async with sluice.AsyncClient(broker.url, nats_options={"token": "s3cret"}) as client:
            assert await answers(client) == [6]
            broker.kill()
            broker.start()
            assert await answers(client) == [6]

    with Broker(tmp_path / "nats", "authorization {token: s3cret}") as broker:
        with pytest.raises(sluice.DisconnectedError, match=f"to {broker.url}: .*Authorization"):
            sluice.Client(broker.url.replace("//", "//wrong@"))
        with Worker(broker.url.replace("//", "//s3cret@"), config(tmp_path, DOUBLE)):
            asyncio.run(use(broker))
    with pytest.raises(sluice.DisconnectedError, match="cannot connect"):
        sluice.Client(broker.url)
