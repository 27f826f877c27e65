"""Installs the build under test into a temporary folder, once for each test process."""

import atexit
import functools
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import BINARY, PATIENCE_S


def succeed(*command: object, env: dict[str, str] | None = None) -> str:
    """The standard output of a command that must not fail."""
    words = list(map(str, command))
    done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, f"{shlex.join(words)}:\n{done.stdout}{done.stderr}"
    return done.stdout


class Installed(NamedTuple):
    destdir: Path
    prefix: Path  # these three lie inside destdir
    libdir: Path
    binary: Path

    def pkg_config(self, *options: str) -> list[str]:
        """What pkg-config says of this copy, when it can see no other package."""
        env = {
            "PATH": os.environ["PATH"],
            "PKG_CONFIG_LIBDIR": str(self.libdir / "pkgconfig"),
            "PKG_CONFIG_SYSROOT_DIR": str(self.destdir),
        }
        return shlex.split(succeed("pkg-config", *options, "sluice", env=env))


def stand_in(build: Path, folder: Path) -> Path:
    """The build with logs of its own: `ninja uninstall` reads the real install log."""
    for name in "meson-logs", "meson-private":
        (folder / name).mkdir()
    for path in [*build.iterdir(), *(build / "meson-private").iterdir()]:
        if not (link := folder / path.relative_to(build)).exists():
            link.symlink_to(path)
    return folder


@functools.cache
def install() -> Installed:
    """The whole build must be finished, as tests/run leaves it. Do not change the copy."""
    build = BINARY.parent
    destdir = Path(tempfile.mkdtemp(prefix="sluice-installed-"))
    atexit.register(shutil.rmtree, destdir, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        place = stand_in(build, Path(scratch))
        succeed("meson", "install", "--no-rebuild", "-C", place, "--destdir", destdir)
    listed = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    options = {option["name"]: option["value"] for option in listed}

    def folder(name: str) -> Path:
        return destdir / Path(options["prefix"], options[name]).relative_to("/")

    return Installed(destdir, folder("prefix"), folder("libdir"), folder("bindir") / "sluice")
