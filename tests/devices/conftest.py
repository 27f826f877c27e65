"""Fixtures for the tests of accelerators."""

from collections.abc import Iterator

import accelerators
import pytest


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", accelerators.parameters(), indirect=True, scope="module")


@pytest.fixture(scope="module", autouse=True)
def device_environment() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name, value in accelerators.environment().items():
            patch.setenv(name, value)
        patch.delenv("SLUICE_STATIC_SHAPES", raising=False)
        yield


@pytest.fixture(scope="module")
def device(request: pytest.FixtureRequest) -> accelerators.Device:
    """Each device that was found. Pass its `env` to the command, for the sake of its shape mode."""
    return request.param


@pytest.fixture(scope="session")
def opencl() -> str:
    """The name of the first OpenCL device."""
    return accelerators.first("opencl")


@pytest.fixture(scope="session")
def openvino() -> str:
    """The name of the first OpenVINO device."""
    return accelerators.first("openvino")
