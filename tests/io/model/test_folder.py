"""Model folders against ONNX Runtime. The sample texts are model-written."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import reference
from harness import Server, sluice
from models import VOCABULARY, node, onnx_model, tiny_bert

TEXTS = [
    "Hello world",
    "",
    "How do I transfer money to my new account?",
    "Où est passée ma carte ? 你好 😀",
    "the quick brown fox " * 150,
    "a",
]
TOLERANCE = 1e-4
TOKENS = ["rows", "tokens"]


@pytest.fixture(scope="module")
def original(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tiny_bert(tmp_path_factory.mktemp("original"))


@pytest.fixture
def folder(original: Path, tmp_path: Path) -> Path:
    return Path(shutil.copytree(original, tmp_path / "my model"))


def change(folder: Path, files: dict[str, Any]) -> None:
    """None removes a file, text replaces it, and a dict adds to what it holds."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        if content is None:
            path.unlink()
            continue
        if isinstance(content, dict) and path.exists():
            content = json.loads(path.read_text()) | content
        path.write_text(content if isinstance(content, str) else json.dumps(content))


def modules(*names: str, pooling: str = "1_Pooling") -> list[dict[str, str]]:
    return [
        {
            "path": pooling if name == "Pooling" else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for name in names
    ]


def served(target: Path, *flags: str, texts: list[str] = TEXTS) -> tuple[Any, str]:
    """The embeddings and the log."""
    with Server(target, *flags) as server:
        got = server.connect().infer({"text": texts})
    assert list(got) == ["embedding"]
    return got["embedding"], server.log


def check_alone_and_together(folder: Path, max_tokens: int) -> None:
    want = reference.embed(folder, TEXTS, max_tokens=max_tokens)
    want_pairs = reference.embed(folder, TEXTS[:3], TEXTS[1:4], max_tokens=max_tokens)
    with Server(folder) as server:
        client = server.connect()
        together = client.infer({"text": TEXTS})["embedding"]
        alone = np.concatenate([client.infer({"text": [text]})["embedding"] for text in TEXTS])
        pairs = client.infer({"text": TEXTS[:3], "text_pair": TEXTS[1:4]})["embedding"]
    assert_allclose(together, want, atol=TOLERANCE)
    assert_allclose(alone, want, atol=TOLERANCE)
    assert_allclose(pairs, want_pairs, atol=TOLERANCE)


@pytest.mark.parametrize("options", [{}, {"opset": 20, "token_types": False}])
def test_tiny_bert(tmp_path: Path, options: dict[str, Any]) -> None:
    check_alone_and_together(tiny_bert(tmp_path, **options), 64)


def test_minilm(minilm: Path) -> None:
    check_alone_and_together(minilm, 512)


CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ({}, ["--pooling", "cls"], {"pooling": "cls"}),
        ({"1_Pooling/config.json": CLS}, [], {"pooling": "cls"}),
        ({"1_Pooling/config.json": {"pooling_mode": "cls"}}, [], {"pooling": "cls"}),
        ({"1_Pooling/config.json": {"pooling_mode": ["mean"]}}, [], {}),
        ({"1_Pooling/config.json": CLS}, ["--pooling", "mean"], {}),
        (
            {"modules.json": modules("Transformer", "Pooling", pooling="p"), "p/config.json": CLS},
            [],
            {"pooling": "cls", "normalize": False},
        ),
        (
            {
                "modules.json": modules("Transformer", "Pooling", "Normalize"),
                "1_Pooling/config.json": CLS,
            },
            [],
            {"pooling": "cls"},
        ),
    ],
)
def test_pooling(
    folder: Path, files: dict[str, Any], flags: list[str], expected: dict[str, Any]
) -> None:
    change(folder, files)
    got, log = served(folder, *flags)
    assert_allclose(got, reference.embed(folder, TEXTS, max_tokens=64, **expected), atol=TOLERANCE)
    assert "guess" not in log


def test_a_guessed_pooling_is_announced(folder: Path) -> None:
    done = sluice("check", folder)
    assert done.returncode == 0
    assert "pooling by the mean is a guess" in done.stderr


