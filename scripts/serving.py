"""What the demos and benchmarks share: a model, a server, a pipelining client and texts to send."""

from __future__ import annotations

import argparse
import csv
import io
import math
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import msgpack
import numpy as np
from numpy.typing import NDArray

DEFAULT_MODEL = "hf:Xenova/all-MiniLM-L6-v2"
OPEN_PER_CORE = 128  # requests in flight: enough for full batches of texts of similar length
STOP_PATIENCE_S = 10
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP

Vectors = NDArray[np.float32]


class Failure(Exception):
    """Ends the program with this message and exit status: 1 while running, 2 for wrong input."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def _interrupt(*_: object) -> NoReturn:
    """Only the first signal counts, so that a second cannot cut the cleaning up short."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def run_main(main: Callable[[], None]) -> NoReturn:
    """Runs `main`, and lets it clean up after SIGTERM or a closed terminal as after Ctrl-C."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        main()
        sys.stdout.flush()
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.status)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # a normal exit would try to flush again, and complain
    sys.exit(0)


def seconds(word: str) -> float:
    """An argparse type."""
    if not 0 < float(word) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not '{word}'")
    return float(word)


def _text_column(path: Path, content: str) -> Iterator[str]:
    """The separator is the one by which the header has such a column."""
    csv.field_size_limit(len(content))
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=True)
        names = [name.strip().lower() for name in next(rows, [])]
        if "text" not in names:
            continue
        column = names.index("text")
        for row in rows:
            if any(row[len(names) :]):
                cause = f"more fields than the header's; quote a text that holds {separator!r}"
                raise Failure(f"{path}, line {rows.line_num}: {cause}", 2)
            yield from row[column : column + 1]
        return
    header = content.partition("\n")[0][:200]
    raise Failure(f"{path}: expected a column named 'text' in its first line, {header!r}", 2)


def read_texts(path: Path) -> list[str]:
    """The lines of a file, or the `text` column of a .csv: each on one line, and none blank."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}", 2) from error
    except UnicodeError as error:
        raise Failure(f"{path} is not UTF-8 text: {error}", 2) from error
    if "\0" in content:
        line = content.count("\n", 0, content.index("\0")) + 1
        raise Failure(f"{path}, line {line}: a NUL byte, so this is not UTF-8 text", 2)
    entries = _text_column(path, content) if path.suffix.lower() == ".csv" else content.split("\n")
    texts = [text for entry in entries if (text := " ".join(entry.split()))]
    if not texts:
        raise Failure(f"{path} holds no text", 2)
    return texts


def fetch(binary: Path, target: str) -> str:
    """The folder of an hf: target, downloaded if need be. Any other target stays as it is."""
    if not target.startswith("hf:"):
        return target
    done = subprocess.run([binary, "pull", target], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise Failure(
            f"could not get {target} from the Hugging Face hub. If the hub is out of reach, "
            "set HF_ENDPOINT to a mirror, or give a model folder as --model FOLDER",
            done.returncode,
        )
    return done.stdout.removesuffix("\n")


class Server:
    """`sluice serve` on a free loopback port and without a token, ready for requests."""

    def __init__(self, binary: Path, *arguments: str, http: str = "off") -> None:
        self.process = subprocess.Popen(
            [binary, "serve", *arguments, "--listen", "127.0.0.1:0", "--http", http],
            env={name: value for name, value in os.environ.items() if name != "SLUICE_TOKEN"},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        self.port = 0
        self.log = ""
        self._ready = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.log += line
                if found := re.search(r"listening on 127\.0\.0\.1:(\d+)", line):
                    self.port = int(found[1])
                    self._ready.set()
        self._ready.set()

    def wait_until_ready(self) -> None:
        self._ready.wait()
        if not self.port:
            raise Failure(f"the server did not start:\n{self.log.strip()}", self.process.wait())

    def wait_for(self, logged: str) -> None:
        while logged not in self.log:
            if self.process.poll() is not None:
                raise self.ending()
            time.sleep(0.01)

    def ending(self) -> Failure:
        self._reader.join()
        return Failure(f"the server ended with status {self.process.returncode}:\n{self.log}")

    def close(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(STOP_PATIENCE_S)
        finally:
            self.process.kill()
            self._reader.join()


def _result(error: dict[str, str] | None, result: Any) -> Any:
    if error:
        raise Failure(f"the server answered {error['code']}: {error['message']}")
    return result


class Client:
    """One connection, on which each text is a request of its own."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unpacker = msgpack.Unpacker()

    def close(self) -> None:
        self._socket.close()

    def _exchange(self, requests: bytes) -> list[Any]:
        """Sends these requests and returns the replies that have come, waiting for some bytes."""
        try:
            self._socket.sendall(requests)
            data = self._socket.recv(1 << 20)
        except OSError as error:
            raise Failure(f"lost the connection to the server: {error.strerror}") from error
        if not data:
            raise Failure("the server closed the connection")
        self._unpacker.feed(data)
        return list(self._unpacker)

    def call(self, method: str, *parameters: object) -> Any:
        """The result of one request, while no other is open."""
        replies = self._exchange(msgpack.packb([0, 0, method, parameters]))
        while not replies:
            replies = self._exchange(b"")
        return _result(*replies[0][2:])

    def repeat(self, pipeline: str, inputs: object, window: int, until: float) -> None:
        """Keeps `window` equal requests open until that `time.monotonic`, and awaits the last."""
        request = msgpack.packb([0, 0, "infer", [pipeline, inputs]])
        sent = answered = 0
        more = window
        while more or answered < sent:
            sent += more
            for _, _, error, outputs in self._exchange(request * more):
                _result(error, outputs)
                answered += 1
            more = window - (sent - answered) if time.monotonic() < until else 0

    def stream(self, texts: Iterable[str], window: int) -> Iterator[tuple[int, Vectors]]:
        """Keeps `window` requests open; yields each text's index and embedding as it arrives."""
        waiting = enumerate(texts)
        open_count = 0
        while True:
            requests = [
                msgpack.packb([0, index, "infer", ["", {"text": [text]}]])
                for _, (index, text) in zip(range(window - open_count), waiting, strict=False)
            ]
            open_count += len(requests)
            if open_count == 0:
                return
            for _, index, error, outputs in self._exchange(b"".join(requests)):
                if "embedding" not in _result(error, outputs):
                    raise Failure(f"expected an output 'embedding', got {list(outputs)}", 2)
                open_count -= 1
                tensor = outputs["embedding"]
                yield index, np.frombuffer(tensor["data"], tensor["dtype"])

    def embed(self, texts: Sequence[str], window: int = OPEN_PER_CORE) -> Vectors:
        """A row of unit length for each text, in their order."""
        arrived = dict(self.stream(texts, window))
        return normalised(np.stack([arrived[index] for index in range(len(texts))]))


def normalised(rows: Vectors) -> Vectors:
    lengths: Vectors = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / lengths


@contextmanager
def serve(binary: Path, *arguments: str, http: str = "off") -> Iterator[tuple[Server, Client]]:
    """A server and a client of it. Both end with the block, however it is left."""
    with closing(Server(binary, *arguments, http=http)) as server:
        server.wait_until_ready()
        with closing(Client(server.port)) as client:
            try:
                yield server, client
            except Failure as failure:
                with suppress(subprocess.TimeoutExpired):  # its end would be the better cause
                    server.process.wait(0.2)
                    raise server.ending() from failure
                raise
    if server.process.returncode != 0:
        raise server.ending()
