"""The blocking client."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Literal, TypeVar, overload

from . import _feeder
from ._connection import Connection
from ._endpoint import CLOSED, DEFAULT_ADDRESS, Endpoint
from ._errors import DisconnectedError, Error, InvalidInputError, NotFoundError
from ._feeder import DEFAULT_WINDOW, Encode, End, Entry, Feeder
from ._session import Notification, Request, checked_timeout, infer_options, notification
from ._tensors import Inputs, Outputs, decode

T = TypeVar("T", covariant=True)


class Results(Iterator[T]):
    """What `Client.map` returns. After it has raised an item's error, it goes on with the next."""

    def __init__(self, outcomes: Generator[Any, None, None], return_exceptions: bool) -> None:
        self._outcomes = outcomes
        self._return_exceptions = return_exceptions

    def __next__(self) -> T:
        outcome: T = next(self._outcomes)
        if isinstance(outcome, Error) and not self._return_exceptions:
            try:
                raise outcome
            finally:
                del outcome  # or it and its traceback would keep the map alive
        return outcome

    def close(self) -> None:
        """Stops reading items and discards the open requests, as dropping the iterator does."""
        self._outcomes.close()

    def __enter__(self) -> Results[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscription(Iterator[Notification]):
    """What `Client.subscribe` returns. Iteration ends when it or its client is closed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._arrived: deque[Any] = deque()
        self._closed = False
        weakref.finalize(self, connection.abort)

    def __next__(self) -> Notification:
        if not self._arrived:
            self._arrived.extend(self._connection.notifications())
        if self._closed:
            raise StopIteration
        if not self._arrived:
            raise DisconnectedError(self._connection.session.failure)
        return notification(self._arrived.popleft())

    def close(self) -> None:
        """Any thread may call it."""
        self._closed = True
        self._connection.close()

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """One connection to `sluice serve`, which threads may share.

    `address` is HOST:PORT, [IPV6]:PORT or unix:PATH. `token` defaults to $SLUICE_TOKEN. `timeout`
    is in seconds, for connecting and for each call that does not give its own.

    With nats://HOST:PORT it reaches the workers behind that server. `nats_options` then go to
    nats-py's `connect`, and `timeout` defaults to a minute.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        timeout: float | None = None,
        nats_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._endpoint = Endpoint(address, token, timeout, nats_options)
        self._subscriptions: weakref.WeakSet[Subscription] = weakref.WeakSet()
        self._closed = False
        self._connection = Connection(self._endpoint)
        weakref.finalize(self, self._connection.abort)
        self._session = self._connection.session
        self._connection.greet("describe", [])

    def infer(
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
        session, exchange = self._session, self._connection.exchange
        declared = session.declared(pipeline)
        try:
            return decode(exchange(session.infer(inputs, pipeline, options, timeout)))
        except (InvalidInputError, NotFoundError):
            with suppress(Error):  # a reload or a new worker may have changed what is served
                self.describe(timeout=timeout)
            if session.declared(pipeline) == declared or stream is not None:
                raise
        return decode(exchange(session.infer(inputs, pipeline, options, timeout)))

    @overload
    def map(
        self,
        items: Iterable[Inputs],
        *,
        pipeline: str = ...,
        outputs: Sequence[str] | None = ...,
        timeout: float | None = ...,
        stream: str | int | None = ...,
        window: int = ...,
        return_exceptions: Literal[False] = ...,
    ) -> Results[Outputs]: ...

    @overload
    def map(
        self,
        items: Iterable[Inputs],
        *,
        pipeline: str = ...,
        outputs: Sequence[str] | None = ...,
        timeout: float | None = ...,
        stream: str | int | None = ...,
        window: int = ...,
        return_exceptions: bool,
    ) -> Results[Outputs | Error]: ...

    def map(
        self,
        items: Iterable[Inputs],
        *,
        pipeline: str = "",
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
        stream: str | int | None = None,
        window: int = DEFAULT_WINDOW,
        return_exceptions: bool = False,
    ) -> Results[Outputs | Error]:
        """`infer` for each item, with up to `window` requests open, and results in order.

        Another thread reads `items`. A failed item's error is raised in its turn, or yielded with
        `return_exceptions`. A lost connection is always raised, and ends the map.
        """
        _feeder.check(items, window)
        timeout = checked_timeout(timeout, self._endpoint.timeout)
        options = infer_options(outputs, timeout, stream)
        encode = partial(self._session.infer, pipeline=pipeline, options=options, timeout=timeout)
        return Results(self._outcomes(iter(items), window, encode), return_exceptions)

    def describe(self, *, timeout: float | None = None) -> dict[str, Any]:
        """The server's version, and its pipelines with their inputs and outputs."""
        return self._ask("describe", timeout)

    def stats(self, *, timeout: float | None = None) -> dict[str, Any]:
        """The server's counters."""
        return self._ask("stats", timeout)

    def subscribe(self, *, pipeline: str = "") -> Subscription:
        """The results that the pipeline gives to anyone from now on, over a second connection."""
        if self._closed:
            raise DisconnectedError(CLOSED)
        connection = Connection(self._endpoint)
        connection.greet("subscribe", [pipeline])
        subscription = Subscription(connection)
        self._subscriptions.add(subscription)
        return subscription

    def close(self) -> None:
        """Fails the open requests, and ends the streams and subscriptions."""
        self._closed = True
        self._connection.close()
        for subscription in list(self._subscriptions):
            subscription.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, method: str, timeout: float | None) -> dict[str, Any]:
        timeout = checked_timeout(timeout, self._endpoint.timeout)
        return dict(self._connection.call(method, [], timeout))

    def _outcome(self, entry: Request | Error) -> Outputs | Error:
        try:
            if isinstance(entry, Error):
                raise entry
            return decode(self._connection.wait(entry))
        except DisconnectedError:
            raise
        except Error as error:
            if isinstance(error, InvalidInputError):
                self._session.relearn(self._connection.send)
            return error.with_traceback(None)

    def _outcomes(
        self, items: Iterator[Inputs], window: int, encode: Encode
    ) -> Generator[Outputs | Error, None, None]:
        entries: SimpleQueue[Entry] = SimpleQueue()
        connection = self._connection

        def deliver(entry: Entry) -> None:
            if isinstance(entry, Request):
                connection.send(entry)
            entries.put(entry)

        feeder = Feeder(items, window, encode, deliver)
        try:
            feeder.start()
            while not isinstance(entry := entries.get(), End):
                yield self._outcome(entry)
                feeder.make_room()
            if entry.failure is not None:
                raise entry.failure
        finally:
            feeder.stop()
            while not entries.empty():
                if isinstance(entry := entries.get(), Request):
                    self._session.forget(entry)
