"""configs/search-devices.yaml answers as search.yaml does. The texts are model-written."""

import json

import pytest
from numpy.testing import assert_allclose

from harness import ROOT, sluice
from models import tiny_bert

QUESTIONS = b"How do I pay for a new card?\nthe quick brown fox\n"


@pytest.mark.once
def test_the_example_answers_as_on_the_cpu(tmp_path, opencl, openvino):
    (tmp_path / "corpus.txt").write_text("my card is lost\na brown dog\nhow do I pay\n")
    (tmp_path / "model").mkdir()
    env = {"MODEL": tiny_bert(tmp_path / "model", layers=1), "CORPUS": tmp_path / "corpus.txt"}
    env |= {"ENCODE_ON": opencl, "RANK_ON": openvino, "MATCHES": 2}
    split, whole = ROOT / "configs" / "search-devices.yaml", ROOT / "configs" / "search.yaml"
    stages = json.loads(sluice("explain", split, "--json", env=env).stdout)["stages"]
    assert [stage["device"] for stage in stages] == ["cpu", opencl, openvino, "cpu"]
    got, want = (
        sluice("run", path, "--input", "-", stdin=QUESTIONS, env=env).stdout.splitlines()
        for path in (split, whole)
    )
    assert len(want) == 2
    for a, b in zip(map(json.loads, got), map(json.loads, want), strict=True):
        assert a["lines"] == b["lines"]
        assert_allclose(a["scores"], b["scores"], atol=1e-3)
