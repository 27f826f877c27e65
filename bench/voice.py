"""The voice pipeline over its socket, against a Python loop of one ONNX Runtime call a window.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import gc
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import msgpack
import numpy as np
import operators_peer
import report
import runs
import serving
from numpy.typing import NDArray
from runs import BUILD, progress
from serving import Failure

CONFIG = BUILD.parent / "configs" / "voice.yaml"
WHEEL, FOLDER = "silero-vad==6.2.1", BUILD / "silero"
# The pipeline's file, and the makers' default, which spells the same network with If and LSTM.
MODELS = ["silero_vad_op18_ifless.onnx", "silero_vad.onnx"]
RATE, HOP, CONTEXT = 16000, 512, 64
WINDOWS = 64  # in a stream's sound, which goes round and round
TARGET, TOLERANCE = 3, 1e-4

Sound = NDArray[np.float32]  # [streams, samples]


class Load(NamedTuple):
    streams: int
    windows: int  # in a message
    open_messages: int


def model_path(name: str) -> Path:
    path = FOLDER / "silero_vad" / "data" / name
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
    if not path.exists() and subprocess.call(
        [*pip, f"--target={FOLDER}", WHEEL], stdout=sys.stderr
    ):
        raise Failure(f"could not get {WHEEL} from PyPI")
    return path


def hum(streams: int) -> Sound:
    """A wavering tone for each stream. What the model costs does not depend on what it hears."""
    rng = np.random.default_rng(0)
    t = np.arange(WINDOWS * HOP) / RATE
    phase = rng.uniform(600, 1400, (streams, 1)) * t + 20 * np.sin(9 * t)
    sound: Sound = 0.3 * np.sin(phase + 3 * np.sin(phase)) * np.sin(7 * t)
    return (sound + rng.normal(0, 0.002, sound.shape)).astype(np.float32)


def peer_steps(model: Path, threads: int, sound: Sound) -> Iterator[Sound]:
    """The probabilities of one call after another. The windows are cut beforehand."""
    cores = sorted(os.sched_getaffinity(0))
    session = operators_peer.open_session(model, cores[:threads])
    padded = np.pad(sound, [(0, 0), (CONTEXT, 0)])
    windows = [padded[:, i * HOP :][:, : CONTEXT + HOP].copy() for i in range(WINDOWS)]
    rate, state = np.array(RATE), np.zeros((2, len(sound), 128), np.float32)
    os.sched_setaffinity(0, cores[:1])
    try:
        for window in cycle(windows):
            speech, state = session.run(None, {"input": window, "sr": rate, "state": state})
            yield speech
    finally:
        os.sched_setaffinity(0, cores)


def per_second(counts: Iterator[int], seconds: float) -> float:
    """Adds up what comes in that time, after a quarter of it to warm up."""
    for lasts in seconds / 4, seconds:
        total, start = 0, time.perf_counter()
        while (taken := time.perf_counter() - start) < lasts:
            total += next(counts)
    return total / taken


def peer_turn(model: Path, threads: int, sound: Sound, seconds: float) -> float:
    return per_second(map(len, peer_steps(model, threads, sound)), seconds)


def messages(sound: Sound, load: Load) -> list[bytes]:
    """The streams take turns. A message's id is its place in the list."""
    size = load.windows * HOP
    made: list[bytes] = []
    for start in range(0, sound.shape[1], size):
        for stream in range(load.streams):
            data = sound[stream, start : start + size].tobytes()
            inputs = {"samples": {"dtype": "float32", "shape": [size], "data": data}}
            made.append(
                msgpack.packb([0, len(made), "infer", ["", inputs, {"stream": f"s{stream}"}]])
            )
    return made