@pytest.mark.parametrize(
    ("files", "length"),
    [
        ({"sentence_bert_config.json": {"max_seq_length": 9}}, 9),
        ({"sentence_bert_config.json": {"max_seq_length": 999}}, 64),
        ({"tokenizer_config.json": {"model_max_length": 20}}, 20),
        ({"tokenizer_config.json": {"model_max_length": 10**30}}, 64),
        (
            {
                "tokenizer_config.json": None,
                "config.json": {"model_type": "mpnet", "pad_token_id": 1},
            },
            62,
        ),
    ],
)
def test_length(folder: Path, files: dict[str, Any], length: int) -> None:
    change(folder, files)
    assert_allclose(
        served(folder)[0], reference.embed(folder, TEXTS, max_tokens=length), atol=TOLERANCE
    )


@pytest.mark.parametrize("lower", [False, True])
def test_do_lower_case(folder: Path, lower: bool) -> None:
    settings = {"do_lower_case": lower}
    change(folder, {"tokenizer.json": {"normalizer": None}, "sentence_bert_config.json": settings})
    got, _ = served(folder, texts=["Hello CAT", "hello cat"])
    assert np.allclose(got[0], got[1], atol=TOLERANCE) == lower


def test_files_as_people_save_them(folder: Path) -> None:
    change(folder, {"1_Pooling/config.json": CLS})
    want = reference.embed(folder, TEXTS, max_tokens=64, pooling="cls")
    for path in folder.rglob("*.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    (folder / "onnx" / "model.onnx").rename(folder / "model.onnx")
    assert_allclose(served(folder)[0], want, atol=TOLERANCE)


@pytest.mark.parametrize(("model_type", "first"), [("bert", 0), ("roberta", 1)])
def test_other_inputs_and_outputs(folder: Path, model_type: str, first: int) -> None:
    """Takes int32 ids, positions and a float mask; its hidden states have an unusual name."""
    table = np.random.default_rng(0).normal(size=(len(VOCABULARY), 8)).astype(np.float32)
    nodes = [
        node("Gather", "table input_ids", "words"),
        node("Gather", "table position_ids", "places"),
        node("Add", "words places", "states"),
        node("Neg", "attention_mask", "other"),
    ]
    types = {"input_ids": "int32", "position_ids": "int32", "attention_mask": "float32"}
    inputs = {name: (dtype, TOKENS) for name, dtype in types.items()}
    onnx_model(folder / "onnx" / "model.onnx", nodes, inputs, ["other", "states"], {"table": table})
    change(folder, {"config.json": {"model_type": model_type}})
    encodings = reference.encode(folder / "tokenizer.json", TEXTS, None, 64 - first)
    want = np.stack([(table[e.ids] + table[first:][: len(e.ids)]).mean(0) for e in encodings])
    want /= np.linalg.norm(want, axis=1, keepdims=True)
    assert_allclose(served(folder)[0], want, atol=TOLERANCE)


def refusal(target: Path, *flags: str) -> str:
    done = sluice("check", target, *flags)
    assert done.returncode == 2
    return done.stderr


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"tokenizer.json": '{"model": '}, "tokenizer.json is not valid JSON: line 1"),
        ({"config.json": ""}, "config.json is not valid JSON"),
        ({"onnx/model.onnx": None, "pytorch_model.bin": ""}, "optimum-cli export onnx"),
        ({"modules.json": {}}, "modules.json must hold a list"),
        ({"modules.json": modules("Transformer", "Dense")}, "models.Dense' is not supported"),
        ({"modules.json": modules("Normalize", "Pooling")}, "not supported in that place"),
        ({"modules.json": modules("Pooling")}, "1_Pooling/config.json is missing"),
        ({"modules.json": modules("Pooling", pooling="../p")}, "must stay inside the folder"),
        (
            {"1_Pooling/config.json": {"pooling_mode_lasttoken": True}},
            "'pooling_mode_lasttoken' is not",
        ),
        ({"1_Pooling/config.json": {"pooling_mode": "max"}}, "the pooling mode 'max' is not"),
        ({"1_Pooling/config.json": {"pooling_mode": ["cls", "mean"]}}, "joining 'mean'"),
        ({"1_Pooling/config.json": {}}, "turns no pooling mode on"),
    ],
)
def test_refusals_name_the_cause(folder: Path, files: dict[str, Any], message: str) -> None:
    change(folder, files)
    assert message in refusal(folder)


