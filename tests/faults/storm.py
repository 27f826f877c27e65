"""Sends requests and jobs to three workers while faults strike, and checks every answer."""

import argparse
import asyncio
import logging
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import nats
from broker import Broker
from ledger import Ledger
from site_under_test import Post, eventually
from strikes import STRIKES, fill_the_sinks_disk
from traffic import Http, Jobs, Live, Socket

from cluster import flush
from harness import PATIENCE_S

WORKERS = 3


class Storm:
    def __init__(self, folder, broker, seed, disk=None, patience_s=PATIENCE_S):
        self.broker, self.disk, self.patience_s = broker, disk, patience_s
        self.chance, self.ledger, self.struck = random.Random(seed), Ledger(), Counter()
        self.posts = [Post(folder / f"worker{n}", broker, self.ledger) for n in range(WORKERS)]

    async def _open(self):
        async def ignore(_):
            pass

        for post in self.posts:
            await post.relay.open()
            await post.start()
        self.nats = await nats.connect(
            self.broker.url, error_cb=ignore, max_reconnect_attempts=-1, reconnect_time_wait=0.1
        )
        self.live, self.jobs = Live(self.ledger, self.nats), Jobs(self.ledger, self.nats)
        await self.live.subscribe()
        await self.jobs.subscribe()
        self.sockets = {post: Socket(self.ledger, post) for post in self.posts}
        web = [Http(self.ledger, post) for post in self.posts]
        self.channels = [self.live, self.jobs, *self.sockets.values(), *web]

    async def until_connected(self):
        """Also until NATS has all that we sent meanwhile."""
        await eventually(lambda: self.nats.is_connected)
        await flush(self.nats)

    async def retire(self, post):
        """It must exit cleanly, with totals that balance."""
        post.worker.doomed = post.worker.leaving = True
        post.worker.process.send_signal(signal.SIGTERM)
        await asyncio.to_thread(post.worker.wait)

    async def _allow(self, count, awaited):
        for channel in self.channels:
            channel.allow(count)
        sent = await eventually(lambda: self.ledger.issued >= awaited, self.patience_s)
        self.ledger.require(sent, "the load has stalled")

    async def _blow(self, requests, strikes):
        """Each fault has its share of the requests, and strikes soon after the first of them."""
        share = requests / max(len(strikes), 1)
        for index, strike in enumerate(strikes):
            await self._allow((index + 1) * share, (index + self.chance.uniform(0.1, 0.4)) * share)
            print(f"{self.ledger.issued:,}: {strike.__name__}", file=sys.stderr)
            await strike(self, self.chance.choice(self.posts))
            self.struck[strike.__name__.replace("_", " ")] += 1
            for post in self.posts:
                await post.stats()
        await self._allow(requests, requests)

    async def _jobs_are_done(self):
        store = self.nats.jetstream(timeout=self.patience_s)
        deadline = time.monotonic() + self.patience_s
        while time.monotonic() < deadline:
            state = await store.consumer_info("JOBS", "c")
            stats = [await post.stats() for post in self.posts]
            held = sum(each["jobs_held"] + each["in_flight"] for each in stats)
            if state.num_pending == state.num_ack_pending == held == 0:
                return True
            await asyncio.sleep(0.05)
        return self.ledger.require(False, f"jobs are left: {state}, {stats}")

    async def _calm(self):
        """A fresh request must succeed on every way in."""
        for channel in self.channels:
            await channel.settle(self.patience_s)
            await eventually(channel.is_ready)
            for _ in range(2):  # one of two is not meant to be wrong
                await channel.send(self.ledger.issue(channel.name))
            await channel.settle(self.patience_s)
        await self._jobs_are_done()
        await self.jobs.audit()
        self.ledger.counts["nats: lost with a worker or a connection"] = len(self.live.excused)
        for post in self.posts:
            await self.retire(post)

    async def run(self, requests, strikes):
        tasks = []
        try:
            await self._open()
            tasks = [asyncio.ensure_future(f()) for c in self.channels for f in (c.run, c.listen)]
            await self._blow(requests, strikes)
            await self._calm()
            await self.nats.close()
        finally:
            for post in self.posts:
                if post.worker:
                    post.worker.process.kill()
            for task in tasks:
                task.cancel()
                with suppress(asyncio.CancelledError):
                    await task
        return self.ledger.violations


def draw(kinds, count, seed):
    """Every kind about equally often."""
    strikes = (kinds * count)[:count]
    random.Random(seed).shuffle(strikes)
    return strikes


def main():
    parser = argparse.ArgumentParser(prog="tests/faults/run storm", description=__doc__)
    add = parser.add_argument
    add("--requests", type=int, default=1_000_000)
    add("--faults", type=int, default=130)
    add("--seed", type=int, default=0)
    add("--disk", type=Path, help="a small file system of its own, such as a tmpfs, to fill up")
    options = parser.parse_args()
    kinds = STRIKES + [fill_the_sinks_disk] * bool(options.disk)
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of writes to a killed worker
    start = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as own,
        tempfile.TemporaryDirectory(dir=options.disk) as store,
    ):
        Path(own, "jetstream").symlink_to(store)
        with Broker(Path(own)) as broker:
            storm = Storm(Path(own), broker, options.seed, Path(store))
            strikes = draw(kinds, options.faults, options.seed)
            violations = asyncio.run(storm.run(options.requests, strikes))
    seconds = time.monotonic() - start
    print(f"{storm.ledger.issued:,} requests and {len(strikes)} faults in {seconds:.0f} s")
    for name, count in [*sorted(storm.struck.items()), *sorted(storm.ledger.counts.items())]:
        print(f"{count:11,}  {name}")
    print(f"{len(violations)} violations", *violations[:50], sep="\n")
    sys.exit(1 if violations else 0)


if __name__ == "__main__":
    main()