def replies(port: int, requests: Iterator[bytes], open_messages: int) -> Iterator[list[Any]]:
    """Keeps that many messages open on one connection, and yields the replies as they come."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        unpacker, room = msgpack.Unpacker(), open_messages
        while True:
            connection.sendall(b"".join(islice(requests, room)))
            unpacker.feed(data := connection.recv(1 << 17))
            arrived = list(unpacker)
            errors = [error for _, _, error, _ in arrived if error]
            if errors or not data:
                raise Failure(f"the server answered {errors[0]}" if errors else "the server left")
            room = len(arrived)
            yield arrived


def check(port: int, sent: list[bytes], load: Load, want: Sound) -> None:
    got: dict[int, bytes] = {}
    for arrived in replies(port, iter(sent), load.open_messages):
        got |= {number: outputs["speech"]["data"] for _, number, _, outputs in arrived}
        if len(got) == len(sent):
            break
    speech = np.frombuffer(b"".join(got[number] for number in range(len(sent))), np.float32)
    by_stream = speech.reshape(-1, load.streams, load.windows).swapaxes(0, 1)
    if not np.all(np.abs(by_stream.reshape(-1, WINDOWS) - want[: load.streams]) <= TOLERANCE):
        raise Failure("Sluice's probabilities differ from ONNX Runtime's: the figures are void")


def sluice_turn(binary: Path, load: Load, sound: Sound, want: Sound, seconds: float) -> float:
    sent = messages(sound, load)
    with closing(serving.Server(binary, str(CONFIG))) as server:
        server.wait_until_ready()
        check(server.port, sent, load, want)
        counts = (
            sum(outputs["speech"]["shape"][0] for *_, outputs in arrived)
            for arrived in replies(server.port, cycle(sent), load.open_messages)
        )
        with closing(counts):
            return per_second(counts, seconds)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number > 1)}"


def contestants(options: argparse.Namespace) -> dict[tuple[str, str], Callable[[], float]]:
    """Each one's turn, by its row in the report and its setting."""
    many, seconds, sound = options.streams, options.seconds, hum(options.streams)
    os.environ["SILERO_MODEL"] = str(model_path(MODELS[0]))
    want = np.hstack(list(islice(peer_steps(model_path(MODELS[0]), 1, sound), WINDOWS)))
    turns: dict[tuple[str, str], Callable[[], float]] = {}
    for row, part in ("a call per window", sound[:1]), (f"a call for {many} streams", sound):
        for name in MODELS:
            for threads in sorted({1, len(os.sched_getaffinity(0))}):
                key = f"ONNX Runtime, {row}", f"`{name}`, {counted(threads, 'thread')}"
                turns[key] = partial(peer_turn, model_path(name), threads, part, seconds)
    loads = [Load(many, 1, 4 * many), Load(many, 1, many), Load(many, 8, many)]
    for load in *loads, Load(1, 32, 8), Load(1, 1, 64), Load(1, 1, 1):
        row = f"Sluice, {counted(load.streams, 'stream')}, {load.windows * HOP * 1000 // RATE} ms"
        key = f"{row} a message, {load.open_messages} open", ""
        turns[key] = partial(sluice_turn, options.sluice, load, sound, want, seconds)
    return turns


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run voice", description=__doc__)
    add = parser.add_argument
    add("--streams", type=runs.count, default=100, help="how many the many are (100)")
    add("--rounds", type=runs.count, default=5, help="turns per contestant (5)")
    add("--seconds", type=serving.seconds, default=1, help="how long a turn is timed (1)")
    add("--cores", type=runs.cores, metavar="LIST", help="of all contestants and the client (all)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    options.sluice = runs.program(options.sluice)
    os.sched_setaffinity(0, options.cores or os.sched_getaffinity(0))
    gc.disable()  # no contestant makes cycles, and its passes would slow the client
    turns = contestants(options)
    rates: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for index in range(options.rounds):
        progress(f"round {index + 1} of {options.rounds}")
        for row, setting in reversed(turns) if index % 2 else turns:
            rates[row][setting].append(turns[row, setting]())
    best = {row: max(tried.items(), key=lambda s: median(s[1])) for row, tried in rates.items()}
    loop = median(next(iter(best.values()))[1])
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(options.sluice, ['onnxruntime'])}\n"
        f"- Rates: the median (lowest to highest) of {options.rounds} turns of "
        f"{options.seconds:g} s. The target is {TARGET} times the first row.\n"
    )
    rows = [
        [row, report.spread(values), f"{median(values) / loop:.1f}", setting]
        for row, (setting, values) in best.items()
    ]
    print(report.table(["Who", "Windows per second", "Times", "Best setting"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
