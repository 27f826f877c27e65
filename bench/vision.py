"""Image classifiers on pixels: a served Sluice against ONNX Runtime in process, at its best.

Without a MODEL it measures ResNet-50 and ViT-Base, which it exports once. The report goes to
standard output as Markdown, and progress to standard error.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import operators_peer
import report
import runs
import serving
from runs import BUILD, progress
from serving import Failure

MODELS = ["microsoft/resnet-50", "google/vit-base-patch16-224"]
TARGETS = {"f32": 1.0, "bf16": 1.6}  # times ONNX Runtime, which computes in f32
TOLERANCES = {"f32": 1e-4, "bf16": 5e-2}  # of the largest output
OPEN_PER_CORE, USUAL_SIDE, FINALISTS, SETTLING_S = 8, 224, 2, 0.1

Turn = Callable[[float], float]  # from seconds to images a second


def exported(name: str) -> Path:
    """Where `tests/run --models` keeps it too."""
    folder = Path(os.environ.get("SLUICE_EXPORTS", BUILD / "exports")) / name.partition("/")[2]
    if not (folder / "expected.npz").exists():
        progress(f"exporting {name}")
        script = BUILD.parent / "tests/exports/real_images.py"
        command = [os.environ["SLUICE_EXPORT_PYTHON"], str(script), name, str(folder)]
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            raise Failure(f"could not export {name}")
    return folder / "onnx/model.onnx"


def one_image(session: Any) -> dict[str, Any]:
    port, *others = session.get_inputs()
    if others or len(port.shape) != 4 or isinstance(port.shape[0], int):
        raise Failure("expected a model with one input of [batch, channels, height, width]", 2)
    sizes = [size if isinstance(size, int) else USUAL_SIDE for size in port.shape[1:]]
    return {port.name: np.random.default_rng(0).normal(size=[1, *sizes]).astype(np.float32)}


def peer_turn(callers: list[tuple[Any, int]], inputs: dict[str, Any], seconds: float) -> float:
    """Each caller has a session and a core. Whole runs count, over the time that they took."""

    def call(session: Any, core: int) -> float:
        os.sched_setaffinity(0, [core])
        start, images = time.perf_counter(), 0
        while not images or time.perf_counter() < start + seconds:
            images += len(session.run(None, inputs)[0])
        return images / (time.perf_counter() - start)

    with ThreadPoolExecutor(len(callers)) as pool:
        return sum(pool.map(call, *zip(*callers, strict=True)))


def peer_settings(model: Path, cores: list[int], batches: list[int]) -> dict[str, Turn]:
    own = [(operators_peer.open_session(model, [core]), core) for core in cores]
    layouts = {"a session for each core": own}
    if len(cores) > 1:
        layouts["one session, called from each core"] = [(own[0][0], core) for core in cores]
        team = operators_peer.open_session(model, cores)
        layouts[f"one session of {len(cores)} threads"] = [(team, cores[0])]
    image = one_image(own[0][0])
    return {
        f"{layout}, batches of {batch}": partial(
            peer_turn, callers, {name: x.repeat(batch, 0) for name, x in image.items()}
        )
        for layout, callers in layouts.items()
        for batch in batches
    }


def sluice_turn(client: serving.Client, request: object, window: int, seconds: float) -> float:
    def answered() -> int:
        return int(client.call("stats")["pipelines"]["model"]["answered"])

    before, start = answered(), time.monotonic()
    client.repeat("model", request, window, start + seconds)
    return (answered() - before) / (time.monotonic() - start)


def start_sluice(
    stack: ExitStack, options: argparse.Namespace, model: Path, precision: str
) -> Turn | None:
    """None where the CPU lacks that precision."""
    arguments = [f"model={model}", f"--precision={precision}"]
    if precision != "f32":
        stages = json.loads(runs.sluice(options.sluice, "explain", "--json", *arguments))["stages"]
        if all(node["precision"] != precision for stage in stages for node in stage["nodes"]):
            return None
    _, client = stack.enter_context(serving.serve(options.sluice, *arguments))
    session = operators_peer.open_session(model, options.cores[:1])
    image = one_image(session)
    request = {
        name: {"dtype": "float32", "shape": x.shape, "data": x.tobytes()}
        for name, x in image.items()
    }
    reply = client.call("infer", "model", request)[session.get_outputs()[0].name]
    want = session.run(None, image)[0].ravel()
    error = np.abs(np.frombuffer(reply["data"], np.float32) - want).max() / np.abs(want).max()
    if not error <= TOLERANCES[precision]:
        raise Failure(
            f"in {precision} the answers differ by {error:.2g}: the figures would be void"
        )
    return partial(sluice_turn, client, request, OPEN_PER_CORE * len(options.cores))


def take(turn: Turn, seconds: float) -> float:
    time.sleep(SETTLING_S)  # until the last contestant's threads have stopped spinning
    return turn(seconds)


def finalists(options: argparse.Namespace, model: Path) -> dict[str, Turn]:
    settings, rates = peer_settings(model, options.cores, options.batches), {}
    for name, turn in settings.items():
        turn(0)
        rates[name] = take(turn, options.seconds / 4)
        progress(f"  ONNX Runtime, {name}: {rates[name]:.2f}")
    return {name: settings[name] for name in sorted(rates, key=rates.__getitem__)[-FINALISTS:]}


def compete(options: argparse.Namespace, name: str, model: Path) -> list[list[str]]:
    progress(name)
    peers = finalists(options, model)
    with ExitStack() as stack:
        started = {each: start_sluice(stack, options, model, each) for each in TARGETS}
        turns = peers | {precision: turn for precision, turn in started.items() if turn}
        rates: dict[str, list[float]] = {contestant: [] for contestant in turns}
        for turn in turns.values():
            turn(0)
        for _ in range(options.rounds):
            for contestant, turn in turns.items():
                rates[contestant].append(take(turn, options.seconds))
            progress("  " + "; ".join(f"{who}: {each[-1]:.2f}" for who, each in rates.items()))
    best = max(peers, key=lambda setting: median(rates[setting]))
    rows = []
    for precision, target in TARGETS.items():
        ours, theirs = rates.get(precision), rates[best]
        cells = ["not run: this CPU lacks it", "", "", ""]
        if ours:
            ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
            cells = [
                report.spread(ours, 1),
                report.spread(theirs, 1),
                best,
                report.spread(ratios, 2),
            ]
        rows.append([name, precision, *cells, f"{target:g}"])
    return rows


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run vision", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"an .onnx file, or one of {', '.join(MODELS)}")
    add("--seconds", type=serving.seconds, default=5, help="the least that a turn lasts (5)")
    add("--rounds", type=runs.count, default=5, help="(5)")
    add("--batches", type=runs.count, nargs="+", default=[1, 4, 16], help="for the peer (1 4 16)")
    add("--cores", type=runs.cores, metavar="LIST", help="(all)")
    add("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH", help="the binary")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    options.sluice = runs.program(options.sluice)
    options.cores = sorted(options.cores or os.sched_getaffinity(0))
    os.sched_setaffinity(0, options.cores)
    table = []
    for name in options.models or MODELS:
        if name not in MODELS and not Path(name).is_file():
            raise Failure(f"{name} is neither a file nor one of {', '.join(MODELS)}", 2)
        table += compete(options, name, exported(name) if name in MODELS else Path(name))
    print(
        f"- Hardware: {report.hardware()}\n"
        f"- Versions: {report.versions(options.sluice, ['onnxruntime'])}\n"
        f"- Figures: images a second; the median (lowest to highest) of {options.rounds} rounds, "
        f"with turns of at least {options.seconds:g} s. Sluice gets one image to a request over a "
        f"socket, from a client on the same cores.\n"
    )
    header = ["Model", "Precision", "Sluice", "ONNX Runtime", "Its best setting", "Ratio", "Target"]
    print(report.table(header, table), end="")


if __name__ == "__main__":
    serving.run_main(main)
