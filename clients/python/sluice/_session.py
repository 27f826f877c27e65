"""The protocol without I/O: requests to bytes, and bytes to replies. Both clients build on it."""

from __future__ import annotations

import copy
import itertools
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgpack

from . import _errors, _tensors
from ._errors import DeadlineError, DisconnectedError, Error, InvalidInputError
from ._tensors import Inputs, Outputs

_REQUEST, _REPLY, _NOTIFICATION = range(3)
_LONGEST_TIMEOUT_S = 1e6  # any more counts as none: not every platform can wait that long


def checked_timeout(timeout: float | None, default: float = math.inf) -> float:
    if timeout is None:
        return default
    if not timeout > 0:
        raise ValueError(f"expected a timeout above 0 seconds, got {timeout}")
    return float(timeout) if timeout <= _LONGEST_TIMEOUT_S else math.inf


def infer_options(
    outputs: Sequence[str] | None, timeout: float, stream: str | int | None, end: bool = False
) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if outputs is not None:
        options["outputs"] = [outputs] if isinstance(outputs, str) else list(outputs)
    if timeout < math.inf:
        options["timeout_ms"] = timeout * 1000
    if stream is not None:
        options["stream"] = stream
    if end:
        options["end"] = True
    return options


@dataclass(frozen=True, kw_only=True, eq=False)
class Notification:
    """A result that a pipeline gave to any of its clients."""

    outputs: Outputs
    pipeline: str
    lost: int
    """How many results this subscriber lost just before this one."""
    connection: int | None
    """The number of the connection that sent the request."""
    stream: str | bytes | None
    end: bool


def notification(fields: Mapping[str, Any]) -> Notification:
    return Notification(
        outputs=_tensors.decode(fields["outputs"]),
        pipeline=fields["pipeline"],
        lost=fields["lost"],
        connection=fields["connection"],
        stream=fields["stream"],
        end=fields["end"],
    )


class Request:
    """One request, from its bytes to its reply. Whoever waits for it sets `wake`."""

    def __init__(
        self, number: int, method: str, data: bytes, timeout: float, in_stream: bool
    ) -> None:
        self.id = number
        self.method = method
        self.data = data  # until it is written or withdrawn
        self.in_stream = in_stream
        self.refusal: str | None = None  # why it carries no inputs
        self.done = False
        self.wake: Callable[[], object] | None = None
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._reply: Any = None

    def seconds_left(self) -> float | None:
        return None if self._timeout == math.inf else max(self._deadline - time.monotonic(), 0)

    def take_data(self) -> bytes:
        data, self.data = self.data, b""
        return data

    def finish(self, reply: Any) -> None:
        self._reply = reply
        self.done = True
        if self.wake:
            self.wake()

    def result(self) -> Any:
        """Call it once, when waiting is over."""
        if not self.done:
            raise DeadlineError(f"no reply within {self._timeout:g} s")
        if isinstance(self._reply, Error):
            try:
                raise self._reply
            finally:
                self._reply = None  # or it and its traceback would keep each other alive
        return self._reply


class Session:
    """The state of one connection. One thread may call `feed`, and any thread the rest.

    It takes no lock, since a finalizer or Ctrl-C may cut in anywhere: whoever pops a request from
    `_open`, which is atomic, is the one to finish it.
    """

    def __init__(self) -> None:
        self.failure: str | None = None
        self._ids = itertools.count(1)
        self._open: dict[int, Request] = {}
        self._inputs: dict[str, Mapping[str, _tensors.Declared]] = {}
        self._relearning: Request | None = None
        # By default msgpack refuses 100 MiB, and an output may have 4 GiB.
        self._unpacker = msgpack.Unpacker(max_buffer_size=sys.maxsize, unicode_errors="replace")

    def _learn(self, description: Mapping[str, Any]) -> None:
        pipelines = copy.deepcopy(description["pipelines"])  # the caller may change its reply
        inputs = {name: entry["inputs"] for name, entry in pipelines.items()}
        if len(inputs) == 1:
            (inputs[""],) = inputs.values()
        self._inputs = inputs

    def declared(self, pipeline: str) -> Mapping[str, _tensors.Declared] | None:
        """Its inputs, as of the latest reply to `describe`."""
        return self._inputs.get(pipeline)

    def relearn(self, send: Callable[[Request], None]) -> None:
        """Asks for the inputs' types again, which a reload may have changed, and does not wait."""
        if self._relearning is None or self._relearning.done:
            self._relearning = self.request("describe", [], math.inf)
            send(self._relearning)

    def request(
        self, method: str, parameters: Sequence[Any], timeout: float, in_stream: bool = False
    ) -> Request:
        number = next(self._ids)
        try:
            data = msgpack.packb((_REQUEST, number, method, parameters), default=_tensors.plain)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidInputError(str(error)) from None
        return Request(number, method, data, timeout, in_stream)

    def infer(
        self, inputs: Inputs, pipeline: str, options: Mapping[str, Any], timeout: float
    ) -> Request:
        declared = self._inputs.get(pipeline)
        in_stream = "stream" in options
        try:
            # The server refuses nil, and says which pipelines it has if this is none of them.
            encoded = None if declared is None else _tensors.encode(inputs, declared)
            return self.request("infer", (pipeline, encoded, options), timeout, in_stream)
        except InvalidInputError as error:
            if "end" not in options:
                raise
            # A last message ends its stream even if it is refused, here as at the server.
            request = self.request("infer", (pipeline, None, options), timeout, in_stream)
            request.refusal = str(error)
            return request

    def expect(self, request: Request) -> None:
        """Call it before the request is written."""
        self._open[request.id] = request
        if self.failure is not None:
            self.fail(self.failure)

    def forget(self, request: Request) -> None:
        """Nobody waits for it any more, so it need not be written, unless that leaves a gap in a
        stream."""
        self._open.pop(request.id, None)
        if not request.in_stream:
            request.data = b""

    def fail(self, reason: str) -> None:
        """Fails all requests, open and future, for the first reason given."""
        if self.failure is None:
            self.failure = reason
        while True:
            try:
                _, request = self._open.popitem()
            except KeyError:
                return
            request.data = b""
            request.finish(DisconnectedError(self.failure))

    def feed(self, data: bytes) -> list[Any]:
        """Finishes the requests that these bytes answer, and returns the notifications in them."""
        notifications = []
        try:
            self._unpacker.feed(data)
            for message in self._unpacker:
                if message[0] == _REPLY:
                    self._answer(*message[1:])
                elif message[0] != _NOTIFICATION:
                    raise ValueError("neither a reply nor a notification")
                elif message[1] == "result":
                    notifications.append(message[2][0])
        except (TypeError, ValueError, LookupError):
            self.fail("the server does not speak Sluice's socket protocol; is this its HTTP port?")
        return notifications

    def _answer(self, number: int, error: Mapping[str, str] | None, reply: Any) -> None:
        request = self._open.get(number)
        if request is None:
            return
        if error is not None:
            reply = _errors.from_reply(error["code"], request.refusal or error["message"])
        elif request.method == "describe":
            self._learn(reply)
        # Only now, so that a malformed reply leaves it for `fail`.
        if self._open.pop(number, None):
            request.finish(reply)
