"""The results of `AsyncClient.map`."""

from __future__ import annotations

import asyncio
import weakref
from collections import deque
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
)
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from ._async_connection import AsyncConnection
from ._errors import DisconnectedError, Error, InvalidInputError
from ._feeder import Encode, End, Entry, Feeder, entry_for
from ._session import Request
from ._tensors import Inputs, decode

T = TypeVar("T", covariant=True)


class Window:
    """The entries of one map, from their items to their turn. A task reads an asynchronous
    iterator, and a thread any other, since that may block."""

    def __init__(
        self,
        connection: AsyncConnection,
        items: Iterator[Inputs] | AsyncIterator[Inputs],
        size: int,
        encode: Encode,
    ) -> None:
        self.connection = connection
        self.entries: deque[Entry] = deque()
        self.filled = asyncio.Event()
        self._stopped = False
        self.make_room: Callable[[], None]
        self._stop_reading: Callable[[], object]
        if isinstance(items, AsyncIterator):
            room = asyncio.Semaphore(size - 1)
            task = asyncio.create_task(self._read(items, room, encode))
            self.make_room, self._stop_reading = room.release, task.cancel
        else:
            feeder = Feeder(items, size, encode, partial(self._on_loop, self._deliver))
            self.make_room, self._stop_reading = feeder.make_room, feeder.stop
            feeder.start()

    def stop(self) -> None:
        self._stopped = True
        self._stop_reading()
        for entry in self.entries:
            if isinstance(entry, Request):
                self.connection.session.forget(entry)
                if entry.wake:
                    entry.wake()
        self.entries.clear()
        self.entries.append(End())
        self.filled.set()

    def stop_soon(self) -> None:
        """For a finalizer, which may run on any thread."""
        self._stopped = True
        self._on_loop(self.stop)

    def _on_loop(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self.connection.loop.call_soon_threadsafe(function, *arguments)

    def _deliver(self, entry: Entry) -> None:
        if self._stopped:
            return
        if isinstance(entry, Request):
            self.connection.send(entry)
        self.entries.append(entry)
        self.filled.set()

    async def _read(
        self, items: AsyncIterator[Inputs], room: asyncio.Semaphore, encode: Encode
    ) -> None:
        try:
            async for item in items:
                self._deliver(entry_for(item, encode))
                await room.acquire()
        except (Exception, asyncio.CancelledError) as failure:
            self._deliver(End(failure))
        else:
            self._deliver(End())


class AsyncResults(AsyncIterator[T]):
    """What `AsyncClient.map` returns. After it has raised an item's error, it goes on with the
    next. A cancelled wait for a result loses nothing."""

    def __init__(
        self,
        connect: Callable[[], Awaitable[AsyncConnection]],
        start: Callable[[AsyncConnection], Window],
        return_exceptions: bool,
    ) -> None:
        self._connect = connect
        self._start = start
        self._return_exceptions = return_exceptions
        self._window: Window | None = None
        self._turn = asyncio.Lock()
        self._holds_room = False
        self._closed = False

    async def __anext__(self) -> T:
        async with self._turn:
            outcome: T = await self._next_outcome()
        if isinstance(outcome, Error) and not self._return_exceptions:
            try:
                raise outcome
            finally:
                del outcome  # or it and its traceback would keep the map alive
        return outcome

    async def aclose(self) -> None:
        """Stops reading items and discards the open requests, as dropping the iterator does."""
        self._closed = True
        if self._window:
            self._window.stop()

    async def __aenter__(self) -> AsyncResults[T]:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _next_outcome(self) -> Any:
        if self._window is None and not self._closed:
            connection = await self._connect()
            if not self._closed:
                self._window = self._start(connection)
                weakref.finalize(self, self._window.stop_soon)
        if self._window is None or self._closed:
            raise StopAsyncIteration
        window = self._window
        if self._holds_room:
            self._holds_room = False
            window.make_room()
        while not window.entries:
            window.filled.clear()
            await window.filled.wait()
        entry = window.entries[0]
        if isinstance(entry, End):
            await self.aclose()
            raise entry.failure or StopAsyncIteration
        if isinstance(entry, Request):
            await window.connection.settle(entry)
        if self._closed:
            raise StopAsyncIteration
        window.entries.popleft()
        self._holds_room = True
        try:
            if isinstance(entry, Error):
                raise entry
            window.connection.session.forget(entry)
            return decode(entry.result())
        except DisconnectedError:
            await self.aclose()
            raise
        except Error as error:
            if isinstance(error, InvalidInputError):
                window.connection.session.relearn(window.connection.send)
            return error.with_traceback(None)
