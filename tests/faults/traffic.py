"""The load, over each way into a worker, and what each way promises."""

import asyncio
import json
from contextlib import suppress

import msgpack
import nats
import numpy as np
from ledger import inputs_of
from site_under_test import eventually, reset

from cluster import packed
from harness import PATIENCE_S, to_wire

WINDOW = 48
RETRY_S = 0.5


class Channel:
    """Keeps requests open for as long as the ledger has not issued as many as are allowed."""

    def __init__(self, name, ledger):
        self.name, self.ledger = name, ledger
        self.open = {}
        self.allowed = 0
        self._moved = asyncio.Event()

    def allow(self, count):
        self.allowed = count
        self._moved.set()

    def close_one(self, number):
        self._moved.set()
        return self.open.pop(number, None)

    def is_ready(self):
        return True

    async def listen(self):
        """Whatever else it has to do meanwhile."""

    async def run(self):
        while True:
            if self.is_ready() and self.ledger.issued < self.allowed and len(self.open) < WINDOW:
                await self.send(self.ledger.issue(self.name))
            else:
                self._moved.clear()
                await self._moved.wait()

    async def settle(self, patience_s):
        """Everything that is open now must get its answer."""
        waited = set(self.open)
        if not await eventually(lambda: waited.isdisjoint(self.open), patience_s):
            lost = sorted(waited.intersection(self.open))
            self.ledger.require(False, f"{self.name}: no answer to {lost}")
            for number in lost:
                self.close_one(number)


class Socket(Channel):
    """Exactly one reply to each request, on a connection that lives."""

    def __init__(self, ledger, post):
        super().__init__("socket", ledger)
        self.post, self._writer, self._broken_off = post, None, False

    def is_ready(self):
        return self._writer is not None

    def _message(self, number):
        return msgpack.packb([0, number, "infer", ["", inputs_of(number)]], default=to_wire)

    async def send(self, number):
        self.open[number] = True
        self._writer.write(self._message(number))

    async def break_off(self):
        await eventually(self.is_ready)
        writer, self._writer, self._broken_off = self._writer, None, True
        writer.write(self._message(0)[:-9])
        await asyncio.sleep(0.005)
        reset(writer)

    async def _converse(self, worker):
        host, _, port = worker.address.partition(":")
        reader, writer = await asyncio.open_connection(host, int(port))
        self._writer, unpacker = writer, msgpack.Unpacker()
        self._moved.set()
        try:
            while data := await reader.read(1 << 16):
                unpacker.feed(data)
                for _, number, error, outputs in unpacker:
                    if self.ledger.require(self.close_one(number), f"socket: unasked: {number}"):
                        self.ledger.judge(self.name, number, error, outputs, worker.leaving)
        finally:
            self._writer = None
            writer.close()

    async def listen(self):
        while True:
            await eventually(lambda: not self.post.worker.doomed)
            worker = self.post.worker
            with suppress(OSError):
                await self._converse(worker)
            self.ledger.require(worker.doomed or self._broken_off, "socket: closed for no reason")
            self.ledger.counts["socket: open on a connection that was ended"] += len(self.open)
            self.open.clear()
            self._broken_off = False


class Http(Channel):
    """The same, with one request at a time."""

    def __init__(self, ledger, post):
        super().__init__("http", ledger)
        self.post, self._worker, self._streams = post, None, None

    async def _exchange(self, body):
        if not self._streams:
            host, _, port = self._worker.url.removeprefix("http://").partition(":")
            self._streams = await asyncio.open_connection(host, int(port))
        reader, writer = self._streams
        head = "POST /v2/models/check/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
        writer.write(f"{head}{len(body)}\r\n\r\n{body}".encode())
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        size = int(head.partition("content-length:")[2].split()[0])
        return int(head.split()[1]), json.loads(await reader.readexactly(size))

    async def send(self, number):
        self.open[number] = True
        await eventually(lambda: not self.post.worker.doomed)
        if self._worker is not self.post.worker:
            self._worker, self._streams = self.post.worker, None
        tensors = [
            {"name": name, "datatype": "INT64", "shape": x.shape, "data": x.tolist()}
            for name, x in inputs_of(number).items()
        ]
        try:
            status, reply = await self._exchange(json.dumps({"inputs": tensors}))
        except (OSError, EOFError):
            self.ledger.require(self._worker.doomed, "http: closed for no reason")
            self.ledger.counts["http: open on a connection that was ended"] += 1
        else:
            code = {200: None, 400: "invalid_input", 503: "unavailable"}.get(status, status)
            outputs = None if code else {"y": to_wire(np.array(reply["outputs"][0]["data"]))}
            error = code and {"code": code}
            self.ledger.judge(self.name, number, error, outputs, self._worker.leaving)
        self.close_one(number)


