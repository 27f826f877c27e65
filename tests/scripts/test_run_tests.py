"""The count that ends a run of the tests."""

import runpy
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from harness import ROOT

SCRIPT = ROOT / "scripts" / "run_tests.py"
PASS = "[ RUN      ] a\n[       OK ] a\n"
SKIP = "[ RUN      ] b\nneeds AVX-512\n[  SKIPPED ] b\n"
FAIL = "[ RUN      ] c\n[  FAILED  ] c\n"


@pytest.mark.parametrize(
    ("output", "succeeded", "want"),
    [
        (PASS + SKIP, True, Counter(passed=1, skipped=1)),
        (FAIL + PASS + FAIL, False, Counter(passed=1, failed=2)),
        (PASS + "[ RUN      ] crashes\n", False, Counter(passed=1, failed=1)),
        (PASS + "a leak\n", False, Counter(passed=1, failed=1)),
        ("", True, Counter(failed=1)),
    ],
)
def test_cmocka_cases(
    capsys: pytest.CaptureFixture[str], output: str, succeeded: bool, want: Counter[str]
) -> None:
    assert runpy.run_path(str(SCRIPT))["count_unit"]("unit", output, succeeded) == want
    assert ("SKIPPED unit b: needs AVX-512" in capsys.readouterr().out) == ("skipped" in want)


def test_a_failure_of_pytest_fails_the_run(tmp_path: Path) -> None:
    (tmp_path / "test_sample.py").write_text(
        "import pytest\n"
        "def test_a(): pass\n"
        "def test_b(): pytest.skip('the reason')\n"
        "def test_c(): raise ValueError\n"
    )
    command = [sys.executable, SCRIPT, "--units=", tmp_path, "--", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "the reason" in done.stdout
    assert done.stdout.endswith("\n1 passed, 1 failed, 1 skipped\n")
