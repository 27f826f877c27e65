"""A mock of OpenVINO's library, which mock.c describes, and a small pipeline to run on it."""

from pathlib import Path

import accelerators
import pytest

from installed import succeed

SCORES = """
inputs:
  x: {dtype: float32, shape: [rows, width]}
nodes:
  y: {op: softmax, input: x, axis: -1, group: all}
outputs: {y: y}
groups:
  all: {device: "${DEVICE:-openvino:CPU}"}
"""


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    real = accelerators.openvino_library()
    if not real:
        pytest.skip("NOT TESTED: the package `openvino` is not installed")
    library = tmp_path_factory.mktemp("openvino") / "libopenvino_c.so"
    source = Path(__file__).with_name("mock.c")
    succeed("cc", "-shared", "-fPIC", source, real, f"-Wl,-rpath,{real.parent}", "-o", library)
    return library


@pytest.fixture
def faults(tmp_path: Path) -> Path:
    """A file here breaks the mock's function of that name."""
    (tmp_path / "faults").mkdir()
    return tmp_path / "faults"


@pytest.fixture
def mocked(mock_library: Path, faults: Path, tmp_path: Path) -> dict[str, Path]:
    """The environment in which a command uses the mock."""
    return {"SLUICE_OPENVINO": mock_library, "MOCK_FAULTS": faults, "XDG_CACHE_HOME": tmp_path}


@pytest.fixture
def scores(tmp_path: Path) -> Path:
    """A softmax on the device that DEVICE names."""
    (tmp_path / "scores.yaml").write_text(SCORES)
    return tmp_path / "scores.yaml"