class OverNats(Channel):
    def __init__(self, name, ledger, connection):
        super().__init__(name, ledger)
        self.nats, self.inbox = connection, connection.new_inbox()

    async def subscribe(self):
        await self.nats.subscribe(f"{self.inbox}.*", cb=self._on_message)

    async def _on_message(self, message):
        self.take(int(message.subject.rpartition(".")[2]), message.data)

    async def publish(self, subject, number, headers=None):
        with suppress(nats.errors.OutboundBufferLimitError, OSError):
            payload = packed(inputs_of(number))
            await self.nats.publish(subject, payload, f"{self.inbox}.{number}", headers)


class Live(OverNats):
    """At most one reply, and exactly one unless a worker or a connection to NATS died meanwhile."""

    def __init__(self, ledger, connection):
        super().__init__("nats", ledger, connection)
        self.excused = set()

    async def send(self, number):
        self.open[number] = True
        await self.publish("sluice.infer.check", number)

    def excuse_all(self):
        self.excused.update(self.open)
        for number in list(self.open):
            self.close_one(number)

    def take(self, number, data):
        if not data:  # nobody listened, so it stays open unless a fault excuses that
            return
        known = self.close_one(number) or number in self.excused
        self.excused.discard(number)
        if self.ledger.require(known, f"nats: unasked: {number}"):
            reply = msgpack.unpackb(data)
            self.ledger.judge(self.name, number, reply.get("error"), reply.get("outputs"))


class Jobs(OverNats):
    """Every job that JetStream has acknowledged gets its result, or its error, at least once."""

    def __init__(self, ledger, connection):
        super().__init__("jobs", ledger, connection)
        self.stored = set()

    async def send(self, number):
        self.open[number] = asyncio.get_running_loop().time()
        await self.publish("jobs", number, {"Nats-Msg-Id": str(number)})

    def take(self, number, data):
        if data and "error" not in json.loads(data) and self.close_one(number):
            self.stored.add(number)

    async def listen(self):
        while True:
            await asyncio.sleep(RETRY_S)
            old = asyncio.get_running_loop().time() - RETRY_S
            for number in [number for number, sent in self.open.items() if sent < old]:
                if number in self.open:
                    await self.send(number)

    async def _read(self, stream):
        store = self.nats.jetstream(timeout=PATIENCE_S)
        left = (await store.stream_info(stream)).state.messages
        everything = nats.js.api.ConsumerConfig(ack_policy=nats.js.api.AckPolicy.NONE)
        reader = await store.pull_subscribe("", "checker", stream, everything)
        while left > 0:
            for message in await reader.fetch(min(left, 5000), PATIENCE_S):
                left -= 1
                if message.headers:  # or else it is what filled the stream
                    yield int(message.headers["job"]), msgpack.unpackb(message.data)

    async def audit(self):
        seen = set()
        for stream in "RESULTS", "ERRORS":
            async for number, body in self._read(stream):
                if self.ledger.require(number in self.stored, f"jobs: unasked: {number}"):
                    name = "jobs stored again" if number in seen else self.name
                    self.ledger.judge(name, number, body.get("error"), body)
                seen.add(number)
        missing = sorted(self.stored - seen)
        self.ledger.require(not missing, f"jobs: {len(missing)} have no result, as {missing[:9]}")
