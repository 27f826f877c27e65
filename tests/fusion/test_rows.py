"""Requests share a batch only where that cannot change an answer."""

import numpy as np
import pytest

from harness import Server
from models import node, onnx_model, tiny_bert
from plans import MODES, assert_matches_onnx, explain, onnx_answers

CONSTANTS = {"zero": np.int64(0), "one": np.int64(1), "flat": np.array([-1, 2])}
CONSTANTS |= {"four": np.int64(4), "pair": np.float32([0, 1]), "first": np.array([0])}
BEST = [node("IsNaN", "x", "nan"), node("Where", "nan k x", "w"), node("ArgMax", "w", "i", axis=1)]
ROWS = [node("Shape", "x", "s"), node("Gather", "s zero", "n")]

# name: nodes, and whether rows stay independent
CASES = {
    "softmax of a row": ([node("Softmax", "x", "y", axis=1)], True),
    "softmax across rows": ([node("Softmax", "x", "y", axis=0)], False),
    "rows moved": ([node("Transpose", "x", "t"), node("Relu", "t", "y")], True),
    "rows multiplied": ([node("Reshape", "x flat", "t"), node("Relu", "t", "y")], True),
    "rows by rows": ([node("Transpose", "x", "t"), node("MatMul", "x t", "y")], False),
    "filled like x": ([node("Shape", "x", "s"), node("ConstantOfShape", "s", "y")], True),
    "row count as data": ([*ROWS, node("Cast", "n", "f", to=1), node("Mul", "x f", "y")], False),
    "row numbers": ([*ROWS, node("Range", "zero n one", "y")], False),
    "the shape itself": ([node("Shape", "x", "y")], False),
    "first row": ([node("Gather", "x zero", "y")], False),
    "best of a row": ([*BEST[:2], node("ArgMax", "w", "y", axis=1, keepdims=0)], True),
    "best of the rows": ([*BEST[:2], node("ArgMax", "w", "y", axis=0)], False),
    "one hot before the rows": ([*BEST, node("OneHot", "i four pair", "y", axis=0)], True),
    "scatter in a row": (
        [*BEST, node("Cast", "i", "u", to=1), node("ScatterElements", "x i u", "y", axis=1)],
        True,
    ),
    "scatter across rows": (
        [
            *BEST,
            node("Mul", "i zero", "j"),
            node("Cast", "i", "u", to=1),
            node("ScatterElements", "x j u", "y", reduction="add"),
        ],
        False,
    ),
    "scatter whole columns": (
        [
            node("Transpose", "x", "t"),
            node("Gather", "t one", "u"),
            node("ScatterND", "t first u", "y"),
        ],
        True,
    ),
    "non-zeros": ([node("Relu", "x", "r"), node("NonZero", "r", "y")], False),
    "a row-less input": ([node("Mul", "x k", "y")], True),
}


@pytest.mark.parametrize("name", CASES)
def test_a_batch_answers_as_if_each_were_alone(tmp_path, name):
    made, independent = CASES[name]
    used = {operand for n in made for operand in n.input}
    inputs = {"x": ("float32", ["rows", 4]), "k": ("float32", [1])}
    constants = {k: v for k, v in CONSTANTS.items() if k in used}
    model = onnx_model(tmp_path / "m.onnx", made, inputs, ["y"], constants)
    batch = explain(model)["stages"][0]["batch"]
    assert batch["rows"] == ("independent" if independent else "tied")
    assert (batch["tied_by"] is None) == independent

    rng = np.random.default_rng(1)
    requests = [
        {"x": rng.normal(size=(rows, 4)).astype(np.float32), "k": np.float32([i % 3])}
        for i, rows in enumerate([1, 3, 2, 1, 5, 1, 2, 4, 4500 if independent else 9])
    ]
    requests[3]["x"][0, 0] = np.nan
    for flags in (MODES["fused"], MODES["staged"]):
        assert_matches_onnx(model, requests, *flags)


def test_padding_that_shows_is_each_requests_own(tmp_path):
    folder = tiny_bert(tmp_path / "bert")
    config = tmp_path / "hidden.yaml"
    config.write_text("""
version: 1
inputs: {text: {dtype: string, shape: [rows]}}
nodes:
  t: {op: tokenize, input: text, tokenizer: bert/tokenizer.json}
  bert:
    op: onnx
    path: bert/onnx/model.onnx
    inputs:
      input_ids: t.input_ids
      attention_mask: t.attention_mask
      token_type_ids: t.token_type_ids
outputs:
  last_hidden_state: bert
  input_ids: t.input_ids
  attention_mask: t.attention_mask
  token_type_ids: t.token_type_ids
""")
    assert explain(config)["stages"][1]["batch"]["rows"] == "same_length"
    requests = [["a"], ["a b c", "a"], ["b"], ["a b c d e f"], ["c a b"]] * 3
    with Server(config) as server:
        client = server.connect()
        sent = {client.send_infer({"text": texts}): texts for texts in requests}
        for reply in [client.receive() for _ in sent]:
            got = reply.arrays()
            hidden = got.pop("last_hidden_state")
            assert hidden.shape[1] == 2 + max(len(text.split()) for text in sent[reply.id])
            want = onnx_answers(folder / "onnx" / "model.onnx", got)["last_hidden_state"]
            np.testing.assert_allclose(hidden, want, atol=1e-4)


def test_every_way_of_staging_a_model_gives_the_same_embeddings(tmp_path):
    folder = tiny_bert(tmp_path)
    requests = [["a b"], ["c", "a b c d e f g", ""], [], ["e f g"]] * 4
    answers = []
    for flags in MODES.values():
        with Server(folder, *flags) as server:
            client = server.connect()
            for texts in requests:
                client.send_infer({"text": texts})
            replies = sorted(client.receive() for _ in requests)
            answers.append(np.concatenate([reply.arrays()["embedding"] for reply in replies]))
    assert answers[0].shape == (20, 32)
    for other in answers[1:]:
        np.testing.assert_allclose(other, answers[0], atol=1e-5)
