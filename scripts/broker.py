"""A NATS server of one's own on loopback, for demos, benchmarks and tests."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgpack
from serving import Failure

PATIENCE_S = 60


class Broker:
    """`nats-server` with its log and JetStream's files in `folder`. `config` is in its own syntax.
    It keeps its port when it is started again."""

    def __init__(self, folder: Path, config: str = "jetstream {}") -> None:
        self.folder, self.port = folder, -1
        folder.mkdir(parents=True, exist_ok=True)
        self.start(config)

    def __enter__(self) -> "Broker":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def url(self) -> str:
        return f"nats://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def start(self, config: str | None = None) -> None:
        """By default with the last configuration."""
        program = shutil.which("nats-server", path=os.environ.get("PATH", "") + ":/usr/sbin")
        if not program:
            raise Failure("nats-server is not installed")
        if config is not None:
            (self.folder / "config").write_text(config + "\n")
        flags = ["-a", "127.0.0.1", "-p", str(self.port), "-c", "config", "-sd", "."]
        with (self.folder / "log").open("wb") as log:
            self.process = subprocess.Popen([program, *flags], cwd=self.folder, stderr=log)
        deadline = time.monotonic() + PATIENCE_S
        while "Server is ready" not in self.log:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise Failure(f"nats-server did not start:\n{self.log}")
            time.sleep(0.01)
        self.port = int(re.findall(r"client connections on 127\.0\.0\.1:(\d+)", self.log)[0])

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(PATIENCE_S)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Producer:
    """Just enough of NATS's protocol to hand in jobs and count the results."""

    def __init__(self, broker: Broker) -> None:
        self._address = "127.0.0.1", broker.port

    def _exchange(self, commands: bytes, api: str) -> Any:
        """Each call has a connection of its own, which spares it the server's pings."""
        with (
            socket.create_connection(self._address, PATIENCE_S) as line,
            line.makefile("rb") as got,
        ):
            question = f"SUB answer 1\r\nPUB $JS.API.{api} answer 0\r\n\r\n".encode()
            line.sendall(b'CONNECT {"verbose":false}\r\n' + commands + question)
            size = next(text for text in got if text.startswith(b"MSG ")).split()[-1]
            return json.loads(got.read(int(size)))

    def submit(self, subject: str, jobs: Iterable[object]) -> None:
        payloads = map(msgpack.packb, jobs)
        lines = (b"PUB %s %d\r\n%s\r\n" % (subject.encode(), len(p), p) for p in payloads)
        self._exchange(b"".join(lines), "INFO")

    def count(self, stream: str) -> int:
        return int(self._exchange(b"", f"STREAM.INFO.{stream}")["state"]["messages"])
