"""Finding OpenVINO's library, and what is said without it."""

import json

import accelerators
import pytest

from harness import sluice

pytestmark = pytest.mark.once
ADVICE = "`pip install openvino` and set SLUICE_OPENVINO"


def listed(env):
    """Its devices' hardware by name, and why it has none. OpenCL is kept from starting."""
    done = sluice("devices", "--json", env={"OCL_ICD_VENDORS": "/nonexistent", **env})
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    (backend,) = [each for each in report["backends"] if each["name"] == "openvino"]
    devices = [each for each in report["devices"] if each["name"].startswith("openvino")]
    return {each["name"]: each["hardware"] for each in devices}, backend.get("missing")


@pytest.mark.parametrize(
    ("library", "reason"),
    [
        ("{folder}/absent.so", "absent.so: cannot open shared object file"),
        ("{folder}", "libopenvino_c.so: cannot open shared object file"),
        ("{folder}/scores.yaml", "invalid ELF header"),
        ("libm.so.6", "has no ov_get_openvino_version, so it is not OpenVINO's"),
    ],
)
def test_without_the_library_only_asking_for_it_is_an_error(scores, library, reason):
    env = {"SLUICE_OPENVINO": library.format(folder=scores.parent)}
    devices, missing = listed(env)
    assert not devices and reason in missing and ADVICE in missing

    done = sluice("serve", scores, "--listen", "127.0.0.1:0", "--http", "off", env=env)
    assert done.returncode == 2 and "listening" not in done.stderr
    assert "there is no device 'openvino:CPU'" in done.stderr and reason in done.stderr
    assert sluice("check", scores, env=env | {"DEVICE": "cpu"}).returncode == 0


def test_the_variable_may_name_the_wheels_folder(mock_library):
    devices, missing = listed({"SLUICE_OPENVINO": accelerators.openvino_library().parent})
    assert devices["openvino:CPU"] == "CPU" and not missing


def test_without_the_variable_the_loader_finds_it(mock_library):
    devices, _ = listed({"SLUICE_OPENVINO": None, "LD_LIBRARY_PATH": mock_library.parent})
    assert devices == {"openvino:CPU": "CPU", "openvino:NPU": "NPU"}


def test_a_release_with_another_abi_is_refused(mocked):
    devices, missing = listed(mocked | {"MOCK_VERSION": "2025.0.0-1"})
    assert not devices and "OpenVINO 2025.0.0 is too old, expected 2025.1 or later" in missing
    assert listed(mocked | {"MOCK_VERSION": "2025.1.0-1"})[0]


def test_a_library_that_cannot_list_its_devices_is_quoted(mocked, faults):
    (faults / "ov_core_get_available_devices").touch()
    devices, missing = listed(mocked)
    assert not devices
    assert missing == "ov_core_get_available_devices: general error: the device is on fire"


def test_an_absent_device_is_an_error_that_lists_those_there_are(mocked, scores):
    done = sluice("check", scores, env=mocked | {"DEVICE": "openvino:GPU"})
    assert done.returncode == 2
    assert "openvino has only openvino:CPU (CPU), openvino:NPU (NPU)" in done.stderr
