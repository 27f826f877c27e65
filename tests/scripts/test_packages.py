"""Installing what is missing, against stand-ins for apt, in a checkout whose path has spaces."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT

STAND_INS = {
    "dpkg-query": 'for name; do [[ $name == have-* ]] && printf "installed "; done',
    "apt-cache": '[[ $2 == gone-* ]] && echo "Candidate: (none)" || echo "Candidate: 1.0"',
    "apt-get": 'echo "apt-get $*" >>"$CALLS"; [[ $* != *gone-* ]]',
    "sudo": 'echo sudo >>"$CALLS"; exec "$@"',
    "id": 'echo "$USER_ID"',
}


def need(
    folder: Path, *packages: str, user: int = 0, verb: str = "need"
) -> tuple[int, str, list[str]]:
    """The exit status, the log and the calls that would have changed the system."""
    for name, body in STAND_INS.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (folder / name).chmod(0o755)
    scripts = shutil.copytree(ROOT / "scripts", folder / "a checkout" / "scripts")
    calls = folder / "calls"
    calls.touch()
    done = subprocess.run(
        ["bash", "-c", f'source "$0"; {verb}_packages "$@"', scripts / "lib.sh", *packages],
        env={"PATH": f"{folder}:{os.environ['PATH']}", "CALLS": calls, "USER_ID": str(user)},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stderr, calls.read_text().splitlines()


def test_silent_when_nothing_is_missing(tmp_path: Path) -> None:
    assert need(tmp_path, "have-a", "new-b|have-b") == (0, "", [])


@pytest.mark.parametrize("user", [0, 1000])
def test_installs_the_first_available_name_of_each_missing_one(tmp_path: Path, user: int) -> None:
    status, log, calls = need(tmp_path, "have-a", "new-b|old-b", "gone-c|old-c", user=user)
    assert status == 0
    assert "new-b or old-b, gone-c or old-c" in log
    assert "have-a" not in log + calls[-1]
    assert calls[-1].endswith(" new-b old-c")
    assert ("sudo" in calls) == (user != 0)


def test_a_package_that_cannot_be_installed_is_named(tmp_path: Path) -> None:
    status, log, _ = need(tmp_path, "gone-a")
    assert status == 1
    assert "could not install gone-a" in log


def test_an_optional_package_that_apt_lacks_is_left_out(tmp_path: Path) -> None:
    status, log, calls = need(tmp_path, "gone-a", "new-b", "have-c", verb="want")
    assert status == 0 and "does not offer gone-a" in log
    assert calls[-1].endswith(" new-b")
