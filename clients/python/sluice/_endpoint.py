"""Where a client connects to, and with which settings."""

from __future__ import annotations

import math
import os
import re
import socket
from collections.abc import Mapping
from typing import Any

from ._errors import DeadlineError, DisconnectedError
from ._session import checked_timeout

DEFAULT_ADDRESS = "127.0.0.1:7400"
CLOSED = "the client is closed"

_CONNECT_TIMEOUT_S = 30
_NATS_TIMEOUT_S = 60  # nothing tells a client there that its worker has died
# An idle connection notices within a minute that the server's machine is gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:/\[\]]+)):([0-9]{1,5})")


class Endpoint:
    def __init__(
        self,
        address: str,
        token: str | None,
        timeout: float | None,
        nats_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.over_nats = address.startswith(("nats://", "tls://"))
        self.address = re.sub("//.*@", "//", address) if self.over_nats else address  # for errors
        self._urls, self._nats_options = address, nats_options or {}
        token = os.environ.get("SLUICE_TOKEN", "") if token is None else token
        self.token = token.removeprefix("\ufeff").strip()  # as the server trims its own
        self.timeout = checked_timeout(timeout, _NATS_TIMEOUT_S if self.over_nats else math.inf)
        self.connect_timeout = _CONNECT_TIMEOUT_S if self.timeout == math.inf else self.timeout
        self.path, self.host, self.port = "", "", 0
        if self.over_nats:
            self.token = ""
        elif address.startswith("unix:") and address != "unix:":
            self.path = address.removeprefix("unix:")
        elif (found := _HOST_AND_PORT.fullmatch(address)) and 0 < int(found[3]) < 1 << 16:
            self.host, self.port = found[1] or found[2], int(found[3])
        else:
            raise ValueError(
                f"expected HOST:PORT, [IPV6]:PORT, unix:PATH or nats://HOST:PORT, got {address!r}"
            )

    def dial_nats(self) -> socket.socket:
        from . import _nats  # only this needs nats-py

        return _nats.dial(self._urls, self._nats_options)

    def tune(self, connected: Any) -> None:
        """Sets the options of a socket, or of asyncio's stand-in for one."""
        if not self.host:
            return
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def unreachable(self, error: Exception) -> DisconnectedError:
        reason = getattr(error, "strerror", None) or str(error) or "timed out"
        if isinstance(error, DeadlineError) and not self.over_nats:
            reason += "; is this the port of the socket protocol?"
        return DisconnectedError(f"cannot connect to {self.address}: {reason}")

    def lost(self, error: BaseException | None) -> str:
        if error is None:
            return f"the server at {self.address} closed the connection"
        reason = getattr(error, "strerror", None) or repr(error)
        return f"lost the connection to {self.address}: {reason}"
