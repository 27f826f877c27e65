"""Reads the items of a `map` ahead of its results, but never further than its window."""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from queue import SimpleQueue
from typing import NamedTuple, TypeAlias

from ._errors import Error
from ._session import Request
from ._tensors import Inputs

DEFAULT_WINDOW = 128


class End(NamedTuple):
    """The items ended, or their iterator raised this."""

    failure: BaseException | None = None


Entry: TypeAlias = Request | Error | End  # an Error for an item that cannot be sent
Encode: TypeAlias = Callable[[Inputs], Request]


def check(items: object, window: int) -> None:
    # Iterating over these would quietly send their characters or keys.
    if isinstance(items, str | bytes | Mapping):
        raise TypeError(f"expected an iterable of requests, got one {type(items).__name__}")
    if not window >= 1:
        raise ValueError(f"expected a window of 1 or more, got {window}")


def entry_for(item: Inputs, encode: Encode) -> Entry:
    try:
        return encode(item)
    except Error as error:
        return error


class Feeder:
    """Delivers an entry for each item and then an End, from a thread, so that results need not
    wait while the iterator does."""

    def __init__(
        self, items: Iterator[Inputs], window: int, encode: Encode, deliver: Callable[[Entry], None]
    ) -> None:
        self._deliver = deliver
        self._room: SimpleQueue[None] = SimpleQueue()
        self._stopped = False
        self._delivering = threading.RLock()  # the collector may call `stop` on this very thread
        # Python aborts if it closes standard input at exit while the thread waits to read it.
        self._keep_open = sys.stdin
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._run, items, window, encode),
            name="sluice-map",
            daemon=True,
        )

    def start(self) -> None:
        self._thread.start()

    def make_room(self) -> None:
        self._room.put(None)

    def stop(self) -> None:
        """Nothing is delivered after this."""
        with self._delivering:
            self._stopped = True
        self.make_room()

    def _offer(self, entry: Entry) -> None:
        with self._delivering:
            if not self._stopped:
                self._deliver(entry)

    def _run(self, items: Iterator[Inputs], window: int, encode: Encode) -> None:
        try:
            for count, item in enumerate(items, 1):
                self._offer(entry_for(item, encode))
                if count >= window:
                    self._room.get()
                if self._stopped:
                    return
        except BaseException as failure:
            self._offer(End(failure))
        else:
            self._offer(End())
