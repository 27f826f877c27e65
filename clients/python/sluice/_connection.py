"""A blocking connection.

Two threads of its own do all the I/O. So replies are read while requests are written, and neither
Ctrl-C nor a timeout in a caller's thread can leave half a message behind.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from ._endpoint import CLOSED, Endpoint
from ._errors import DeadlineError, DisconnectedError, NotFoundError
from ._session import Request, Session

_CHUNK_BYTES = 1 << 16


def _dial(endpoint: Endpoint) -> socket.socket:
    if endpoint.over_nats:
        return endpoint.dial_nats()
    if not endpoint.path:
        return socket.create_connection((endpoint.host, endpoint.port), endpoint.connect_timeout)
    connected = socket.socket(socket.AF_UNIX)
    try:
        connected.settimeout(endpoint.connect_timeout)
        connected.connect(endpoint.path)
    except BaseException:
        connected.close()
        raise
    return connected


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        try:
            self._socket = _dial(endpoint)
            self._socket.settimeout(None)
            endpoint.tune(self._socket)
        except OSError as error:
            raise endpoint.unreachable(error) from error
        self.session = Session()
        self._endpoint = endpoint
        self._process = os.getpid()
        self._outbox: SimpleQueue[Request | None] = SimpleQueue()
        self._notifications: SimpleQueue[list[Any]] = SimpleQueue()
        self._notifications_taken: SimpleQueue[None] = SimpleQueue()
        self._closing = threading.RLock()  # keeps `shutdown` off a descriptor that was closed
        self._writer = threading.Thread(target=self._write, name="sluice-write", daemon=True)
        self._reader = threading.Thread(target=self._read, name="sluice-read", daemon=True)
        self._writer.start()
        self._reader.start()

    def greet(self, method: str, parameters: Sequence[Any]) -> Any:
        """Authenticates and makes the first call. A failure closes the connection."""
        endpoint = self._endpoint
        try:
            if endpoint.token:
                with suppress(NotFoundError):  # a server from before there were tokens
                    self.call("auth", [endpoint.token], endpoint.connect_timeout)
            return self.call(method, parameters, endpoint.connect_timeout)
        except BaseException as error:
            self.close()
            if isinstance(error, DeadlineError):
                raise endpoint.unreachable(error) from None
            raise

    def send(self, request: Request) -> None:
        if os.getpid() != self._process:
            request.finish(DisconnectedError("a forked process must make a client of its own"))
            return
        self.session.expect(request)
        if not request.done:
            self._outbox.put(request)

    def wait(self, request: Request) -> Any:
        try:
            if not request.done:
                finished = threading.Lock()
                finished.acquire()
                request.wake = finished.release
                if not request.done:
                    left = request.seconds_left()
                    finished.acquire(timeout=-1 if left is None else left)
        finally:
            self.session.forget(request)
        return request.result()

    def exchange(self, request: Request) -> Any:
        self.send(request)
        return self.wait(request)

    def call(self, method: str, parameters: Sequence[Any], timeout: float) -> Any:
        return self.exchange(self.session.request(method, parameters, timeout))

    def notifications(self) -> list[Any]:
        """Waits for some. There are none once the connection has ended."""
        batch = self._notifications.get()
        if batch:
            self._notifications_taken.put(None)
        else:
            self._notifications.put(batch)
        return batch

    def abort(self, reason: str = CLOSED) -> None:
        """Ends it without waiting, as a finalizer must."""
        if os.getpid() != self._process:
            return  # the socket is still the parent's
        self.session.fail(reason)
        self._shut_down()
        self._outbox.put(None)
        self._notifications_taken.put(None)

    def close(self) -> None:
        self.abort()
        self._reader.join()

    def _shut_down(self) -> None:
        with self._closing, suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        try:
            while request := self._outbox.get():
                data = request.take_data()
                if len(data) < _CHUNK_BYTES and not self._outbox.empty():
                    data = self._joined(data)
                self._socket.sendall(data)
                del data  # it may be large, and the next request far off
        except OSError:
            pass  # the reader still delivers the replies that came, and then reports the end
        finally:
            self._shut_down()

    def _joined(self, first: bytes) -> bytes:
        """These bytes and those of the requests that wait, for one system call."""
        parts, size = [first], len(first)
        while size < _CHUNK_BYTES and not self._outbox.empty():
            request = self._outbox.get()
            if request is None:
                self._outbox.put(None)
                break
            parts.append(request.take_data())
            size += len(parts[-1])
        return b"".join(parts)

    def _read(self) -> None:
        failure = None
        try:
            while self.session.failure is None and (data := self._socket.recv(_CHUNK_BYTES)):
                if batch := self.session.feed(data):
                    self._notifications.put(batch)
                    # A slow subscriber's results wait at the server, which bounds them.
                    self._notifications_taken.get()
        except Exception as error:
            failure = error
        self.abort(self._endpoint.lost(failure))
        self._notifications.put([])
        self._writer.join()
        with self._closing:
            self._socket.close()
