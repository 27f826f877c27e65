"""What the faults strike: a NATS server, and workers that reach it through a relay."""

import asyncio
import socket
import struct
import time
from contextlib import suppress

from ledger import PIPELINE

from cluster import Worker, config
from harness import PATIENCE_S, Client


async def eventually(condition, patience_s=PATIENCE_S):
    """Whether it came true in time."""
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.005)
    return True


def reset(writer):
    """Ends the connection as a crash would."""
    with suppress(OSError):
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


class Relay:
    """Passes bytes between a worker and NATS, until it is told to break off inside a message."""

    def __init__(self, broker):
        self.broker = broker
        self.cut = None  # the direction, until that has happened

    async def open(self):
        self.server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"nats://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def _connect(self, reader, writer):
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.broker.port)
            await asyncio.gather(
                self._pass("up", reader, far_writer, writer),
                self._pass("down", far_reader, writer, far_writer),
            )
        writer.close()

    async def _pass(self, direction, reader, writer, other):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                if self.cut == direction and len(data) > 40:
                    writer.write(data[:-20])
                    await asyncio.sleep(0.01)
                    reset(writer)
                    reset(other)
                    self.cut = None
                    return
                writer.write(data)
                await writer.drain()
        writer.close()


class Post:
    """One worker's place. `worker` is replaced when it is started again."""

    def __init__(self, folder, broker, ledger):
        folder.mkdir()
        self.folder, self.ledger, self.relay = folder, ledger, Relay(broker)
        self.worker = None

    async def start(self, pipeline=PIPELINE):
        arguments = self.relay.url, config(self.folder, pipeline), "--http", "127.0.0.1:0"
        worker = await asyncio.to_thread(Worker, *arguments, awaited="takes jobs")
        worker.doomed = worker.leaving = False
        self.worker = worker

    async def stats(self):
        """They must balance at every moment."""

        def ask():
            with Client(self.worker.address) as client:
                return client.call("stats")

        stats = await asyncio.to_thread(ask)
        requests, nats = stats["pipelines"]["check"], stats["nats"]
        ends = sum(requests[key] for key in ("answered", "failed", "dropped", "in_flight"))
        jobs = sum(nats[f"jobs_{key}"] for key in ("done", "failed", "returned", "held"))
        balanced = (requests["accepted"], nats["jobs"]) == (ends, jobs)
        self.ledger.require(balanced, f"the counters do not balance: {requests}, {nats}")
        return requests | nats

    async def logs(self, text, after):
        """Waits for a line that comes after that many characters of the log."""
        found = await eventually(lambda: text in self.worker.log[after:])
        self.ledger.require(found, f"a worker never logged {text!r}: {self.worker.log[after:]}")
