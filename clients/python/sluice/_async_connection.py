"""A connection on an asyncio loop. A cancelled caller never leaves half a message behind."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from ._endpoint import CLOSED, Endpoint
from ._errors import DeadlineError, NotFoundError
from ._session import Request, Session

_CHUNK_BYTES = 1 << 16


class AsyncConnection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, endpoint: Endpoint) -> None:
        self.session = Session()
        self.loop = asyncio.get_running_loop()
        self._endpoint = endpoint
        self._outbox: deque[Request] = deque()
        self._writable = True
        self._notifications: deque[Any] = deque()
        self._news = asyncio.Event()
        self._ended = asyncio.Event()

    async def open(self, method: str, parameters: Sequence[Any]) -> Any:
        """Connects, authenticates and makes the first call. A failure closes the connection."""
        endpoint = self._endpoint
        try:
            await asyncio.wait_for(self._dial(), endpoint.connect_timeout)
        except (OSError, asyncio.TimeoutError) as error:
            raise endpoint.unreachable(error) from error
        try:
            if endpoint.token:
                with suppress(NotFoundError):  # a server from before there were tokens
                    await self.call("auth", [endpoint.token], endpoint.connect_timeout)
            return await self.call(method, parameters, endpoint.connect_timeout)
        except BaseException as error:
            self.abort()
            if isinstance(error, DeadlineError):
                raise endpoint.unreachable(error) from None
            raise

    def send(self, request: Request) -> None:
        self.session.expect(request)
        if request.done:
            return
        if not self._outbox:
            self.loop.call_soon(self._flush)  # one system call for the requests of this turn
        self._outbox.append(request)

    async def settle(self, request: Request) -> None:
        """Waits for its reply or its timeout."""
        if request.done:
            return
        finished = self.loop.create_future()

        def wake() -> None:
            if not finished.done():
                finished.set_result(None)

        request.wake = wake
        left = request.seconds_left()
        timer = None if left is None else self.loop.call_later(left, wake)
        try:
            await finished
        finally:
            if timer:
                timer.cancel()

    async def exchange(self, request: Request) -> Any:
        self.send(request)
        try:
            await self.settle(request)
        finally:
            self.session.forget(request)
        return request.result()

    async def call(self, method: str, parameters: Sequence[Any], timeout: float) -> Any:
        return await self.exchange(self.session.request(method, parameters, timeout))

    async def notification(self) -> Any:
        """Waits for one. It is None once the connection has ended."""
        while not self._notifications and self.session.failure is None:
            self._news.clear()
            self._transport.resume_reading()
            await self._news.wait()
        return self._notifications.popleft() if self._notifications else None

    def abort(self) -> None:
        self.session.fail(CLOSED)
        self._transport.abort()

    def abort_soon(self) -> None:
        """For a finalizer, which may run on any thread and after the loop's end."""
        with suppress(RuntimeError):
            self.loop.call_soon_threadsafe(self.abort)

    async def close(self) -> None:
        if not self._ended.is_set():
            self.abort()
            await self._ended.wait()

    async def _dial(self) -> None:
        endpoint = self._endpoint
        if endpoint.over_nats:
            bridged = await asyncio.to_thread(endpoint.dial_nats)
            await self.loop.create_connection(lambda: self, sock=bridged)
        elif endpoint.path:
            await self.loop.create_unix_connection(lambda: self, endpoint.path)
        else:
            await self.loop.create_connection(lambda: self, endpoint.host, endpoint.port)

    def _flush(self) -> None:
        while self._outbox and self._writable and not self._transport.is_closing():
            parts, size = [], 0
            while self._outbox and size < _CHUNK_BYTES:
                parts.append(self._outbox.popleft().take_data())
                size += len(parts[-1])
            self._transport.write(b"".join(parts))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._endpoint.tune(transport.get_extra_info("socket"))

    def data_received(self, data: bytes) -> None:
        if batch := self.session.feed(data):
            self._notifications.extend(batch)
            self._news.set()
            # A slow subscriber's results wait at the server, which bounds them.
            self._transport.pause_reading()
        if self.session.failure is not None:
            self._transport.abort()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self.loop.call_soon(self._flush)

    def eof_received(self) -> None:
        # Left to itself, the transport would first wait until all that it holds is written.
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.session.fail(self._endpoint.lost(exc))
        self._outbox.clear()
        self._news.set()
        self._ended.set()
