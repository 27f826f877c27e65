"""Real models from the hub, against ONNX Runtime, transformers and `tokenizers`.

Only `tests/run --models` runs this file, since it needs torch and downloads several gigabytes.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.testing import assert_allclose

import plans
from harness import Server
from tokenizing import assert_same_tokens, pipeline, random_texts

EXPORTS = [
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",  # it has only a vocab.txt
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
]
MULTILINGUAL = [
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
CHECKPOINTS = [
    *EXPORTS,
    *MULTILINGUAL,
    "intfloat/e5-small-v2",
    "cross-encoder/stsb-distilroberta-base",
]
TOKENIZERS = [*EXPORTS[2:], *MULTILINGUAL, "openai-community/gpt2", "google-t5/t5-small"]
TOLERANCE = 1e-4


def exported(name: str) -> tuple[Path, list[dict[str, Any]]]:
    """The model's folder, and transformers' answers for texts and for pairs."""
    folder = Path(os.environ["SLUICE_EXPORTS"]) / name.partition("/")[2]
    if not (folder / "expected.json").exists():
        script = Path(__file__).with_name("real.py")
        command = [os.environ["SLUICE_EXPORT_PYTHON"], str(script), name, str(folder)]
        subprocess.run(command + ["--export"] * (name in EXPORTS), check=True)
    return folder, json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def planned_ops(target: Path, folder: Path) -> tuple[list[str], int]:
    """With the model's number of layers."""
    report = plans.explain(target)
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}
    config = json.loads((folder / "config.json").read_text())
    return plans.ops(report), config.get("num_hidden_layers") or config["n_layers"]


@pytest.mark.parametrize("name", EXPORTS)
def test_ids_against_onnx_runtime(name: str) -> None:
    folder, expected = exported(name)
    path = folder / "onnx" / "model.onnx"
    ops, layers = planned_ops(path, folder)
    assert ops.count("attention") == layers

    tokens = expected[1]["tokens"]
    names = ["input_ids", "attention_mask"]
    if json.loads((folder / "config.json").read_text())["model_type"] == "bert":
        names.append("token_type_ids")
    inputs = {each: np.array(tokens[each])[:, :96] for each in names}
    for array in inputs.values():
        array[0] = np.roll(array[0], 40)  # padded on the left
    inputs["attention_mask"][3, 5::7] = 0
    with Server(path) as server:
        got = server.connect().infer(inputs)
    assert "self-check" not in server.log
    for output, want in plans.onnx_answers(path, inputs).items():
        # Real hidden states reach the tens, where float32 keeps fewer decimals.
        assert_allclose(got[output], want, rtol=TOLERANCE, atol=TOLERANCE, strict=True)


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, "export") for name in EXPORTS] + [(name, "checkpoint") for name in CHECKPOINTS],
)
def test_texts_against_transformers(name: str, form: str, tmp_path: Path) -> None:
    folder, expected = exported(name)
    if form == "checkpoint":
        snapshot = Path(
            snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
        )
        folder = tmp_path
        for path in snapshot.iterdir():
            if "onnx" not in path.name:
                (folder / path.name).symlink_to(path)
    ops, layers = planned_ops(folder, folder)
    assert (ops.count("attention"), ops.count("kept_tokens")) == (layers, 1)
    with Server(folder) as server:
        for want in expected:
            got = server.connect().infer({k: want[k] for k in ("text", "text_pair") if want[k]})
            if "embedding" in want:
                assert_allclose(got["embedding"], want["embedding"], rtol=0, atol=TOLERANCE)
                continue
            labels = [[each["label"] for each in row] for row in want["ranked"]]
            scores = np.array([[each["score"] for each in row] for row in want["ranked"]])
            assert got["labels"].tolist() == labels
            assert got["label"].tolist() == [row[0] for row in labels]
            assert_allclose(got["scores"], scores, rtol=1e-3, atol=1e-6)
            assert_allclose(got["score"], scores[:, 0], rtol=0, atol=TOLERANCE)
    assert "self-check" not in server.log


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokens_against_the_package(name: str, tmp_path: Path) -> None:
    path = Path(hf_hub_download(name, "tokenizer.json"))
    ids = ["input_ids", "attention_mask", "token_type_ids"]
    targets = (
        pipeline(tmp_path, "texts", path, 1 << 22),
        pipeline(tmp_path, "pairs", path, 33, True),
    )
    with Server(*targets) as server:
        client = server.connect()
        for seed in range(20):
            texts = random_texts(250, seed)
            got = client.infer({"text": texts}, "texts", outputs=ids)
            assert_same_tokens(got, path, texts, None, 1 << 22)
        # The package's offsets slip where a character map removes a control character.
        texts = ["".join(filter(str.isprintable, text)) for text in texts]
        got = client.infer({"text": texts, "pair": texts[::-1]}, "pairs")
        assert_same_tokens(got, path, texts, texts[::-1], 33)
        for text in "a" * 10**6, " " * 10**6, "ab" * 500_000, "word " * 200_000:
            got = client.infer({"text": [text]}, "texts", outputs=ids)
            assert_same_tokens(got, path, [text], None, 1 << 22)


def test_vocab_json_and_merges_give_robertas_tokens(tmp_path: Path) -> None:
    folder = Path(snapshot_download("FacebookAI/roberta-base", allow_patterns=["*.json", "*.txt"]))
    # Only tokenizer.json says that <mask> takes the space before it.
    texts = [text for text in random_texts(500, seed=0) if "<mask>" not in text]
    with Server(pipeline(tmp_path, "t", folder / "vocab.json", 4000)) as server:
        got = server.connect().infer({"text": texts})
    assert_same_tokens(got, folder / "tokenizer.json", texts, None, 4000)
