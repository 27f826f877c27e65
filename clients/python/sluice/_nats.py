"""Workers behind NATS, made to look like one server of the socket protocol.

A thread with nats-py sits at the far end of a pair of sockets, so both clients work unchanged.
"""

from __future__ import annotations

import asyncio
import math
import os
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgpack

try:
    from nats.aio.client import Client
    from nats.aio.msg import Msg
    from nats.errors import Error as NatsError
except ImportError as missing:
    raise ImportError(
        "a NATS address needs nats-py: pip install 'sluice-client[nats]'"
    ) from missing

_NEXT_ANSWER_S = 0.1  # each kind of worker describes itself, so the first need not be the last
_NOBODY = "no worker listens; start `sluice serve` with --nats"
_VARIABLES = {
    "user": "SLUICE_NATS_USER",
    "password": "SLUICE_NATS_PASSWORD",
    "token": "SLUICE_NATS_TOKEN",
}


class _Refusal(Exception):
    """With a code and a message."""


@dataclass
class _Stream:
    """All clients share the workers' keys, so each beginning has one that nobody has had."""

    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    sequence: int = 0


class _Open(NamedTuple):
    due: float
    name: tuple[str, str] | None  # of its stream: the pipeline, and the caller's key
    stream: _Stream | None


def _nobody_listens(message: Msg) -> bool:
    return not message.data and (message.headers or {}).get("Status") == "503"


def _header_lines(options: Mapping[str, Any]) -> dict[str, str]:
    headers = {"timeout_ms": repr(options["timeout_ms"])} if "timeout_ms" in options else {}
    if "outputs" in options:
        names = [str(name) for name in options["outputs"]]
        if not names or not all(name.isprintable() and "," not in name for name in names):
            raise _Refusal("invalid_input", "option 'outputs': expected names without commas")
        headers["outputs"] = ",".join(names)
    return headers


