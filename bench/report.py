"""What every benchmark's report has: the machine, versions, medians and Markdown tables."""

import os
import platform
import re
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path


def hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    widest = [flag for flag in ("avx512f", "avx2") if flag in info.split()][:1]
    cores = f"{len(os.sched_getaffinity(0))} of {os.cpu_count()} logical cores"
    system = f"{platform.system()} {platform.release()}"
    return ", ".join([name[1] if name else platform.machine(), *widest, cores, system])


def versions(binary: Path, packages: Iterable[str]) -> str:
    ours = subprocess.check_output([binary, "--version"], text=True).strip()
    switches = [f"{n}={os.environ[n]}" for n in ("SLUICE_ISA", "SLUICE_GEMM") if n in os.environ]
    theirs = [f"{package} {metadata.version(package)}" for package in packages]
    return ", ".join([ours, *switches, *theirs, f"Python {platform.python_version()}"])


def spread(values: Sequence[float], digits: int = 0) -> str:
    """The median, then the lowest and highest."""
    median, low, high = statistics.median(values), min(values), max(values)
    return f"{median:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
