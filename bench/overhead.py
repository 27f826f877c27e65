"""What the engine itself costs per message, against GStreamer's queues and a bare libuv echo.

The report goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import msgpack
import numpy as np
import report
import runs
import serving
from runs import BUILD, progress
from serving import Failure

STAGES = 8
ROW = np.arange(4, dtype=np.float32).reshape(1, 4)
TENSOR = {"dtype": "float32", "shape": list(ROW.shape), "data": ROW.tobytes()}
MESSAGE = msgpack.packb([0, 1, "infer", ["", {"x": TENSOR}]])
QUEUE_LENGTHS = (200, 1024, 4096)  # each contestant gets the best of these
GSTREAMER_RATE = 200_000  # a guess, which only sizes its turns

Turn = Callable[[], float]


def chain(folder: Path, length: int) -> Path:
    names = ["x", *(f"n{i}" for i in range(length))]
    pipeline = {
        "inputs": {"x": {"dtype": "float32", "shape": ["rows", ROW.shape[1]]}},
        "nodes": {
            name: {"op": "scale", "input": names[i], "bias": 1} for i, name in enumerate(names[1:])
        },
        "outputs": {"y": names[-1]},
    }
    path = folder / f"chain{length}.yaml"
    path.write_text(json.dumps(pipeline))
    return path


def through_stages(binary: Path, target: Path, seconds: float, open_count: int) -> float:
    flags = [f"--input={target.parent}/x.npy", f"--concurrency={open_count}", "--stage-per-node"]
    result = runs.bench(binary, str(target), *flags, f"--seconds={seconds}", "--warmup=0.2")
    return float(result["requests_per_s"])


def through_queues(seconds: float, length: int) -> float:
    count = int(GSTREAMER_RATE * seconds) + 1
    source = f"fakesrc num-buffers={count} sizetype=fixed sizemax={ROW.nbytes} silent=true"
    queue = f"queue silent=true max-size-buffers={length} max-size-bytes=0 max-size-time=0"
    pipeline = " ! ".join([source, *[queue] * STAGES, "fakesink sync=false silent=true"])
    log = subprocess.check_output(
        ["gst-launch-1.0", *pipeline.split()], text=True, env=os.environ | {"LC_ALL": "C"}
    )
    ended = re.search(r"Execution ended after (\d+):(\d+):([\d.]+)", log)
    if not ended:
        raise Failure(f"GStreamer did not say how long it ran:\n{log}")
    return count / (int(ended[1]) * 3600 + int(ended[2]) * 60 + float(ended[3]))


def reply_size(port: int, expected: object) -> int:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(MESSAGE)
        reply = connection.recv(1 << 16)
    if msgpack.unpackb(reply) != expected:
        raise Failure(f"a wrong reply, so the figures would be void: {msgpack.unpackb(reply)}")
    return len(reply)


def over_tcp(server: tuple[int, int], open_count: int, per_write: int, seconds: float) -> float:
    """Messages per second; with one open, the median round trip in microseconds."""
    arguments = map(str, (*server, open_count, per_write, seconds))
    pin = partial(os.sched_setaffinity, 0, {max(os.sched_getaffinity(0))})
    command = [str(BUILD / "bench" / "sender"), *arguments]
    out = subprocess.check_output(command, input=MESSAGE, preexec_fn=pin)
    return float(out.split()[open_count == 1])


@contextmanager
def servers(binary: Path, target: Path) -> Iterator[list[tuple[int, int]]]:
    """The port and the size of a reply, of Sluice and of the echo."""
    with (
        closing(serving.Server(binary, str(target))) as ours,
        subprocess.Popen([BUILD / "bench" / "echo"], stdout=subprocess.PIPE) as echo,
    ):
        try:
            ours.wait_until_ready()
            assert echo.stdout
            port = int(echo.stdout.readline())
            # Whether a loop shares the sender's core would otherwise decide the round trip.
            for loop in (ours.process.pid, echo.pid):
                os.sched_setaffinity(loop, {min(os.sched_getaffinity(0))})
            answer = [1, 1, None, {"y": TENSOR | {"data": (ROW + 1).tobytes()}}]
            yield [
                (ours.port, reply_size(ours.port, answer)),
                (port, reply_size(port, msgpack.unpackb(MESSAGE))),
            ]
        finally:
            echo.terminate()


def compare(name: str, peer: str, rounds: int, ours: list[Turn], theirs: list[Turn]) -> list[str]:
    """Takes turns, and gives a row with each side's best setting."""
    progress(name)
    results: dict[Turn, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for turn in ours + theirs:
            results[turn].append(turn())
    a, b = (max((results[turn] for turn in side), key=median) for side in (ours, theirs))
    digits = int(median(a) < 1000)
    figures = [report.spread(a, digits), report.spread(b, digits)]
    return [name, peer, *figures, f"{median(a) / median(b):.2f}"]


def measure(binary: Path, folder: Path, rounds: int, seconds: float) -> Iterator[list[str]]:
    np.save(folder / "x.npy", ROW)
    yield compare(
        f"{STAGES} stages, messages/s",
        f"GStreamer, {STAGES} queues",
        rounds,
        [partial(through_stages, binary, chain(folder, STAGES), seconds, n) for n in QUEUE_LENGTHS],
        [partial(through_queues, seconds, n) for n in QUEUE_LENGTHS],
    )
    with servers(binary, chain(folder, 1)) as both:
        for name, open_count, per_write in (
            ("One node over TCP, 64 open, a write for each, messages/s", 64, 1),
            ("The same, all 64 in one write, messages/s", 64, 64),
            ("The same, one open, round trip in µs", 1, 1),
        ):
            turns: list[Turn] = [partial(over_tcp, s, open_count, per_write, seconds) for s in both]
            yield compare(name, "libuv echo", rounds, turns[:1], turns[1:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run overhead", description=__doc__)
    parser.add_argument("--rounds", type=runs.count, default=5, help="turns per contestant")
    parser.add_argument("--seconds", type=serving.seconds, default=1.0, help="of a turn")
    parser.add_argument("--sluice", type=Path, default=BUILD / "sluice", help="another binary")
    options = parser.parse_args()
    binary = runs.program(options.sluice)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(measure(binary, Path(folder), options.rounds, options.seconds))
    gstreamer = subprocess.check_output(["gst-launch-1.0", "--version"], text=True).splitlines()[1]
    print(f"{report.hardware()}; {report.versions(binary, [])}, {gstreamer}\n")
    print(report.table(["Case", "Peer", "Sluice", "The peer", "Ratio"], rows), end="")


if __name__ == "__main__":
    serving.run_main(main)
