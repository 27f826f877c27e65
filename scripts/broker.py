"""A NATS server of one's own on loopback, for demos, benchmarks and tests."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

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
            self.process = subprocess.Popen(
                [program, *flags], cwd=self.folder, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + PATIENCE_S
        while "Server is ready" not in self.log:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise Failure(f"nats-server did not start:\n{self.log}")
            time.sleep(0.01)
        self.port = int(re.findall(r"client connections on 127\.0\.0\.1:(\d+)", self.log)[0])

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
