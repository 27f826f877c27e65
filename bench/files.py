"""How the time and memory of `sluice run` grow with the rows, for each format of input.

The pipeline only hands its input back, so reading and writing are all that is measured. The report
goes to standard output as Markdown, and progress to standard error.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import report
import runs
import serving
from runs import BUILD, progress
from serving import Failure

FACTOR = 10
TEXT = "A made-up sentence of ordinary length, which stands in for real text here."
VECTOR = [round(float(x), 5) for x in np.sin(np.arange(1, 17))]
LIBRARY = 64  # different files; a folder's others are links to these, which spares the disk

# A child inherits its parent's peak of memory, so a small parent starts each run and tells of it.
LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), used.ru_maxrss)
"""

Maker = Callable[[Path, int], int]  # writes about that many bytes, and returns its rows


def repeating(head: str, *lines: str) -> Maker:
    def make(path: Path, size: int) -> int:
        block = "".join(f"{line}\n" for line in lines).encode()
        path.write_bytes(head.encode() + block * (size // len(block)))
        return size // len(block) * len(lines)

    return make


def array(path: Path, size: int) -> int:
    rows = size // (4 * len(VECTOR))
    np.save(path, np.tile(np.array(VECTOR, np.float32), (rows, 1)))
    return rows


def pictures(path: Path, size: int) -> int:
    path.mkdir()
    rows = size // 4000
    for i in range(rows):
        if i < LIBRARY:
            (path / f"{i}.jpg").write_bytes(bytes(4000))
        else:
            os.link(path / f"{i % LIBRARY}.jpg", path / f"{i}.jpg")
    return rows


@dataclass(frozen=True)
class Case:
    name: str
    file: str
    make: Maker
    dtype: str
    output: str
    flags: tuple[str, ...] = ()
    bad_share: float = 0


KEEP = ("--keep", "id")
QUOTED, CELLS = f'007,"{TEXT}"', ",".join(map(str, VECTOR))
NAMES = ",".join(f"x[{i}]" for i in range(len(VECTOR))) + "\n"
CASES = [
    Case("Lines", "in.txt", repeating("", TEXT), "string", "out.jsonl"),
    Case("CSV, text", "in.csv", repeating("id,x\n", QUOTED), "string", "out.csv", KEEP),
    Case(
        "TSV, 16 numbers",
        "in.tsv",
        repeating(NAMES.replace(",", "\t"), CELLS.replace(",", "\t")),
        "float32",
        "out",
    ),
    Case(
        "JSON Lines, text",
        "in.jsonl",
        repeating("", json.dumps({"id": 7, "x": TEXT})),
        "string",
        "out.jsonl",
        KEEP,
    ),
    Case(
        "JSON Lines, 16 numbers",
        "in.jsonl",
        repeating("", json.dumps({"x": VECTOR})),
        "float32",
        "out",
    ),
    Case("NumPy, 16 numbers", "in.npy", array, "float32", "out"),
    Case("Folder, files of 4 kB", "in", pictures, "bytes", "out.jsonl"),
    Case(
        "CSV, every other row bad",
        "in.csv",
        repeating("id,x\n", QUOTED, f"007,{TEXT}"),
        "string",
        "out.csv",
        KEEP,
        0.5,
    ),
]


def prepare(folder: Path, case: Case, size: int) -> int:
    folder.mkdir()
    shape = ["rows", len(VECTOR)] if case.dtype == "float32" else ["rows"]
    pipeline = {"inputs": {"x": {"dtype": case.dtype, "shape": shape}}, "outputs": {"x": "x"}}
    (folder / "echo.yaml").write_text(json.dumps(pipeline))
    return case.make(folder / case.file, size)


def measure(command: list[str], folder: Path, case: Case, rows: int) -> tuple[float, float]:
    """The seconds that its summary gives, which leave out starting, and its peak in MiB."""
    given = ["echo.yaml", "--input", case.file, "--output", case.output, *case.flags]
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command, *given]
    done = subprocess.run(launch, cwd=folder, capture_output=True, text=True)
    status, peak_kib = map(int, done.stdout.split() or (-1, 0))
    summary = re.search(rf": {rows} rows in [\d.]+ s, (\d+) rows/s", done.stderr)
    bad = re.search(r"(\d+) of them were bad", done.stderr)
    wanted = int(rows * case.bad_share)
    if not summary or status != (wanted > 0) or (int(bad[1]) if bad else 0) != wanted:
        raise Failure(f"{case.name}: expected {rows} rows, {wanted} of them bad:\n{done.stderr}")
    return rows / int(summary[1]), peak_kib / 1024


def compare(command: list[str], scratch: Path, case: Case, size: int, rounds: int) -> list[str]:
    progress(case.name)
    folders = [scratch / "small", scratch / "large"]
    rows = [prepare(folders[0], case, size), prepare(folders[1], case, FACTOR * size)]
    turns = [
        [measure(command, folder, case, n) for folder, n in zip(folders, rows, strict=True)]
        for _ in range(rounds)
    ]
    for folder in folders:
        shutil.rmtree(folder)
    seconds = [median(turn[i][0] for turn in turns) for i in (0, 1)]
    peaks = [max(turn[i][1] for turn in turns) for i in (0, 1)]
    times = [f"{seconds[0]:.3f}", f"{seconds[1]:.3f}", f"{seconds[1] / seconds[0]:.1f}"]
    return [case.name, f"{rows[0]:,}", *times, *(f"{peak:.1f}" for peak in peaks)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run files", description=__doc__)
    parser.add_argument("--megabytes", type=runs.count, default=10, help="of the smaller input")
    parser.add_argument("--rounds", type=runs.count, default=3)
    parser.add_argument("--cores", help="as for sluice; by default all")
    parser.add_argument("--sluice", type=Path, default=BUILD / "sluice", help="the binary")
    options = parser.parse_args()
    binary = runs.program(options.sluice)
    command = [str(binary), "run", *(["--cores", options.cores] if options.cores else [])]
    with tempfile.TemporaryDirectory(prefix="sluice-files-") as scratch:
        size = options.megabytes * 10**6
        lines = [compare(command, Path(scratch), case, size, options.rounds) for case in CASES]
    more = f"{FACTOR} times the rows"
    header = ["Input", "Rows", "Seconds", f"With {more}", "Ratio", "Peak MiB", f"With {more}"]
    print(f"{report.hardware()}; {report.versions(binary, [])}\n")
    print(report.table(header, lines), end="")


if __name__ == "__main__":
    serving.run_main(main)