class _Bridge:
    _writer: asyncio.StreamWriter

    def __init__(self) -> None:
        self._nats = Client()
        self._inbox = self._nats.new_inbox()
        self._errors: asyncio.Queue[Exception] = asyncio.Queue(1)
        self._open: dict[int, _Open] = {}
        self._streams: dict[tuple[str, str], _Stream] = {}
        self._partitions: dict[str, int] = {}  # by pipeline
        self._describing: set[asyncio.Task[None]] = set()

    async def connect(self, urls: list[str], options: Mapping[str, Any]) -> None:
        """Later connections are tried for ever, but the first only once for each server."""

        async def note(error: Exception) -> None:
            with suppress(asyncio.QueueFull):
                self._errors.put_nowait(error)

        async def fail_with_the_last() -> None:
            raise [await self._errors.get() for _ in urls][-1]

        settings = {key: os.environ[name] for key, name in _VARIABLES.items() if os.getenv(name)}
        fixed = {"error_cb": note, "disconnected_cb": self._fail_all, "max_reconnect_attempts": -1}
        chosen: dict[str, Any] = {"reconnect_time_wait": 0.25, **settings, **options, **fixed}
        attempts = [
            asyncio.ensure_future(self._nats.connect(urls, **chosen)),
            asyncio.ensure_future(fail_with_the_last()),
        ]
        done, pending = await asyncio.wait(attempts, return_when=asyncio.FIRST_COMPLETED)
        for attempt in pending:
            attempt.cancel()
        await asyncio.gather(*done)
        await self._nats.subscribe(f"{self._inbox}.*", cb=self._on_reply, pending_bytes_limit=0)

    async def serve(self, end: socket.socket) -> None:
        reader, self._writer = await asyncio.open_connection(sock=end)
        unpacker = msgpack.Unpacker(max_buffer_size=0)
        try:
            while data := await reader.read(1 << 16):
                unpacker.feed(data)
                for _, number, method, parameters in unpacker:
                    await self._take(number, method, parameters)
        finally:
            self._writer.close()
            await asyncio.wait_for(self._nats.close(), 1)

    def _answer(self, number: int, error: object, result: object = None) -> None:
        if not self._writer.is_closing():
            self._writer.write(msgpack.packb((1, number, error, result)))

    def _refuse(self, number: int, code: str, message: str) -> None:
        self._answer(number, {"code": code, "message": message})

    async def _fail_all(self) -> None:
        while self._open:
            self._refuse(self._open.popitem()[0], "unavailable", "lost the connection to NATS")

    async def _take(self, number: int, method: str, parameters: list[Any]) -> None:
        try:
            if method == "infer":
                await self._infer(number, *parameters)
            elif method == "describe":
                self._describing.add(task := asyncio.ensure_future(self._describe(number)))
                task.add_done_callback(self._describing.discard)
            else:
                raise _Refusal("not_found", f"'{method}' needs the address of one worker")
        except _Refusal as refusal:
            self._refuse(number, *refusal.args)
        except NatsError as error:
            self._open.pop(number, None)
            self._refuse(number, "unavailable", str(error))

    async def _hear_workers(self) -> list[Msg]:
        subscription = await self._nats.subscribe(inbox := self._nats.new_inbox())
        await self._nats.publish("sluice.describe", reply=inbox)
        answers = [await subscription.next_msg(timeout=None)]
        with suppress(asyncio.TimeoutError):
            while not _nobody_listens(answers[-1]):
                answers.append(await subscription.next_msg(_NEXT_ANSWER_S))
        await subscription.unsubscribe()
        return answers

    async def _describe(self, number: int) -> None:
        try:
            answers = await self._hear_workers()
        except NatsError as error:
            return self._refuse(number, "unavailable", str(error))
        if _nobody_listens(answers[0]):
            return self._refuse(number, "unavailable", _NOBODY)
        catalogs = [msgpack.unpackb(answer.data) for answer in answers]
        catalogs.sort(key=lambda catalog: catalog["partitions"])
        self._partitions = {name: c["partitions"] for c in catalogs for name in c["pipelines"]}
        pipelines = {name: entry for c in catalogs for name, entry in c["pipelines"].items()}
        self._answer(number, None, {"version": catalogs[0]["version"], "pipelines": pipelines})

    def _find(self, pipeline: str) -> str:
        if not pipeline and len(self._partitions) == 1:
            (pipeline,) = self._partitions
        if pipeline in self._partitions:
            return pipeline
        served = f"the workers serve {', '.join(self._partitions)}"
        raise _Refusal("not_found", f"there is no pipeline {pipeline!r}; {served}")

    async def _infer(self, number: int, pipeline: str, inputs: Any, options: Any) -> None:
        pipeline, headers = self._find(pipeline), _header_lines(options)
        subject, payload = f"sluice.infer.{pipeline}", msgpack.packb(inputs)
        name, stream = None, None
        if "stream" in options:
            name = pipeline, str(options["stream"])
            stream = self._streams.setdefault(name, _Stream())
            headers |= {"stream": stream.key, "sequence": str(stream.sequence)}
            if count := self._partitions[pipeline]:
                subject = f"sluice.stream.{zlib.crc32(stream.key.encode()) % count}.{pipeline}"
        if options.get("end"):
            headers["end"] = "true"
            self._streams.pop(name or ("", ""), None)
        self._check_size(len(payload), headers)
        if stream:
            stream.sequence += 1
        self._expect(number, options.get("timeout_ms", math.inf) / 1000, name, stream)
        await self._nats.publish(subject, payload, f"{self._inbox}.{number}", headers or None)

    def _check_size(self, size: int, headers: Mapping[str, str]) -> None:
        """With its headers, or else the server would end the connection."""
        lines = ["NATS/1.0", *(f"{key}: {value}" for key, value in headers.items()), ""]
        size += sum(len(line.encode()) + 2 for line in lines) if headers else 0
        if size > self._nats.max_payload:
            raise _Refusal(
                "too_large",
                f"the request has {size} bytes, and the NATS server's max_payload is "
                f"{self._nats.max_payload}; raise that, or send fewer rows",
            )

    def _expect(
        self, number: int, timeout: float, name: tuple[str, str] | None, stream: _Stream | None
    ) -> None:
        """Forgets old requests whose callers have given up, since some get no reply."""
        now = time.monotonic()
        while self._open and self._open[oldest := next(iter(self._open))].due < now:
            del self._open[oldest]
        self._open[number] = _Open(now + timeout, name, stream)

    async def _on_reply(self, message: Msg) -> None:
        number = int(message.subject.rpartition(".")[2])
        if (asked := self._open.pop(number, None)) is None:
            return
        if _nobody_listens(message):
            return self._refuse(number, "unavailable", _NOBODY)
        reply = msgpack.unpackb(message.data, unicode_errors="replace")
        error = reply.get("error")
        if error and error["code"] == "stream_reset":
            error["message"] = "the stream has lost a message, its worker or its state"
            if asked.name and self._streams.get(asked.name) is asked.stream:
                del self._streams[asked.name]
        self._answer(number, error, reply.get("outputs"))


async def _run(
    end: socket.socket, urls: list[str], options: Mapping[str, Any], outcome: Future[None]
) -> None:
    bridge = _Bridge()
    try:
        await bridge.connect(urls, options)
    except Exception as error:
        outcome.set_exception(
            OSError(getattr(error, "strerror", None) or str(error) or "timed out")
        )
        return
    outcome.set_result(None)
    with suppress(OSError, NatsError, asyncio.TimeoutError):
        await bridge.serve(end)


def dial(address: str, options: Mapping[str, Any]) -> socket.socket:
    """Raises OSError. Closing the socket ends the connection to NATS."""
    ours, theirs = socket.socketpair()
    outcome: Future[None] = Future()

    def run() -> None:
        with theirs:
            asyncio.run(_run(theirs, address.split(","), options, outcome))

    threading.Thread(target=run, name="sluice-nats", daemon=True).start()
    try:
        outcome.result()
    except BaseException:
        ours.close()
        raise
    return ours
