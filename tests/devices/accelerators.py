"""The devices that `sluice devices` finds, and the environment in which the tests use them."""

import functools
import importlib.util
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from huggingface_hub import constants as hub

from harness import ROOT, Environment, Server, sluice

BACKENDS = ("opencl", "openvino")
FOLDER = Path(__file__).parent
CACHE = ROOT / "build" / "device-cache"


def openvino_library() -> Path | None:
    """The wheel's C library. Importing the package would load OpenVINO into pytest too."""
    spec = importlib.util.find_spec("openvino")
    found = sorted(Path(spec.origin).parent.glob("libs/libopenvino_c.so*")) if spec else []
    return found[0] if found else None


def sanitizer_environment() -> dict[str, str]:
    """What the drivers need, since they are not instrumented. A release build reads none of it."""
    options = {
        # gcc 12 misreads the thread-local storage of libraries loaded late, and crashes at exit.
        "ASAN_OPTIONS": "intercept_tls_get_addr=0",
        "LSAN_OPTIONS": f"print_suppressions=0:suppressions='{FOLDER / 'leaks.supp'}'",
        "TSAN_OPTIONS": f"suppressions='{FOLDER / 'races.supp'}'",
    }
    merged = {name: f"{ours}:{os.environ.get(name, '')}" for name, ours in options.items()}
    # Without this TBB loads libraries with RTLD_DEEPBIND, which the sanitizers refuse.
    return merged | {"TBB_ENABLE_SANITIZERS": "1"}


def environment() -> dict[str, str]:
    """Compiled programs outlive a test, and stay out of the home folder."""
    (CACHE / "pocl").mkdir(parents=True, exist_ok=True)
    library = os.environ.get("SLUICE_OPENVINO") or openvino_library()
    return {
        "POCL_CACHE_DIR": str(CACHE / "pocl"),
        # Otherwise PoCL compiles each kernel again for each size of work-group and of grid.
        "POCL_WORK_GROUP_SPECIALIZATION": os.environ.get("POCL_WORK_GROUP_SPECIALIZATION", "0"),
        "XDG_CACHE_HOME": str(CACHE),
        "HF_HOME": hub.HF_HOME,  # which would otherwise follow XDG_CACHE_HOME
        **sanitizer_environment(),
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
    """By `bridge_name`. The packed forms of two operators have the names of the padded ones."""
    found = {}
    for bridge in sorted(backend(backend_name)["bridges"], key=lambda each: each["internal"]):
        found["packed_" * (bridge["op"] in found) + bridge["op"]] = bridge
    return found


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


CPU = Device("cpu")


def parameters() -> list[Any]:
    """One for each device and shape mode, and a skipped one for a back end that has no device."""
    found = []
    for each in BACKENDS:
        modes = (False, True) if each == "openvino" else (False,)
        devices = [Device(name, static) for name in names(each) for static in modes]
        for device in devices:  # static shapes compile many models, slowly under a sanitizer
            marks = [pytest.mark.once] * device.static_shapes
            found.append(pytest.param(device, id=str(device), marks=marks))
        if not devices:
            found.append(pytest.param(None, id=each, marks=pytest.mark.skip(not_tested(each))))
    return found


def explain(target: object, *flags: object, env: Environment = None) -> dict[str, Any]:
    done = sluice("explain", target, "--json", *flags, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def placed(plan: dict[str, Any], device_name: str) -> list[dict[str, Any]]:
    stages = [stage for stage in plan["stages"] if stage["device"] == device_name]
    return [node for stage in stages for node in stage["nodes"]]


def left_behind(plan: dict[str, Any]) -> list[dict[str, Any]]:
    """The nodes on the CPU, but for the glue that follows its reader."""
    return [node for node in placed(plan, "cpu") if node["op"] not in ("sizes", "pad_ragged")]


def bridge_name(node: dict[str, Any]) -> str:
    packed = node["op"] in ("attention", "pool") and str(node["inputs"][-1]).endswith(".offsets")
    return "packed_" * packed + node["op"]


def assert_no_fault(server: Server) -> None:
    """After faults the CPU stands in for a device, and its answers would pass any test."""
    assert not re.search(r"device \S+ failed", server.log), server.log
