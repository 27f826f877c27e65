"""What only the asyncio client has: asynchronous sources, cancellation, and a loop."""

import asyncio
import itertools

import pytest
from clients_support import values

import sluice
from harness import PATIENCE_S


@pytest.fixture
def run(server):
    async def main(test):
        async with sluice.AsyncClient(server.address) as client:
            await asyncio.wait_for(test(client), PATIENCE_S)

    return lambda test: asyncio.run(main(test))


async def holding(client):
    while not (await client.stats())["pipelines"]["held"]["in_flight"]:
        pass


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_cancelled_call_disturbs_no_other(run):
    async def test(client):
        first = asyncio.create_task(client.infer([1], pipeline="held"))
        await holding(client)
        await cancel(first)
        assert values([await client.infer([2], pipeline="held")]) == [4]

    run(test)


def test_a_cancelled_wait_for_a_result_loses_nothing(run):
    async def test(client):
        results = client.map([[1]], pipeline="held")
        subscription = await client.subscribe(pipeline="held")
        waits = [asyncio.ensure_future(anext(each)) for each in (results, subscription)]
        await holding(client)
        for wait in waits:
            await cancel(wait)
        await client.infer([2], pipeline="held")
        assert values([result async for result in results]) == [2]
        assert sorted(values([(await anext(subscription)).outputs for _ in range(2)])) == [2, 4]

    run(test)


def test_closing_a_map_ends_the_wait_of_another_task(run):
    async def test(client):
        results = client.map([[1]], pipeline="held")
        waiting = asyncio.ensure_future(anext(results, "ended"))
        await holding(client)
        await results.aclose()
        assert await waiting == "ended"
        await client.infer([2], pipeline="held")

    run(test)


def test_a_slow_asynchronous_source_that_fails(run):
    async def test(client):
        answered = asyncio.Queue()

        async def source():
            for number in range(3):
                yield [number]
                assert await answered.get() == number
            raise LookupError("the source's own")

        with pytest.raises(LookupError, match="own"):
            async for result in client.map(source(), pipeline="int32"):
                answered.put_nowait(result["y"].item())

    run(test)


def test_an_endless_asynchronous_source_is_read_a_window_ahead(run):
    async def test(client):
        read, released = [], asyncio.Event()

        async def endless():
            try:
                for number in itertools.count():
                    read.append(number)
                    yield [number]
            finally:
                released.set()

        async for result in client.map(endless(), pipeline="int32", window=8):
            if result["y"].item() == 19:
                await client.stats()
                break
        await released.wait()
        assert len(read) == 19 + 8

    run(test)


def test_first_calls_share_one_connection_on_one_loop(server):
    watcher, client = server.connect(), sluice.AsyncClient(server.address)
    before = watcher.call("stats")["connections"]["accepted"]

    async def main():
        calls = [client.infer([n], pipeline="int32") for n in range(300)]
        assert values(await asyncio.gather(*calls)) == list(range(300))
        await client.aclose()

    asyncio.run(main())
    assert watcher.call("stats")["connections"]["accepted"] == before + 1
    with pytest.raises(RuntimeError, match="event loop that connected it"):
        asyncio.run(client.stats())
