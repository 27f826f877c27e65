"""Checks C files in parallel, with the flags of the configured build.

format: clang-format's layout. tidy: clang-tidy. headers: each header compiles alone.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check_includes import sources

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

# clang-tidy spends a tenth of its time in malloc and page faults unless its heap grows in strides.
HEAP = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000:glibc.malloc.tcache_count=2000"

Flags = dict[Path, list[str]]


def read_flags() -> Flags:
    """What each source needs in order to be parsed. Of a vector kernel's builds, the last."""
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        kept = [word for word in words if re.match("-(I|D|m|isystem|std=|fopenmp)", word)]
        flags[(BUILD / entry["file"]).resolve()] = kept
    # What stands in for an absent library is parsed like a file beside it.
    for folder, kept in {path.parent: kept for path, kept in flags.items()}.items():
        flags |= dict.fromkeys(folder.glob("*_absent.c"), kept)
    return flags


def format_command(path: Path, _: Flags) -> list[str]:
    return ["clang-format", "--dry-run", "--Werror", str(path)]


def tidy_command(path: Path, flags: Flags) -> list[str]:
    return ["env", f"GLIBC_TUNABLES={HEAP}", "clang-tidy", "--quiet", str(path), "--", *flags[path]]


def header_command(path: Path, flags: Flags) -> list[str]:
    # Every source's flags at once, since some headers are for the vector kernels or the tests.
    every = dict.fromkeys(flag for each in flags.values() for flag in each if flag[:2] != "-D")
    widest = max(flags.values(), key=lambda each: "-DSL_LANES=16" in each)
    strict = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-fsyntax-only"]
    return ["cc", *every, *widest, *strict, "-include", str(path), "-xc", os.devnull]


CHECKS = {
    "format": ((".c", ".h"), format_command),
    "tidy": ((".c",), tidy_command),
    "headers": ((".h",), header_command),
}


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=BUILD, capture_output=True, text=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("files", nargs="*", type=Path, help="by default, all")
    options = parser.parse_args()
    suffixes, command = CHECKS[options.check]
    flags = read_flags()
    paths = [path.resolve() for path in options.files] or [ROOT / path for path in sources(ROOT)]
    paths = [path for path in paths if path.suffix in suffixes]

    # Starting clang-format costs more than a file does, so they go one by one only to be counted.
    if (
        options.check == "format"
        and run([*command(paths[0], flags), *map(str, paths[1:])]).returncode == 0
    ):
        print(f"format: 0 of {len(paths)} files failed")
        return 0

    unbuilt = [path for path in paths if options.check == "tidy" and path not in flags]
    for path in unbuilt:
        print(f"{path}: no meson.build lists this file")
    failed = len(unbuilt)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for done in pool.map(run, [command(path, flags) for path in paths if path not in unbuilt]):
            if done.returncode != 0:
                print(done.stdout + done.stderr, end="", flush=True)
                failed += 1
    print(f"{options.check}: {failed} of {len(paths)} files failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
