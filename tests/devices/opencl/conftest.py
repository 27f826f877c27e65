"""A layer between Sluice and the OpenCL driver, which notes calls and can misbehave."""

import subprocess
import time
from collections import defaultdict
from pathlib import Path

import pytest

from harness import PATIENCE_S, sluice


class Driver:
    """The real driver, behind layer.c."""

    def __init__(self, library, folder):
        self.folder = folder
        self.env = {"OPENCL_LAYERS": library, "LAYER_FOLDER": folder}

    def behave(self, mode=""):
        (self.folder / "mode").write_text(mode)

    def calls(self):
        """The number noted with each call since the last time, by kind."""
        found = defaultdict(list)
        for line in (self.folder / "calls").read_text().splitlines():
            kind, number = line.split()
            found[kind].append(int(number))
        (self.folder / "calls").write_text("")
        return found

    def wait_for(self, kind, count):
        deadline = time.monotonic() + PATIENCE_S
        while (self.folder / "calls").read_text().count(f"{kind} ") < count:
            assert time.monotonic() < deadline, self.calls()
            time.sleep(0.005)


@pytest.fixture(scope="module")
def layer(opencl, tmp_path_factory):
    library = tmp_path_factory.mktemp("layer") / "layer.so"
    source = Path(__file__).with_name("layer.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    sluice("devices", env=Driver(library, library.parent).env)
    if not (library.parent / "calls").exists():
        pytest.skip("NOT TESTED: this OpenCL loader has no layers, which came with ocl-icd 2.3")
    return library


@pytest.fixture
def driver(layer, tmp_path):
    return Driver(layer, tmp_path)
