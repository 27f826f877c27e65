"""Classifiers and rerankers as model folders. The sample texts are model-written."""

import csv
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
import reference
from harness import Server, sluice
from models import tiny_bert

TEXTS = ["Hello world", "", "How do I transfer money?", "the quick brown fox " * 50, "a", "9 + 7"]
PAIRS = TEXTS[2:] + TEXTS[:2]
THREE = ["no", 'peut-être, "maybe"', "yes"]


def classifier(folder: Path, labels: list[str], **config: Any) -> Path:
    path = tiny_bert(folder, labels=labels) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    return folder


def sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(x: Any) -> Any:
    return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("labels", "config", "scoring"),
    [
        (THREE, {}, softmax),
        (["relevant"], {}, sigmoid),
        (THREE, {"problem_type": "multi_label_classification"}, sigmoid),
        (["stars"], {"problem_type": "regression"}, lambda logits: logits),
        (["LABEL_0", "LABEL_1"], {"id2label": None}, softmax),
        (["LABEL_0", "b", "LABEL_2"], {"id2label": {"1": "b"}}, softmax),
    ],
)
def test_scores_and_labels(
    tmp_path: Path, labels: list[str], config: dict[str, Any], scoring: Callable[[Any], Any]
) -> None:
    folder = classifier(tmp_path, labels, **config)
    with Server(folder) as server:
        client = server.connect()
        for pairs in None, PAIRS:
            got = client.infer({"text": TEXTS} | ({"text_pair": pairs} if pairs else {}))
            logits = np.stack(reference.first_outputs(folder, TEXTS, pairs, 64))
            order = np.argsort(-logits)
            scores = np.take_along_axis(scoring(logits), order, axis=1)
            assert list(got) == ["logits", "score", "label", "scores", "labels"]
            assert_allclose(got["logits"], logits, atol=1e-4, strict=True)
            assert_allclose(got["scores"], scores, atol=1e-4, strict=True)
            assert_allclose(got["score"], scores[:, 0], atol=1e-4, strict=True)
            assert got["labels"].tolist() == np.array(labels)[order].tolist()
            assert got["label"].tolist() == got["labels"][:, 0].tolist()
    assert "guess" not in server.log


def test_rows_stay_independent(tmp_path: Path) -> None:
    report = plans.explain(classifier(tmp_path, THREE))
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}


def test_pairs_from_files_to_csv(tmp_path: Path) -> None:
    folder = classifier(tmp_path / "model", THREE)
    flags = []
    for name, texts in ("text", TEXTS[2:]), ("text_pair", PAIRS[::-1][2:]):
        (tmp_path / f"{name}.txt").write_text("\n".join(texts))
        flags += [f"--input={name}={tmp_path / name}.txt"]
    done = sluice("run", folder, *flags, "--output", tmp_path / "out.csv")
    assert done.returncode == 0, done.stderr
    logits = np.stack(reference.first_outputs(folder, TEXTS[2:], PAIRS[::-1][2:], 64))
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == [THREE[best] for best in logits.argmax(1)]
    assert_allclose([float(row["score"]) for row in rows], softmax(logits).max(1), atol=1e-4)


def test_a_model_node_has_the_same_ports(tmp_path: Path) -> None:
    folder = classifier(tmp_path / "model", THREE)
    (tmp_path / "p.yaml").write_text(
        "version: 1\n"
        "inputs: {text: {dtype: string, shape: [rows]}}\n"
        "nodes: {mood: {op: model, input: text, path: model}}\n"
        "outputs: {answer: mood.label}\n"
    )
    with Server(tmp_path / "p.yaml") as server:
        got = server.connect().infer({"text": TEXTS})["answer"]
    logits = reference.first_outputs(folder, TEXTS, None, 64)
    assert got.tolist() == [THREE[row.argmax()] for row in logits]


@pytest.mark.parametrize("id2label", [{"3": "d"}, {"a": "b"}, {"0": 7}, ["a", "b", "c"]])
def test_labels_that_do_not_fit_are_refused(tmp_path: Path, id2label: Any) -> None:
    done = sluice("check", classifier(tmp_path, THREE, id2label=id2label))
    assert done.returncode == 2
    assert "id2label must map numbers from 0 to 2 to text" in done.stderr


def test_the_advised_export_keeps_the_head(tmp_path: Path) -> None:
    folder = classifier(tmp_path, THREE)
    (folder / "onnx" / "model.onnx").rename(folder / "pytorch_model.bin")
    assert "--task text-classification" in sluice("check", folder).stderr
