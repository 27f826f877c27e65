"""One pipeline across the CPU and an accelerator's streams. It needs no download."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from serving import Failure

from demos import show
from demos.figures import Span, Table

NAME = "neighbours"
USERS = 16  # in a request
SHARES = 0.2, 0.5, 0.8  # of the measured capacity


def choose(wanted: str | None) -> dict[str, str]:
    """A line of `sluice devices`: real hardware if there is any, else a CPU that stands in."""
    listed = subprocess.run([show.binary(), "devices", "--json"], stdout=subprocess.PIPE)
    if listed.returncode != 0:
        raise Failure(f"`sluice devices` ended with status {listed.returncode}")
    report = json.loads(listed.stdout)
    found: dict[str, dict[str, str]] = {d["name"]: d for d in report["devices"]}
    del found["cpu"]
    if not found:
        reasons = (f"\n  {each['name']}: {each['missing']}" for each in report["backends"])
        raise Failure("there is no accelerator, nor a driver such as PoCL:" + "".join(reasons))
    if wanted is None:
        return min(found.values(), key=lambda device: device["hardware"] == "CPU")
    if wanted not in found:
        raise Failure(f"there is no device '{wanted}'; expected one of: {', '.join(found)}", 2)
    return found[wanted]


def introduce(device: dict[str, str]) -> None:
    print(f"Compiling for {device['name']}: {device['model']} ({device['driver']})")
    if device["hardware"] == "CPU":
        show.say(
            "This is the CPU standing in for an accelerator. The stages, transfers and streams are "
            "real, but the speed says nothing about a GPU or an NPU."
        )


def figures(span: Span) -> list[object]:
    """The device's time is from submitting a batch to its completion, summed over its streams."""
    stages = range(len(span.stages(NAME)))
    host, device = (
        sum(span.stage_seconds(NAME, stage, key) for stage in stages) / span.seconds
        for key in ("total_busy_us", "device_us")
    )
    return [span.rate(NAME, "rows"), span.latency(NAME), f"{host:.2f}", f"{device:.2f}"]


def load(running: show.Show, users: Path) -> None:
    full = ["--input", users, "--concurrency", 32]
    capacity = running.measure(full)["requests_per_s"]
    running.announce(
        "The middle stage runs on the device, with two batches in flight. The workers only submit "
        "and collect them, and meanwhile run the other two stages."
    )
    steps = [show.Step(f"{s:.0%}", ["--input", users, "--rate", s * capacity]) for s in SHARES]
    columns = {"rows/s": 9, "mean latency": 12, "workers busy": 12, "streams busy": 12}
    table = Table({"time": 7, "load": 5, **columns})
    try:
        for time, step, span in running.play([*steps, show.Step("full", full)]):
            table.add(time, step.label, *figures(span))
    finally:
        whole = running.whole
        path = " > ".join(f"{stage['name']} ({stage['device']})" for stage in whole.stages(NAME))
        print(f"\n{whole.count(NAME, 'rows'):,} rows in {whole.seconds:.1f} s through {path}")


def main() -> None:
    parser = show.parser("devices", __doc__)
    parser.add_argument("--device", help="a name from `sluice devices` (the first GPU or NPU)")
    options = parser.parse_args()
    # Otherwise PoCL compiles its kernels again while it serves.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")
    device = choose(options.device)
    introduce(device)
    os.environ["DEVICE"] = device["name"]
    with show.scratch() as folder, show.start(options, show.CONFIGS / f"{NAME}.yaml") as running:
        np.save(folder / "users.npy", np.arange(USERS, dtype=np.int64))
        load(running, folder / "users.npy")
