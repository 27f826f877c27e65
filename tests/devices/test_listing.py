"""`sluice devices`, the names of devices, and the manual's table of bridges."""

import json

import accelerators
import pytest

from harness import ROOT, sluice

PIPELINE = """
version: 1
inputs: {x: {dtype: float32, shape: [rows]}}
nodes: {y: {op: relu, input: x, group: there}}
outputs: {y: y}
groups: {there: {%s}}
"""


@pytest.fixture
def nothing_installed(tmp_path):
    (tmp_path / "vendors").mkdir()
    return {"OCL_ICD_VENDORS": tmp_path / "vendors", "SLUICE_OPENVINO": tmp_path / "absent.so"}


def pipeline(tmp_path, group=""):
    (tmp_path / "p.yaml").write_text(PIPELINE % group)
    return tmp_path / "p.yaml"


def test_the_manuals_table_is_the_programs():
    if not all(accelerators.backend(name)["bridges"] for name in accelerators.BACKENDS):
        pytest.skip("NOT TESTED: this build lacks a back end")
    table = sluice("devices", "--bridges").stdout
    assert "`lookup_table`" in table and "*attention* (packed)" in table
    assert f"\n\n{table}\n" in (ROOT / "docs" / "devices.md").read_text()


@pytest.mark.once
def test_the_text_lists_what_the_json_does():
    lines = sluice("devices").stdout.splitlines()
    found = accelerators.report()["devices"]
    assert found[0]["name"] == "cpu"
    for line, each in zip(lines[1 : 1 + len(found)], found, strict=True):
        assert line.split()[:2] == [each["name"], each["hardware"]]
        assert each["model"] in line and each["driver"] in line


def test_a_cpu_is_called_one_whatever_drives_it(openvino):
    hardware = {each["name"]: each["hardware"] for each in accelerators.report()["devices"]}
    assert hardware["openvino:CPU"] == "CPU"


def test_each_missing_back_end_has_its_reason(nothing_installed):
    report = json.loads(sluice("devices", "--json", env=nothing_installed).stdout)
    assert [each["name"] for each in report["devices"]] == ["cpu"]
    done = sluice("devices", env=nothing_installed)
    assert done.returncode == 0
    for backend in report["backends"]:
        assert backend["missing"] and f"no {backend['name']}: {backend['missing']}" in done.stdout


@pytest.mark.parametrize("name", ["opencl", "xpu", "npu", "tpu"])
def test_an_absent_device_is_an_error_at_start(tmp_path, nothing_installed, name):
    flags = ("--listen", "127.0.0.1:0", "--http", "off")
    done = sluice("serve", pipeline(tmp_path), "--device", name, *flags, env=nothing_installed)
    assert done.returncode == 2 and f"--device: there is no device '{name}'" in done.stderr
    assert "listening" not in done.stderr


def test_a_groups_absent_device_is_an_error_with_its_place(tmp_path, nothing_installed):
    done = sluice("check", pipeline(tmp_path, "device: npu"), env=nothing_installed)
    assert done.returncode == 2
    assert "p.yaml:6:10: group 'there': there is no device 'npu'" in done.stderr


@pytest.mark.once
def test_xpu_never_means_a_cpu(tmp_path, opencl):
    found = [each for each in accelerators.report()["devices"] if each["name"].startswith("opencl")]
    real = [each["name"] for each in found if each["hardware"] != "CPU"]
    done = sluice("explain", pipeline(tmp_path), "--device", "XPU")
    if real:
        assert f"stage there: {real[0]}," in done.stdout
    else:
        assert done.returncode == 2 and f"no GPU or accelerator, only {opencl} (CPU)" in done.stderr
