"""Whole encoders on each device, and a pipeline over several. The texts are model-written."""

import json
import sys

import accelerators
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from checkpoints import checkpoint
from harness import ROOT, Server
from models import tiny_bert

sys.path.append(str(ROOT / "tests" / "exports"))
from test_exports import MASKS, with_weights

TOLERANCE = 1e-3
TEXTS = [
    "How do I pay for a new card?",
    "",
    "hello",
    "My transfer to a friend abroad left the account on Monday and has still not arrived. " * 3,
    "café 水",
    "the quick brown fox is not a dog",
]
ON_TEXTS = [{"text": TEXTS}, {"text": TEXTS[:1]}, {"text": TEXTS[4:], "text_pair": TEXTS[:2]}]
EXPORTS = (
    "bert-hidden-5.27.1-dynamo-sdpa-23",
    "distilbert-classifier-4.36.2-script-eager-17",
    "roberta-classifier-5.27.1-script-sdpa-20",
)


def answers(target, requests, *flags, env=None):
    with Server(target, *flags, env=env) as server:
        client = server.connect()
        sent = [client.send_infer(inputs) for inputs in requests]
        replies = {reply.id: reply.arrays() for reply in [client.receive() for _ in sent]}
    accelerators.assert_no_fault(server)
    return [replies[each] for each in sent]


def assert_agree(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert ours.keys() == theirs.keys()
        for name, x in theirs.items():
            if x.dtype.kind == "f":
                assert np.isfinite(x).all()
                assert_allclose(ours[name], x, rtol=0, atol=TOLERANCE, strict=True, err_msg=name)
            else:
                assert ours[name].tolist() == x.tolist(), name


def check(target, device, requests, *flags, on_host=("tokenize",), env=None):
    """Under --device, only operators in `on_host` stay behind, and the answers are the CPU's."""
    there, changes = (*flags, "--device", device.name), device.env | (env or {})
    plan = accelerators.explain(target, *there, env=changes)
    assert not [node for node in accelerators.left_behind(plan) if node["op"] not in on_host]
    assert "attention" in [node["op"] for node in accelerators.placed(plan, device.name)]
    want = answers(target, requests, *flags, env=env)
    assert_agree(answers(target, requests, *there, env=changes), want)


def on_ids(masks, types=True):
    random = np.random.default_rng(0)
    for rows in masks:
        mask = np.array([list(row) for row in rows], np.int64)
        ids = random.integers(2, 100, mask.shape)
        yield {"input_ids": ids, "attention_mask": mask} | (
            {"token_type_ids": ids % 2} if types else {}
        )


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("encoder"), hidden=64, heads=2, intermediate=128)


@pytest.mark.once
def test_minilm(minilm, device):
    check(minilm, device, ON_TEXTS, "--pooling=mean")


@pytest.mark.once
def test_a_folder_without_an_export(encoder, tmp_path, device):
    check(checkpoint(encoder, tmp_path / "m"), device, ON_TEXTS, "--pooling=cls")


@pytest.mark.once
def test_the_bert_file(encoder, tmp_path, device):
    requests = list(on_ids(MASKS))
    requests.append({name: x[:0] for name, x in requests[0].items()})
    model = checkpoint(encoder, tmp_path / "m")
    check(ROOT / "configs" / "bert.yaml", device, requests, env={"MODEL": model})


@pytest.mark.once
@pytest.mark.parametrize("name", EXPORTS)
def test_exports(tmp_path, device, name):
    model = with_weights(ROOT / "tests" / "exports" / "graphs" / f"{name}.onnx.xz")
    onnx.save(model, tmp_path / "m.onnx")
    types = any(each.name == "token_type_ids" for each in model.graph.input)
    # RoBERTa's positions come from integer work on the ids, which is not part of the encoder.
    positions = ("equal", "not", "cast", "cum_sum", "mul", "add", "expand", "gather_elements")
    requests = list(on_ids(MASKS[:3], types))
    check(tmp_path / "m.onnx", device, requests, on_host=positions * name.startswith("roberta"))


def split_pipeline(path, model, encoding, ranking):
    items = np.random.default_rng(0).normal(size=(64, 50))
    nodes = {
        "asked": {"op": "model", "path": str(model), "input": "text", "group": "encode"},
        "bent": {"op": "tanh", "input": "asked.embedding", "group": "between"},
        "scores": {"op": "matmul", "inputs": ["bent", "items"], "group": "rank"},
        "odds": {"op": "softmax", "input": "scores", "group": "rank"},
        "best": {"op": "top_k", "input": "odds", "k": 3, "group": "rank"},
    }
    devices = {"encode": encoding, "between": "cpu", "rank": ranking}
    sections = {
        "inputs": {"text": {"dtype": "string", "shape": ["rows"]}},
        "constants": {"items": {"value": items.tolist(), "dtype": "float32"}},
        "nodes": nodes,
        "outputs": {"embedding": "asked.embedding", "odds": "best.values", "item": "best.indices"},
        "groups": {group: {"device": name} for group, name in devices.items()},
    }
    path.write_text(json.dumps(sections))
    return path


@pytest.mark.once
@pytest.mark.parametrize("order", [1, -1])
def test_a_pipeline_over_the_cpu_and_both_back_ends(encoder, tmp_path, opencl, openvino, order):
    encoding, ranking = (opencl, openvino)[::order]
    split = split_pipeline(tmp_path / "split.yaml", encoder, encoding, ranking)
    whole = split_pipeline(tmp_path / "whole.yaml", encoder, "cpu", "cpu")
    stages = accelerators.explain(split, "--pooling=mean")["stages"]
    assert [stage["device"] for stage in stages] == ["cpu", encoding, "cpu", ranking]
    requests = [{"text": TEXTS}, *({"text": [text]} for text in TEXTS)]
    assert_agree(*(answers(path, requests, "--pooling=mean") for path in (split, whole)))
