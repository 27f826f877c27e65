"""The devices that `sluice devices` finds, and the environment in which the tests use them."""

import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from huggingface_hub import constants as hub

from harness import ROOT, sluice

BACKENDS = ("opencl", "openvino")
CACHE = ROOT / "build" / "device-cache"


def openvino_library() -> Path | None:
    """The wheel's C library. Importing the package would load OpenVINO into pytest too."""
    spec = importlib.util.find_spec("openvino")
    found = sorted(Path(spec.origin).parent.glob("libs/libopenvino_c.so*")) if spec else []
    return found[0] if found else None


def environment() -> dict[str, str]:
    """Compiled programs outlive a test, and stay out of the home folder."""
    (CACHE / "pocl").mkdir(parents=True, exist_ok=True)
    library = os.environ.get("SLUICE_OPENVINO") or openvino_library()
    return {
        "POCL_CACHE_DIR": str(CACHE / "pocl"),
        "XDG_CACHE_HOME": str(CACHE),
        "HF_HOME": hub.HF_HOME,  # which would otherwise follow XDG_CACHE_HOME
    } | ({"SLUICE_OPENVINO": str(library)} if library else {})


@functools.cache
def report() -> dict[str, Any]:
    done = sluice("devices", "--json", env=environment())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def backend(name: str) -> dict[str, Any]:
    (found,) = [each for each in report()["backends"] if each["name"] == name]
    return found


def bridges(backend_name: str) -> dict[str, dict[str, Any]]:
    return {bridge["op"]: bridge for bridge in backend(backend_name)["bridges"] or []}


def names(backend_name: str) -> list[str]:
    found = (each["name"] for each in report()["devices"])
    return [name for name in found if name.startswith(f"{backend_name}:")]


def not_tested(backend_name: str) -> str:
    return f"NOT TESTED: no {backend_name} device: {backend(backend_name)['missing']}"


def first(backend_name: str) -> str:
    """The name of that back end's first device. Skips the test if there is none."""
    if not names(backend_name):
        pytest.skip(not_tested(backend_name))
    return names(backend_name)[0]


class Device(NamedTuple):
    name: str
    static_shapes: bool = False

    def __str__(self) -> str:
        return self.name + "-static" * self.static_shapes

    @property
    def backend(self) -> str:
        return self.name.partition(":")[0]

    @property
    def env(self) -> dict[str, str | None]:
        return {"SLUICE_STATIC_SHAPES": "1" if self.static_shapes else None}


def parameters() -> list[Any]:
    """One for each device and shape mode, and a skipped one for a back end that has no device."""
    found = []
    for each in BACKENDS:
        modes = (False, True) if each == "openvino" else (False,)
        devices = [Device(name, static) for name in names(each) for static in modes]
        found += [pytest.param(device, id=str(device)) for device in devices]
        if not devices:
            found.append(pytest.param(None, id=each, marks=pytest.mark.skip(not_tested(each))))
    return found
