"""Workers on a NATS server of the test's own, and nats-py as their outside client."""

import asyncio
import json
from contextlib import suppress

import msgpack
import nats

from harness import PATIENCE_S, RpcError, Server, from_wire, to_wire, until

DOUBLE = """
name: double
inputs: {x: {dtype: int64, shape: [rows]}}
constants: {table: {value: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18], dtype: int64}}
nodes: {y: {op: gather, inputs: [table, x]}}
outputs: {y: y, x: x}
"""
TOTAL = """
name: total
inputs: {x: {dtype: int64, shape: [rows]}}
state: {sum: {dtype: int64, shape: [rows], next: y}}
nodes: {y: {op: add, inputs: [sum, x]}}
outputs: {y: y}
"""
# Each number becomes 4,000 bytes.
WIDE = """
name: wide
inputs: {x: {dtype: float32, shape: [rows, 1]}}
constants: {times: {value: [1, 1000], dtype: int64}}
nodes: {y: {op: tile, inputs: [x, times]}}
outputs: {y: y}
"""


def slow(rate):
    return f"""
name: slow
inputs: {{x: {{dtype: int64, shape: [rows]}}}}
nodes: {{y: {{op: rate_limit, input: x, rate: {rate}, burst: 1}}}}
outputs: {{y: y}}
"""


def config(folder, text, name="pipeline"):
    (path := folder / f"{name}.yaml").write_text(text)
    return path


class Worker(Server):
    def __init__(self, url, *args, awaited="answering on NATS", env=None):
        super().__init__(*args, "--nats", url, env=env)
        try:
            self.wait_for_log(awaited)
        except BaseException:
            self._end()
            raise

    def counts(self):
        with self.connect() as client:
            counts = client.call("stats")["nats"]
        ends = (counts[f"jobs_{end}"] for end in ("done", "failed", "returned", "held"))
        assert counts["jobs"] == sum(ends)
        return counts


def packed(inputs):
    return inputs if isinstance(inputs, bytes) else msgpack.packb(inputs, default=to_wire)


def lists(outputs):
    return {name: from_wire(tensor).tolist() for name, tensor in outputs.items()}


def outcome(message):
    reply = msgpack.unpackb(message.data)
    if list(reply) == ["error"]:
        raise RpcError(**reply["error"])
    (outputs,) = reply.values()
    assert list(reply) == ["outputs"]
    return lists(outputs)


async def flush(connection):
    """Waits until NATS has all that was sent. nats-py's ping overtakes what is still buffered, but
    a second one cannot."""
    for _ in range(2):
        await connection.flush(PATIENCE_S)


class Peer:
    """Blocking calls of nats-py."""

    def __init__(self, url, **options):
        self._loop = asyncio.new_event_loop()
        self.nats = self.run(nats.connect(url, allow_reconnect=False, **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self.run(self.nats.close())
        self._loop.close()

    def run(self, awaitable):
        return self._loop.run_until_complete(awaitable)

    def request(self, subject, payload, **headers):
        headers = {key: str(value) for key, value in headers.items()} or None
        return self.run(self.nats.request(subject, packed(payload), PATIENCE_S, headers=headers))

    def infer(self, name, inputs, **headers):
        return outcome(self.request(f"sluice.infer.{name}", inputs, **headers))

    def send_all(self, subject, payloads):
        """Returns a function that waits for the replies."""

        async def send():
            asked = [self.nats.request(subject, packed(p), PATIENCE_S) for p in payloads]
            replies = asyncio.gather(*asked)
            await asyncio.sleep(0)
            await flush(self.nats)
            return [replies]

        (replies,) = self.run(send())
        return lambda: self.run(replies)

    def api(self, name, /, **body):
        answer = json.loads(self.request(f"$JS.API.{name}", json.dumps(body).encode()).data)
        assert "error" not in answer, answer
        return answer

    def consumer(self, stream, name):
        return json.loads(self.request(f"$JS.API.CONSUMER.INFO.{stream}.{name}", b"").data)

    def submit(self, subject, *jobs, **headers):
        for job in jobs:
            assert "seq" in json.loads(self.request(subject, job, **headers).data)

    def count(self, stream):
        return self.api(f"STREAM.INFO.{stream}")["state"]["messages"]

    def stored(self, stream, count):
        """Waits for that many messages, and returns all that there are."""
        until(lambda: self.count(stream) >= count)
        state, store = self.api(f"STREAM.INFO.{stream}")["state"], self.nats.jetstream()
        numbers = range(state["first_seq"], state["last_seq"] + 1)
        return [self.run(store.get_msg(stream, number)) for number in numbers]
