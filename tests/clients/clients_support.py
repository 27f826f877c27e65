"""Runs a test with either client, and stands in for servers that misbehave."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

import msgpack

import sluice
from harness import PATIENCE_S

DTYPES = [
    "float32",
    "float16",
    "bfloat16",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "bool",
    "string",
    "bytes",
]


def same(dtype, shape="[rows]", more=""):
    return f"""
inputs: {{x: {{dtype: {dtype}, shape: {shape}{more}}}}}
nodes: {{y: {{op: identity, input: x}}}}
outputs: {{y: y}}
"""


CONFIGS = {
    **{dtype: same(dtype) for dtype in DTYPES},
    "matrix": same("float32", "[rows, 3]"),
    "table": same("string", "[rows, 2]"),
    "scalar": same("int32", "[]"),
    "pcm": same("float32", more=", pcm: true"),
    "pair": """
inputs: {a: {dtype: float32, shape: [rows]}, b: {dtype: float32, shape: [rows]}}
nodes: {sum: {op: add, inputs: [a, b]}, difference: {op: sub, inputs: [a, b]}}
outputs: {sum: sum, difference: difference}
""",
    "total": """
inputs: {x: {dtype: float32, shape: [rows]}}
state: {before: {dtype: float32, shape: [rows], initial: 0, next: y}}
nodes: {y: {op: add, inputs: [before, x]}}
outputs: {y: y}
""",
    "lookup": """
inputs: {x: {dtype: int64, shape: [rows]}}
constants: {table: {value: [[10], [11], [12]], dtype: float32}}
nodes: {y: {op: lookup_table, inputs: [table, x]}}
outputs: {y: y}
""",
    # It answers nothing until it has two rows, which keeps a request open without timing.
    "held": """
inputs: {x: {dtype: float32, shape: [rows]}}
nodes: {y: {op: scale, input: x, factor: 2, group: all}}
outputs: {y: y}
groups: {all: {batch: {max_rows: 2, wait: 600s}}}
""",
}


def target(folder, name, config=None):
    path = folder / f"{name}.yaml"
    path.write_text("version: 1" + (config or CONFIGS[name]))
    return path


class Awaiting:
    """An AsyncClient, or one of its iterators, behind the blocking interface."""

    def __init__(self, wrapped, loop):
        self._wrapped, self._loop = wrapped, loop

    def _run(self, name, *args, **options):
        async def call():
            result = getattr(self._wrapped, name)(*args, **options)
            return result if name == "map" else await result

        future = asyncio.run_coroutine_threadsafe(call(), self._loop)
        try:
            result = future.result(PATIENCE_S)
        finally:
            del future  # which would form a cycle with its exception
        return Awaiting(result, self._loop) if name in ("map", "subscribe") else result

    def __getattr__(self, name):
        return lambda *args, **options: self._run(name.replace("close", "aclose"), *args, **options)

    def __enter__(self):
        self._run("__aenter__")
        return self

    def __exit__(self, *failure):
        self._run("__aexit__", *failure)

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._run("__anext__")
        except StopAsyncIteration:
            raise StopIteration from None


@contextmanager
def async_clients():
    """Gives a function like sluice.Client. Anything that the loop would log fails the test."""
    loop, complaints = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, context: complaints.append(context))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield lambda *args, **options: Awaiting(
            sluice.AsyncClient(*args, **options), loop
        ).__enter__()
    finally:
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.001), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    assert not complaints


class Peer:
    """The server's side of one connection, for a test to script."""

    def __init__(self, connection):
        self.socket = connection
        self._unpacker = msgpack.Unpacker()

    def read(self):
        """The next request's id, method and parameters."""
        while (message := next(self._unpacker, None)) is None:
            data = self.socket.recv(1 << 18)
            if not data:
                raise EOFError
            self._unpacker.feed(data)
        return message[1:]

    def answer(self, number, result=None, error=None):
        self.socket.sendall(msgpack.packb([1, number, error, result]))

    def greet(self):
        number, method, _ = self.read()
        assert method == "describe"
        inputs = {"x": {"dtype": "uint8", "shape": ["rows"]}}
        self.answer(number, {"pipelines": {"mock": {"inputs": inputs}}})

    def echo(self, request):
        self.answer(request[0], {"y": request[2][1]["x"]})

    def wait_for_end(self):
        with suppress(OSError):
            while self.socket.recv(1 << 18):
                pass


@contextmanager
def mock_server(script):
    """Gives an address at which `script(peer)` serves one connection, and then closes it."""
    failures = []

    def serve():
        try:
            with listener.accept()[0] as connection:
                connection.settimeout(PATIENCE_S)
                script(Peer(connection))
        except BaseException as failure:
            failures.append(failure)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join(PATIENCE_S)
    assert not thread.is_alive(), "the client kept its connection open"
    assert not failures


def values(results):
    return [result["y"].item() for result in results]
