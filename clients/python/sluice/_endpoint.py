"""Where a client connects to, and with which settings."""

from __future__ import annotations

import math
import os
import re
import socket
from typing import Any

from ._errors import DeadlineError, DisconnectedError
from ._session import checked_timeout

DEFAULT_ADDRESS = "127.0.0.1:7400"
CLOSED = "the client is closed"

_CONNECT_TIMEOUT_S = 30
# An idle connection notices within a minute that the server's machine is gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]+)\]|([^:/\[\]]+)):([0-9]{1,5})")


class Endpoint:
    def __init__(self, address: str, token: str | None, timeout: float | None) -> None:
        self.address = address
        token = os.environ.get("SLUICE_TOKEN", "") if token is None else token
        self.token = token.removeprefix("\ufeff").strip()  # as the server trims its own
        self.timeout = checked_timeout(timeout)
        self.connect_timeout = _CONNECT_TIMEOUT_S if self.timeout == math.inf else self.timeout
        self.path, self.host, self.port = "", "", 0
        if address.startswith("unix:") and address != "unix:":
            self.path = address.removeprefix("unix:")
        elif (found := _HOST_AND_PORT.fullmatch(address)) and 0 < int(found[3]) < 1 << 16:
            self.host, self.port = found[1] or found[2], int(found[3])
        else:
            raise ValueError(f"expected HOST:PORT, [IPV6]:PORT or unix:PATH, got {address!r}")

    def tune(self, connected: Any) -> None:
        """Sets the options of a socket, or of asyncio's stand-in for one."""
        if self.path:
            return
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connected.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def unreachable(self, error: Exception) -> DisconnectedError:
        reason = getattr(error, "strerror", None) or str(error) or "timed out"
        if isinstance(error, DeadlineError):
            reason += "; is this the port of the socket protocol?"
        return DisconnectedError(f"cannot connect to {self.address}: {reason}")

    def lost(self, error: BaseException | None) -> str:
        if error is None:
            return f"the server at {self.address} closed the connection"
        reason = getattr(error, "strerror", None) or repr(error)
        return f"lost the connection to {self.address}: {reason}"
