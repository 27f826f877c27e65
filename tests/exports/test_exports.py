"""Every spelling of an encoder that make.py exported, with seeded random weights.

The sample texts are model-written.
"""

import lzma
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator

import plans
import reference
from harness import Server
from models import tiny_bert

GRAPHS = sorted((Path(__file__).parent / "graphs").glob("*.onnx.xz"))
LAYERS, WIDTH, MAX_TOKENS, WORDS = 2, 32, 64, 200  # as make.py has them
TOLERANCE = 1e-4
TEXTS = ["Hello world", "", "How do I transfer money?", "the quick brown fox " * 30, "你 a 好"]
PAIRS = TEXTS[2:] + TEXTS[:2]
MASKS = [
    ["1111111", "1111000", "1000000"],
    ["00111", "00001"],  # padded on the left
    ["1011001101", "0101010100", "0000000000", "1111111111"],
    ["1"],
    ["1" * 64, "1" * 17 + "0" * 47],
]
UNFUSED = {"softmax", "matmul", "erf", "gelu", "reduce_mean", "sqrt", "pow", "transpose"}


def with_weights(path: Path) -> onnx.ModelProto:
    model = onnx.load_from_string(lzma.decompress(path.read_bytes()))
    random = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            values = random.normal(float(tensor.doc_string), 0.2, tensor.dims)
            tensor.raw_data = values.astype(np.float32).tobytes()
    return model


class Export:
    """One graph, served alone as `ids` and in its folder as `texts`."""

    def __init__(self, graph: Path, folder: Path, server: Server) -> None:
        _, head, self.transformers, *_, opset = graph.name.removesuffix(".onnx.xz").split("-")
        self.classifies, self.opset = head == "classifier", int(opset)
        self.folder, self.client = folder, server.connect()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(folder / "onnx" / "model.onnx", options)

    def inputs(self, ids: Any, mask: Any, types: Any) -> dict[str, Any]:
        given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        return {i.name: np.array(given[i.name], np.int64) for i in self.session.get_inputs()}

    def onnx_answers(self, inputs: dict[str, Any]) -> dict[str, Any]:
        names = [output.name for output in self.session.get_outputs()]
        runner: Any = self.session
        # ONNX Runtime's Attention takes the lowest float for minus infinity, which the standard
        # does not. That shows only in a row that is masked throughout.
        if self.opset >= 23 and not inputs["attention_mask"].any(axis=1).all():
            runner = ReferenceEvaluator(str(self.folder / "onnx" / "model.onnx"))
        return dict(zip(names, runner.run(names, inputs), strict=True))


@pytest.fixture(scope="module", params=GRAPHS, ids=lambda path: path.name.removesuffix(".onnx.xz"))
def export(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Export]:
    folder = tiny_bert(tmp_path_factory.mktemp("export"), layers=0, positions=MAX_TOKENS)
    path = folder / "onnx" / "model.onnx"
    onnx.save(with_weights(request.param), path)
    with Server(f"ids={path}", f"texts={folder}", "--pooling=mean") as server:
        yield Export(request.param, folder, server)
    assert "warning" not in server.log  # such as that the self-check dropped a rule


def check_plan(target: Path, packed: bool, first_only: bool) -> None:
    report = plans.explain(target)
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}
    assert report["self_check"] == {"ran": True, "left_out": None}
    nodes = [node for node in plans.nodes(report) if node["name"] != "scores"]
    counts = Counter(node["op"] for node in nodes)
    assert not UNFUSED & set(counts)
    # The embeddings' sum takes in its norm, and each later residual goes into a product.
    assert [node["rule"] for node in nodes].count("lookup_table+layer_norm") == 1
    assert counts["layer_norm"] == 2 * LAYERS
    assert counts["kept_tokens"] == packed

    def shapes(op: str) -> list[str]:
        return [node["outputs"][0]["shape"] for node in nodes if node["op"] == op]

    layers = shapes("attention")
    assert len(layers) == LAYERS
    assert all(shape.startswith("[1, ") == packed for shape in layers[:-1])
    assert (layers[-1] == f"[rows, 1, {WIDTH}]") == first_only
    # Where only the first token asks, Q is made apart from K and V.
    joint = [shape for shape in shapes("linear") if shape.endswith(f" {3 * WIDTH}]")]
    assert len(joint) == LAYERS - first_only


def test_the_graph_on_ids(export: Export) -> None:
    # Hidden states show the padded positions, so only a classifier can do without them.
    check_plan(export.folder / "onnx" / "model.onnx", export.classifies, export.classifies)

    random = np.random.default_rng(1)
    sent = {}
    for rows in MASKS:
        mask = np.array([list(row) for row in rows], np.int64)
        ids = random.integers(WORDS, size=mask.shape)
        ids[random.random(mask.shape) < 0.15] = 1  # RoBERTa gives this id no position
        inputs = export.inputs(ids, mask, ids % 2)
        sent[export.client.send_infer(inputs, "ids")] = inputs
    for reply in [export.client.receive() for _ in sent]:
        inputs, got = sent[reply.id], reply.arrays()
        mask = inputs["attention_mask"]
        for name, want in export.onnx_answers(inputs).items():
            for row in range(len(mask)):
                # Where -10000 is added to every score, float32 keeps only three decimals of each.
                coarse = export.transformers.startswith("4.20.") and not mask[row].any()
                tolerance = 2e-3 if coarse else TOLERANCE
                assert_allclose(got[name][row], want[row], rtol=0, atol=tolerance, strict=True)
        if not mask[-1].all():
            # Weights so small that a wrong mask went unseen would prove nothing.
            unmasked = export.onnx_answers(inputs | {"attention_mask": np.ones_like(mask)})
            assert all(np.abs(unmasked[name] - got[name]).max() > 0.01 for name in got)


def test_the_folder_on_texts(export: Export) -> None:
    check_plan(export.folder, True, export.classifies)
    for pairs in None, PAIRS:
        texts = {"text": TEXTS} | ({"text_pair": pairs} if pairs else {})
        got = export.client.infer(texts, "texts")["logits" if export.classifies else "embedding"]
        encodings = reference.encode(export.folder / "tokenizer.json", TEXTS, pairs, MAX_TOKENS)
        for row, each in zip(got, encodings, strict=True):
            inputs = export.inputs([each.ids], [each.attention_mask], [each.type_ids])
            want = export.session.run(None, inputs)[0][0]
            if not export.classifies:
                want = want.sum(axis=0) / np.linalg.norm(want.sum(axis=0))
            assert_allclose(row, want, rtol=0, atol=TOLERANCE, strict=True)
