"""Models that are stored in float16."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnxruntime.transformers.float16 import convert_float_to_float16

from harness import Server
from models import node, onnx_model, tiny_bert
from plans import explain, onnx_answers, ops


@pytest.mark.parametrize("keep_io_types", [False, True])
def test_an_encoder_is_planned_like_its_original(tmp_path, keep_io_types):
    original, halved = (tiny_bert(tmp_path / name) for name in ("original", "halved"))
    path = halved / "onnx" / "model.onnx"
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=keep_io_types), path)
    report = explain(halved)
    assert ops(report) == ops(explain(original))
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}

    ids = np.arange(10, 28).reshape(2, 9)
    tokens = {"input_ids": ids, "attention_mask": (ids < 25) * 1, "token_type_ids": 0 * ids}
    texts = {"text": ["Where is my card?", "Hello"]}
    with Server(original, halved, f"raw={path}") as server:
        client = server.connect()
        got, want = (client.infer(texts, name)["embedding"] for name in ("halved", "original"))
        assert_allclose(got, want, atol=2e-3, strict=True)
        got = client.infer(tokens, "raw")["last_hidden_state"]
        assert_allclose(
            got, onnx_answers(path, tokens)["last_hidden_state"], atol=0.01, strict=True
        )


def test_a_cast_of_the_models_own_rounds(tmp_path):
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Mul", "half half", "square"),
        node("CastLike", "half x", "y"),
        node("CastLike", "x square", "like"),
    ]
    path = onnx_model(tmp_path / "m.onnx", nodes, {"x": ("float32", ["n"])}, ["y", "like"])
    x = np.float32([0.1, 1.2345, 3000.7])
    with Server(path) as server:
        got = server.connect().infer({"x": x})
        assert_array_equal(got["y"], np.float32(np.float16(x)), strict=True)
        assert_array_equal(got["like"], np.float16(x), strict=True)
