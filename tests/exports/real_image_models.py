"""Real image classifiers from the hub, against ONNX Runtime, transformers and timm.

Only `tests/run --models` runs this file, since it needs torch and downloads half a gigabyte.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
from harness import Server

CHECKPOINTS = ["microsoft/resnet-50", "google/vit-base-patch16-224"]  # which need no export
EVERY = ["timm/resnet18.a1_in1k", *CHECKPOINTS]
TOLERANCE = 1e-4


def exported(name: str) -> tuple[Path, Any]:
    """The model's folder, and what its own library makes of the pictures there."""
    folder = Path(os.environ["SLUICE_EXPORTS"]) / name.partition("/")[2]
    if not (folder / "expected.npz").exists():
        script = Path(__file__).with_name("real_images.py")
        subprocess.run([os.environ["SLUICE_EXPORT_PYTHON"], script, name, folder], check=True)
    return folder, dict(np.load(folder / "expected.npz"))


@pytest.mark.parametrize("name", EVERY)
def test_pixels_against_onnx_runtime(name: str) -> None:
    folder, expected = exported(name)
    path, inputs = folder / "onnx" / "model.onnx", {"pixel_values": expected["pixel_values"]}
    with Server(path) as server:
        got = server.connect().infer(inputs)["logits"]
    want = plans.onnx_answers(path, inputs)["logits"]
    assert_allclose(got, want, rtol=TOLERANCE, atol=TOLERANCE, strict=True)


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, "export") for name in EVERY] + [(name, "hub") for name in CHECKPOINTS],
)
def test_files_against_the_models_own_library(name: str, form: str) -> None:
    folder, expected = exported(name)
    target: Any = folder if form == "export" else f"hf:{name}"
    assert {stage["batch"]["tied_by"] for stage in plans.explain(target)["stages"]} == {None}
    files = [path.read_bytes() for path in sorted((folder / "pictures").iterdir())]
    with Server(target) as server:
        got = server.connect().infer({"image": files})

    odds = np.exp(expected["logits"])
    odds /= odds.sum(1, keepdims=True)
    best = np.argsort(-odds)[:, :5]
    names = json.loads((folder / "config.json").read_text()).get("id2label", {})
    labels = [[names.get(str(i), f"LABEL_{i}") for i in row] for row in best]
    assert got["labels"].tolist() == labels
    assert_allclose(got["scores"], np.take_along_axis(odds, best, 1), rtol=TOLERANCE, strict=True)
