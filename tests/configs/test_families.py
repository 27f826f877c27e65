"""The built-in relatives of BERT on tiny checkpoints, against what transformers made of the same
seeded weights (tests/exports/families.py). The texts are model-written."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
from checkpoints import save_safetensors, seeded
from harness import ROOT, Server
from models import tiny_bert

RECORD = json.loads((ROOT / "tests/exports/families.json").read_text())
CASES = {case["config"]["architectures"][0]: case for case in RECORD["cases"]}


@pytest.fixture(scope="module")
def folders(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    made = {}
    for name, case in CASES.items():
        folder = made[name] = tiny_bert(tmp_path_factory.mktemp("m") / name, layers=0)
        (folder / "onnx" / "model.onnx").unlink()
        (folder / "config.json").write_text(json.dumps(case["config"]))
        save_safetensors(folder / "model.safetensors", seeded(case["shapes"]))
    return made


def test_answers_equal_those_of_transformers(folders: dict[str, Path]) -> None:
    with Server(*folders.values(), "--pooling=mean") as server:
        client = server.connect()
        for name, case in CASES.items():
            got = client.infer({"text": RECORD["text"], "text_pair": RECORD["text_pair"]}, name)
            output = "logits" if "Classification" in name else "embedding"
            assert_allclose(got[output], case[output], atol=2e-5, err_msg=name)
    assert "warning" not in server.log


@pytest.mark.once
@pytest.mark.parametrize("name", CASES)
def test_they_reach_berts_fusions(folders: dict[str, Path], name: str) -> None:
    report = plans.explain(folders[name], "--pooling=mean")
    rules = {fusion["rule"] for fusion in report["fusions"]}
    assert {"attention", "qkv", "unpad", "lookup_table+layer_norm"} <= rules
    assert ("first_token" in rules) == ("Classification" in name)
    ops = plans.ops(report)
    assert (ops.count("attention"), ops.count("layer_norm"), ops.count("matmul")) == (2, 4, 0)
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}


def test_roberta_gives_padding_no_position(folders: dict[str, Path]) -> None:
    """So a text that is padded on the left has the states that it has alone."""
    ids = np.array([[1, 1, 1, 7, 9, 8], [7, 9, 8, 1, 1, 1]])
    env: dict[str, Any] = {"MODEL": folders["RobertaForMaskedLM"]}
    with Server(ROOT / "configs/roberta.yaml", env=env) as server:
        inputs = {"input_ids": ids, "attention_mask": (ids != 1).astype(np.int64)}
        states = server.connect().infer(inputs)["last_hidden_state"]
    assert_allclose(states[0, 3:], states[1, :3], atol=1e-5)
