"""Checks that includes run one way between the top folders, and are written from the root."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = {"engine", "kernels", "formats", "nodes", "fusion", "devices", "scheduler", "io"}
# Each folder may also include its own headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "include": set(),
    "examples": set(),
    "engine": set(),
    "kernels": {"engine"},
    "formats": {"engine"},
    "nodes": {"engine", "kernels", "formats", "include"},
    "fusion": {"engine", "nodes"},
    "devices": {"engine", "formats", "nodes"},
    "scheduler": {"engine"},
    "io": {"engine", "formats", "nodes"},
    "api": LIBRARY | {"include"},
    "cli": LIBRARY | {"api"},
    "bench": LIBRARY | {"api"},
    "tests": LIBRARY | {"api", "cli", "bench", "include"},
}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def sources(root: Path) -> list[Path]:
    """The C files and headers outside build folders and hidden ones, relative to `root`."""
    folders = [path for path in root.iterdir() if not re.match(r"\.|build(-|$)", path.name)]
    return sorted(path.relative_to(root) for top in folders for path in top.glob("**/*.[ch]"))


def objection(folder: str, header: str, quoted: bool) -> str | None:
    parts = header.split("/")
    if parts[0] not in MAY_INCLUDE and not quoted:
        return None
    if parts[0] not in MAY_INCLUDE or ".." in parts or not quoted:
        return 'write our headers in quotes and from the root, as in "engine/op.h"'
    if parts[0] != folder and parts[0] not in MAY_INCLUDE[folder]:
        allowed = ", ".join(f"{name}/" for name in sorted({folder, *MAY_INCLUDE[folder]}))
        return f"{folder}/ may include only {allowed}"
    return None


def problems(root: Path) -> Iterator[str]:
    for path in sources(root):
        folder = path.parts[0]
        if folder not in MAY_INCLUDE:
            yield f"{path}: {folder}/ has no line in scripts/check_includes.py"
            continue
        for number, line in enumerate((root / path).read_text("utf-8").splitlines(), 1):
            found = INCLUDE.match(line)
            if found and (reason := objection(folder, found[2], quoted=found[1] == '"')):
                yield f"{path}:{number}: includes {found[2]}: {reason}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parents[1])
    found = list(problems(parser.parse_args().root))
    for problem in found:
        print(problem)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
