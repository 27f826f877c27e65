"""Image classifiers as folders, and through the configs: from a file's bytes to five labels."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
from harness import ROOT, Server, sluice
from models import node, onnx_model, tiny_bert
from pictures import LABELS, STEPS, framed, normalized, picture, saved, tiny_classifier, upright

FILES = [saved(picture(40, 30)), saved(picture(21, 50), "PNG"), saved(picture(9, 9), "JPEG", 6)]
MEAN, STD = STEPS["image_mean"], STEPS["image_std"]


def logits_of(folder, pixels):
    """With a softmax's logarithm, which has the same softmax."""
    rows = [plans.onnx_answers(folder / "model.onnx", {"pixels": row[None]}) for row in pixels]
    return np.concatenate([row["out"] if "out" in row else np.log(row["odds"]) for row in rows])


def assert_best(got, logits, labels=LABELS, tolerance=1e-5):
    odds = np.exp(logits.astype(np.float32))
    odds /= odds.sum(1, keepdims=True)
    best = np.argsort(-odds)[:, :5]
    assert got.keys() == {"labels", "scores"}
    assert got["labels"].tolist() == np.array(labels)[best].tolist()
    assert_allclose(got["scores"], np.take_along_axis(odds, best, 1), atol=tolerance, strict=True)


@pytest.fixture(scope="module")
def pixels():
    return np.stack([normalized(framed(upright(file), [6, 5]), MEAN, STD) for file in FILES])


def test_folders_of_every_form(tmp_path, pixels):
    timm = {"input_size": [3, 6, 5], "crop_pct": 1, "crop_mode": "squash", "mean": MEAN, "std": STD}
    timm = {"pretrained_cfg": {**timm, "interpolation": "bilinear"}, "label_names": LABELS}
    grey = [upright(file).resize((5, 6), 2).convert("L") for file in FILES]
    grey = ((np.stack(grey)[:, None] / 255 - MEAN[0]) / STD[0]).astype(np.float32)
    cases = {
        "plain": ({}, pixels),
        "keras": ({"shape": ("n", 6, 5, 3), "softmax": True}, pixels.transpose(0, 2, 3, 1)),
        "single": ({"shape": (1, 3, 6, 5)}, pixels),
        "grey": ({"shape": ("n", 1, 6, 5)}, grey),
        "half": ({"dtype": "float16"}, pixels.astype(np.float16)),
        "timm": ({"config": timm, "preprocessor_config": None}, pixels),
        "bare": ({"config": None}, pixels),
        "listed": ({"config": None}, pixels),
    }
    folders = [tiny_classifier(tmp_path / name, **options) for name, (options, _) in cases.items()]
    (tmp_path / "listed" / "labels.txt").write_text("\n".join(LABELS))
    (tmp_path / "copy.yaml").write_text(sluice("explain", f"copy={folders[0]}", "--yaml").stdout)
    config = ROOT / "configs" / "images.yaml"
    with Server(*folders, tmp_path / "copy.yaml", config, env={"MODEL": folders[0]}) as server:
        client = server.connect()
        for name, (_, inputs) in cases.items():
            labels = [f"LABEL_{i}" for i in range(7)] if name == "bare" else LABELS
            got = client.infer({"image": FILES}, name)
            assert_best(got, logits_of(tmp_path / name, inputs), labels, 2e-3)
        for name in "copy", "images":
            assert_best(client.infer({"image": FILES}, name), logits_of(folders[0], pixels))


def test_a_node_also_gives_the_logits_and_requests_share_batches(tmp_path, pixels):
    folder = tiny_classifier(tmp_path / "tiny")
    assert [stage["batch"]["tied_by"] for stage in plans.explain(folder)["stages"]] == [None]
    (tmp_path / "a.yaml").write_text("""
inputs: {photo: {dtype: bytes, shape: [rows]}}
nodes: {net: {op: model, path: tiny, input: photo}}
outputs: {logits: net.logits}
""")
    with Server(tmp_path / "a.yaml") as server:
        got = server.connect().infer({"photo": FILES})
    assert_allclose(got["logits"], logits_of(folder, pixels), atol=1e-5)


def test_the_written_out_config_takes_a_bare_onnx_file(tmp_path):
    folder = tiny_classifier(tmp_path / "tiny", ("n", 3, 224, 224))
    steps = {"resize": 256, "crop": 224, "crop_rounding": "even"}
    imagenet = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    inputs = [normalized(framed(upright(file), **steps), *imagenet) for file in FILES]
    logits = logits_of(folder, inputs)
    env = {"MODEL": folder / "model.onnx", "LABELS": folder / "config.json"}
    with Server(ROOT / "configs" / "images-stages.yaml", env=env) as server:
        got = server.connect().infer({"image": FILES})
    assert got["labels"][:, 0].tolist() == [LABELS[i] for i in logits.argmax(1)]


def test_what_cannot_run_is_named(tmp_path):
    tiny_classifier(tmp_path / "unprepared", preprocessor_config=None)
    tiny_classifier(tmp_path / "resized", preprocessor_config={**STEPS, "size": 8})
    (tiny_classifier(tmp_path / "mislabelled") / "labels.txt").write_text("one\ntwo\n")
    weights = tiny_classifier(tmp_path / "weights", config={"model_type": "swin"})
    (weights / "model.onnx").rename(weights / "model.safetensors")
    image = "float32", ["n", 3, 6, 5]
    for name, inputs in ("features", {"x": image}), ("masked", {"x": image, "mask": image}):
        path = tiny_classifier(tmp_path / name) / "model.onnx"
        onnx_model(path, [node("Relu", "x", "y")], inputs, ["y"])
    tiny_bert(tmp_path / "bert", layers=1)
    messages = {
        "unprepared": "preprocessor_config.json is missing",
        "resized": "[rows, 3, 8, 8]",
        "mislabelled": "labels.txt has 2 labels, but there are 7",
        "weights": "the model type 'swin' is not built in",
        "features": "it gives no logits of the shape [rows, labels]",
        "masked": "the model has 2 inputs; expected one",
        "bert": "is bytes, but tokenize takes string",
    }
    nodes = {name: {"op": "model", "path": name, "input": "x"} for name in messages}
    inputs = {"x": {"dtype": "bytes", "shape": ["rows"]}}
    config = {"inputs": inputs, "nodes": nodes, "outputs": {name: name for name in nodes}}
    (tmp_path / "a.yaml").write_text(json.dumps(config))
    done = sluice("check", tmp_path / "a.yaml")
    assert done.returncode == 2
    for message in messages.values():
        assert message in done.stderr
