"""Runs the `sluice` binary, and talks to its server with nothing but the `msgpack` package."""

from __future__ import annotations

import os
import re
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("SLUICE_BINARY", ROOT / "build" / "sluice")).resolve()
PATIENCE_S = 120  # turns a hang into a failure; no test waits this long on purpose
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
TOTALS = re.compile(r"accepted (\d+): (\d+) answered, (\d+) failed, (\d+) dropped")

# A build with `emulate_avx512` has the narrow products on any CPU.
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
if os.environ.get("SLUICE_EMULATES") == "true":
    CPU_FLAGS |= {"avx512_bf16", "avx_vnni"}

# The developer's own token must reach no server, however a test starts it.
os.environ.pop("SLUICE_TOKEN", None)

Arrays = dict[str, NDArray[Any]]
Environment = Mapping[str, object] | None


def until(condition: Callable[[], Any]) -> Any:
    """Waits for a true result, and returns it."""
    give_up = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.005)
    return result


def _command(args: tuple[object, ...]) -> list[str]:
    return [str(BINARY), *map(str, args)]


def _environment(changes: Environment) -> dict[str, str]:
    """Ours with `changes`, in which None removes a variable."""
    merged = {**os.environ, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


def sluice(
    *args: object, stdin: bytes = b"", env: Environment = None
) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end. A crash or a sanitizer's report fails the test."""
    done = subprocess.run(
        _command(args), input=stdin, env=_environment(env), capture_output=True, timeout=PATIENCE_S
    )
    out, log = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert done.returncode >= 0, f"sluice died of signal {-done.returncode}:\n{log}"
    assert not SANITIZER_REPORT.search(log), log
    return subprocess.CompletedProcess(done.args, done.returncode, out, log)


class RpcError(Exception):
    """An error reply."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


def to_wire(value: Any) -> Any:
    """A NumPy array as the protocol's tensor; anything else stays a plain value."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    shape = list(value.shape)
    if value.dtype.kind not in "OSU":
        return {"dtype": value.dtype.name, "shape": shape, "data": value.tobytes()}
    items = value.ravel().tolist()
    binary = any(isinstance(item, bytes) for item in items)
    return {"dtype": "bytes" if binary else "string", "shape": shape, "data": items}


def from_wire(tensor: Mapping[str, Any]) -> NDArray[Any]:
    """The protocol's tensor as a NumPy array. bfloat16 needs `ml_dtypes` to have been imported."""
    if tensor["dtype"] in ("string", "bytes"):
        return np.array(tensor["data"], dtype=object).reshape(tensor["shape"])
    return np.frombuffer(tensor["data"], dtype=tensor["dtype"]).reshape(tensor["shape"])


class Reply(NamedTuple):
    id: int
    error: dict[str, str] | None
    result: Any

    def value(self) -> Any:
        """The result; raises RpcError for an error."""
        if self.error is not None:
            raise RpcError(self.error["code"], self.error["message"])
        return self.result

    def arrays(self) -> Arrays:
        """The outputs of an `infer`; raises RpcError for an error."""
        return {name: from_wire(tensor) for name, tensor in self.value().items()}


class Client:
    """A blocking client of HOST:PORT or unix:PATH. `socket` is the connection itself."""

    def __init__(self, address: str) -> None:
        if address.startswith("unix:"):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(address.removeprefix("unix:"))
        else:
            host, _, port = address.rpartition(":")
            self.socket = socket.create_connection((host.strip("[]"), int(port)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(PATIENCE_S)
        self._unpacker = msgpack.Unpacker(max_buffer_size=0)
        self.last_id = 0

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def reset(self) -> None:
        """Closes it as a crash would, which a TCP server can tell from a half-close."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, method: str, *params: Any) -> int:
        """Sends a request without waiting for its reply, and returns its id."""
        self.last_id += 1
        self.socket.sendall(msgpack.packb([0, self.last_id, method, params], default=to_wire))
        return self.last_id

    def send_infer(self, inputs: Mapping[str, Any], pipeline: str = "", **options: Any) -> int:
        return self.send("infer", pipeline, dict(inputs), *([options] if options else []))

    def receive(self) -> Reply:
        """The next reply; raises EOFError once the server has closed its side."""
        while (message := next(self._unpacker, None)) is None:
            data = self.socket.recv(1 << 18)
            if not data:
                raise EOFError("the server closed the connection")
            self._unpacker.feed(data)
        kind, *fields = message
        assert kind == 1, message
        return Reply(*fields)

    def _reply_to(self, request_id: int) -> Reply:
        reply = self.receive()
        assert reply.id == request_id, f"reply to {reply.id} while waiting for {request_id}"
        return reply

    def call(self, method: str, *params: Any) -> Any:
        return self._reply_to(self.send(method, *params)).value()

    def infer(self, inputs: Mapping[str, Any], pipeline: str = "", **options: Any) -> Arrays:
        return self._reply_to(self.send_infer(inputs, pipeline, **options)).arrays()


class Server:
    """`sluice serve ARGS...`, ready for requests, on a free loopback port unless ARGS name an
    address. HTTP is off unless ARGS hold `--http`; then `url` says where it is. Leaving its `with`
    block stops it as `stop` does."""

    def __init__(self, *args: object, env: Environment = None) -> None:
        listen = () if "--listen" in args else ("--listen", "127.0.0.1:0")
        http = () if "--http" in args else ("--http", "off")
        self.process = subprocess.Popen(
            _command(("serve", *args, *listen, *http)),
            env=_environment(env),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        self.log = ""  # standard error so far
        self._log_ended = False
        self._log_changed = threading.Condition()
        self._clients: list[Client] = []
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()
        try:
            # A line of a JSON log ends with a quote and a brace.
            self.address: str = self.wait_for_log(r'listening on (.+?)("})?\n')[1]
        except BaseException:
            self._end()
            raise
        serving_http = re.search(r'serving HTTP on (https?://[^\s"]+)', self.log)
        self.url: str = serving_http[1] if serving_http else ""

    def __enter__(self) -> Server:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.stop()
        else:
            self._end()
            print(self.log)  # pytest shows it beside the failure

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                with self._log_changed:
                    self.log += line.decode(errors="replace")
                    self._log_changed.notify_all()
        with self._log_changed:
            self._log_ended = True
            self._log_changed.notify_all()

    def _end(self) -> None:
        self.process.kill()
        self.process.wait()
        self._log_reader.join()
        for client in self._clients:
            client.close()

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        with self._log_changed:
            self._log_changed.wait_for(
                lambda: self._log_ended or re.search(pattern, self.log), PATIENCE_S
            )
            found = re.search(pattern, self.log)
        assert found, f"the server never logged {pattern!r}:\n{self.log}"
        return found

    def connect(self) -> Client:
        """A new client, which `stop` closes."""
        self._clients.append(Client(self.address))
        return self._clients[-1]

    def wait(self, status: int = 0) -> None:
        """Waits for the exit. Another status, a sanitizer's report, or counters that do not
        balance fail the test."""
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self._end()
        assert self.process.returncode == status, f"exit {self.process.returncode}:\n{self.log}"
        assert not SANITIZER_REPORT.search(self.log), self.log
        # It would hide a faulty rule from every test of answers.
        assert "self-check" not in self.log, self.log
        totals = [list(map(int, found)) for found in TOTALS.findall(self.log)]
        assert totals or status, self.log
        assert all(accepted == sum(ends) for accepted, *ends in totals), self.log

    def stop(self) -> None:
        """Closes its clients, sends SIGTERM and waits for a clean exit."""
        for client in self._clients:
            client.close()
        self.process.send_signal(signal.SIGTERM)
        self.wait()
