"""ONNX's own node tests. `tests/onnx_suite.py` runs chosen ones by hand."""

import re

import pytest

import onnx_suite
from harness import ROOT, sluice

LEAST_PASSING = 0.98


@pytest.fixture(scope="module")
def cases():
    return onnx_suite.cases()


def assert_good(outcomes):
    report = "\n".join(
        [*(str(o) for o in outcomes if o.faulty or o.missed), onnx_suite.totals(outcomes)]
    )
    print(report)
    promised = [each for each in outcomes if each.case.promised]
    assert set().union(*(each.case.operators for each in promised)) == onnx_suite.OPERATORS
    assert not any(each.faulty for each in outcomes), report
    assert sum(not each.missed for each in promised) >= LEAST_PASSING * len(promised), report


@pytest.mark.once
def test_through_sluice_run(cases, tmp_path):
    """One process for each would double the time for the cases that do not even load."""
    refused, loadable = onnx_suite.check(cases, tmp_path / "models")
    assert_good(refused + [onnx_suite.run(case, tmp_path / "case") for case in loadable])


def test_served_with_constant_operands_and_free_sizes(cases, tmp_path):
    forms = list(onnx_suite.FORMS)
    mixed = [onnx_suite.reformed(case, forms[i % len(forms)]) for i, case in enumerate(cases)]
    assert_good(onnx_suite.serve(mixed, tmp_path))


@pytest.mark.once
def test_the_manuals_table_is_the_programs():
    page = sluice("ops", "--markdown").stdout
    assert set(re.findall(r"\w+", page)) >= onnx_suite.OPERATORS
    current = (ROOT / "docs" / "operators.md").read_text() == page
    assert current, "run: build/sluice ops --markdown > docs/operators.md"