def test_every_missing_file_is_named(tmp_path: Path) -> None:
    log = refusal(tmp_path)
    for name in ("tokenizer.json", "config.json", "onnx/model.onnx"):
        assert f"{name} is missing" in log


def test_an_unknown_pooling_flag_is_refused(folder: Path) -> None:
    assert "max" in refusal(folder, "--pooling", "max")


def plain_model(folder: Path, architecture: str, outputs: dict[str, list[int]]) -> Any:
    """Each output has the given axes after the rows, 0 standing for the tokens. Returns the table
    that the last is looked up in."""
    nodes = [node("Gather", "input_ids first", "first_ids", axis=1)]
    tables = {"first": np.array(0)}
    for name, shape in outputs.items():
        table = np.random.default_rng(len(tables)).normal(size=(len(VOCABULARY), shape[-1]))
        tables[f"{name}_table"] = table.astype(np.float32)
        nodes += [node("Gather", [f"{name}_table", "first_ids" if shape[0] else "input_ids"], name)]
    inputs = dict.fromkeys(["input_ids", "attention_mask"], ("int64", TOKENS))
    onnx_model(folder / "onnx" / "model.onnx", nodes, inputs, list(outputs), tables)
    change(folder, {"config.json": {"architectures": [architecture]}})
    return table


@pytest.mark.parametrize(
    ("architecture", "outputs"),
    [
        ("BertModel", {"sentence_embedding": [32], "token_embeddings": [0, 32]}),
        ("BertModel", {"pooled": [32], "states": [0, 32]}),
        ("BertForMaskedLM", {"states": [0, 32]}),
        ("BertForSequenceClassification", {"pooler_output": [32], "last_hidden_state": [0, 32]}),
    ],
)
def test_hidden_states_win_over_pooled_outputs_and_absent_heads(
    folder: Path, architecture: str, outputs: dict[str, list[int]]
) -> None:
    table = plain_model(folder, architecture, outputs)
    encodings = reference.encode(folder / "tokenizer.json", TEXTS, None, 64)
    want = np.stack([table[each.ids].mean(0) for each in encodings])
    want /= np.linalg.norm(want, axis=1, keepdims=True)
    assert_allclose(served(folder)[0], want, atol=TOLERANCE)


@pytest.mark.parametrize("outputs", [{"output_0": [3]}, {"states": [0, 32], "logits": [3]}])
def test_logits_are_found(folder: Path, outputs: dict[str, list[int]]) -> None:
    table = plain_model(folder, "BertForSequenceClassification", outputs)
    with Server(folder) as server:
        got = server.connect().infer({"text": ["a"]})
    assert_allclose(got["logits"], table[[VOCABULARY.index("[CLS]")]], atol=TOLERANCE)


@pytest.mark.parametrize(
    ("architecture", "outputs", "message"),
    [
        ("BertForTokenClassification", {"logits": [0, 9]}, "a token classifier cannot"),
        ("BertForTokenClassification", {"output_0": [0, 9]}, "a token classifier cannot"),
        ("BertForMaskedLM", {"logits": [0, 99], "layer_0": [0, 32]}, "a masked language model"),
        (
            "BertForQuestionAnswering",
            {"start_logits": [7], "end_logits": [7]},
            "question-answering",
        ),
    ],
)
def test_other_heads_are_refused_by_name(
    folder: Path, architecture: str, outputs: dict[str, list[int]], message: str
) -> None:
    plain_model(folder, architecture, outputs)
    assert message in refusal(folder)


def rename_output(graph: onnx.GraphProto) -> None:
    graph.output[0].name = graph.node[-1].output[0] = "logits"


def add_input(graph: onnx.GraphProto) -> None:
    graph.input.append(onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, [1]))


def fix_length(graph: onnx.GraphProto) -> None:
    graph.input[0].type.tensor_type.shape.dim[1].dim_value = 64


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (rename_output, "no hidden states"),
        (add_input, "has the input 'pixels'"),
        (fix_length, "export it with dynamic axes"),
    ],
)
def test_unfit_models_are_refused(
    folder: Path, edit: Callable[[onnx.GraphProto], None], message: str
) -> None:
    path = str(folder / "onnx" / "model.onnx")
    model = onnx.load(path)
    edit(model.graph)
    onnx.save(model, path)
    assert message in refusal(folder)
