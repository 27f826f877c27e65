"""The check of the direction of includes."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT


def check(root: Path, file: str, line: str) -> subprocess.CompletedProcess[str]:
    (root / file).parent.mkdir(parents=True)
    (root / file).write_text(f"#include <stdio.h>\n{line}\n")
    command = [sys.executable, ROOT / "scripts" / "check_includes.py", root]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("nodes/nn/a.c", '#include "kernels/cpu.h"'),
        ("io/rpc/a.h", '#include "io/hub/hub.h"'),
        ("engine/a.c", "#include <sys/stat.h>"),
        ("build-asan/a.c", '#include "generated.h"'),
    ],
)
def test_allowed(tmp_path: Path, file: str, line: str) -> None:
    done = check(tmp_path, file, line)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("engine/a.h", '#include "nodes/registry.h"', "engine/a.h:2: includes nodes/registry.h"),
        ("fusion/rules/a.c", '  # include "kernels/cpu.h"', "only engine/, fusion/, nodes/"),
        ("io/a.c", '#include "scheduler/pool.h"', "io/ may include only"),
        ("api/a.c", '#include "cli/command.h"', "api/ may include only"),
        ("engine/a.c", "#include <nodes/registry.h>", "in quotes and from the root"),
        ("engine/a.c", '#include "engine/../nodes/registry.h"', "from the root"),
        ("engine/a.c", '#include "op.h"', "from the root"),
        ("extra/a.c", "", "extra/ has no line"),
    ],
)
def test_refused(tmp_path: Path, file: str, line: str, message: str) -> None:
    done = check(tmp_path, file, line)
    assert done.returncode == 1
    assert message in done.stdout
