"""The asyncio client."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, overload

from . import _feeder
from ._async_connection import AsyncConnection
from ._async_map import AsyncResults, Window
from ._endpoint import CLOSED, DEFAULT_ADDRESS, Endpoint
from ._errors import DisconnectedError, Error, InvalidInputError, NotFoundError
from ._feeder import DEFAULT_WINDOW
from ._session import Notification, checked_timeout, infer_options, notification
from ._tensors import Inputs, Outputs, decode


class AsyncSubscription(AsyncIterator[Notification]):
    """What `AsyncClient.subscribe` gives. Iteration ends when it or its client is closed."""

    def __init__(self, connection: AsyncConnection) -> None:
        self._connection = connection
        self._closed = False
        weakref.finalize(self, connection.abort_soon)

    async def __anext__(self) -> Notification:
        fields = await self._connection.notification()
        if self._closed:
            raise StopAsyncIteration
        if fields is None:
            raise DisconnectedError(self._connection.session.failure)
        return notification(fields)

    async def aclose(self) -> None:
        self._closed = True
        await self._connection.close()

    async def __aenter__(self) -> AsyncSubscription:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class AsyncClient:
    """`Client` for asyncio, which the tasks of one loop may share. It connects in `async with`, or
    else at its first call."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        timeout: float | None = None,
        nats_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._endpoint = Endpoint(address, token, timeout, nats_options)
        self._subscriptions: weakref.WeakSet[AsyncSubscription] = weakref.WeakSet()
        self._closed = False
        self._connection: AsyncConnection | None = None
        self._connecting = asyncio.Lock()

    async def infer(
        self,
        inputs: Inputs,
        *,
        pipeline: str = "",
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
        stream: str | int | None = None,
        end: bool = False,
    ) -> Outputs:
        """Runs one request, and returns all its outputs or those named in `outputs`.

        `pipeline` may be left out if only one is served. Requests with one `stream` key share
        state, until one has `end`.
        """
        timeout = checked_timeout(timeout, self._endpoint.timeout)
        options = infer_options(outputs, timeout, stream, end)
        connection = await self._connected()
        session, exchange = connection.session, connection.exchange
        declared = session.declared(pipeline)
        try:
            return decode(await exchange(session.infer(inputs, pipeline, options, timeout)))
        except (InvalidInputError, NotFoundError):
            with suppress(Error):  # a reload or a new worker may have changed what is served
                await self.describe(timeout=timeout)
            if session.declared(pipeline) == declared or stream is not None:
                raise
        return decode(await exchange(session.infer(inputs, pipeline, options, timeout)))

    @overload
    def map(
        self,
        items: Iterable[Inputs] | AsyncIterable[Inputs],
        *,
        pipeline: str = ...,
        outputs: Sequence[str] | None = ...,
        timeout: float | None = ...,
        stream: str | int | None = ...,
        window: int = ...,
        return_exceptions: Literal[False] = ...,
    ) -> AsyncResults[Outputs]: ...

    @overload
    def map(
        self,
        items: Iterable[Inputs] | AsyncIterable[Inputs],
        *,
        pipeline: str = ...,
        outputs: Sequence[str] | None = ...,
        timeout: float | None = ...,
        stream: str | int | None = ...,
        window: int = ...,
        return_exceptions: bool,
    ) -> AsyncResults[Outputs | Error]: ...

    def map(
        self,
        items: Iterable[Inputs] | AsyncIterable[Inputs],
        *,
        pipeline: str = "",
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
        stream: str | int | None = None,
        window: int = DEFAULT_WINDOW,
        return_exceptions: bool = False,
    ) -> AsyncResults[Outputs | Error]:
        """`infer` for each item, with up to `window` requests open, and results in order.

        Another task reads `items`, or a thread if they are not asynchronous. A failed item's error
        is raised in its turn, or yielded with `return_exceptions`. A lost connection is always
        raised, and ends the map.
        """
        _feeder.check(items, window)
        timeout = checked_timeout(timeout, self._endpoint.timeout)
        options = infer_options(outputs, timeout, stream)
        iterator = aiter(items) if isinstance(items, AsyncIterable) else iter(items)

        def start(connection: AsyncConnection) -> Window:
            infer = connection.session.infer
            encode = partial(infer, pipeline=pipeline, options=options, timeout=timeout)
            return Window(connection, iterator, window, encode)

        return AsyncResults(self._connected, start, return_exceptions)

    async def describe(self, *, timeout: float | None = None) -> dict[str, Any]:
        """The server's version, and its pipelines with their inputs and outputs."""
        return await self._ask("describe", timeout)

    async def stats(self, *, timeout: float | None = None) -> dict[str, Any]:
        """The server's counters."""
        return await self._ask("stats", timeout)

    async def subscribe(self, *, pipeline: str = "") -> AsyncSubscription:
        """The results that the pipeline gives to anyone from now on, over a second connection."""
        subscription = AsyncSubscription(await self._open("subscribe", [pipeline]))
        self._subscriptions.add(subscription)
        return subscription

    async def aclose(self) -> None:
        """Fails the open requests, and ends the streams and subscriptions."""
        self._closed = True
        if self._connection:
            await self._connection.close()
        for subscription in list(self._subscriptions):
            await subscription.aclose()

    async def __aenter__(self) -> AsyncClient:
        await self._connected()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _open(self, method: str, parameters: Sequence[Any]) -> AsyncConnection:
        if not self._closed:
            connection = AsyncConnection(self._endpoint)
            await connection.open(method, parameters)
            if not self._closed:
                return connection
            await connection.close()
        raise DisconnectedError(CLOSED)

    async def _connected(self) -> AsyncConnection:
        if self._connection is None:
            async with self._connecting:
                if self._connection is None:
                    self._connection = await self._open("describe", [])
                    weakref.finalize(self, self._connection.abort_soon)
        if self._connection.loop is not asyncio.get_running_loop():
            raise RuntimeError("an AsyncClient works only on the event loop that connected it")
        return self._connection

    async def _ask(self, method: str, timeout: float | None) -> dict[str, Any]:
        timeout = checked_timeout(timeout, self._endpoint.timeout)
        return dict(await (await self._connected()).call(method, [], timeout))
