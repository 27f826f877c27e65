"""configs/bert.yaml, as a file and built in, on tiny checkpoints. The texts are model-written."""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
import reference
from checkpoints import Tensors, checkpoint, weights_of
from harness import ROOT, Server, sluice
from models import tiny_bert

TEXTS = ["hello world", "", "How do I pay for a new card?", "the quick brown fox " * 30]
LABELS = ["low", "middle", "high"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tiny_bert(tmp_path_factory.mktemp("encoder"), hidden=24, heads=3, layers=3)


@pytest.fixture(scope="module")
def classifier(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tiny_bert(tmp_path_factory.mktemp("classifier"), labels=LABELS)


def prefixed(weights: Tensors) -> Tensors:
    return {k if k.startswith("classifier") else f"bert.{k}": v for k, v in weights.items()}


def old_names(weights: Tensors) -> Tensors:
    return {
        k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
        for k, v in weights.items()
    }


def answers(target: Path, *flags: str, **inputs: Any) -> dict[str, Any]:
    with Server(target, *flags) as server:
        return server.connect().infer({"text": TEXTS, **inputs})


def refusal(target: object, **env: object) -> str:
    done = sluice("check", target, env=env)
    assert done.returncode == 2, done.stderr
    return done.stderr


def numpy_embeddings(folder: Path, w: Tensors, activate: Callable[..., Any], epsilon: float) -> Any:
    config = json.loads((folder / "config.json").read_text())

    def dense(x: Any, name: str) -> Any:
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x: Any, name: str) -> Any:
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    def attend(x: Any, name: str) -> Any:
        parts = [dense(x, f"{name}.{part}") for part in ("query", "key", "value")]
        heads = []
        for q, k, v in np.split(np.stack(parts), config["num_attention_heads"], axis=2):
            odds = np.exp(q @ k.T / math.sqrt(q.shape[1]))
            heads.append(odds / odds.sum(1, keepdims=True) @ v)
        return np.hstack(heads)

    rows = []
    for text in reference.encode(folder / "tokenizer.json", TEXTS, None, 64):
        ids = {"word": text.ids, "token_type": text.type_ids, "position": range(len(text.ids))}
        terms = [w[f"embeddings.{kind}_embeddings.weight"][list(at)] for kind, at in ids.items()]
        x = norm(np.sum(terms, axis=0, dtype=np.float64), "embeddings")
        for layer in (f"encoder.layer.{i}" for i in range(config["num_hidden_layers"])):
            mixed = dense(attend(x, f"{layer}.attention.self"), f"{layer}.attention.output.dense")
            x = norm(x + mixed, f"{layer}.attention.output")
            wide = activate(dense(x, f"{layer}.intermediate.dense"))
            x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        rows.append(x.mean(0) / np.linalg.norm(x.mean(0)))
    return np.stack(rows)


def gelu(x: Any) -> Any:
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


@pytest.mark.parametrize(
    ("edit", "config", "flags"),
    [
        (dict, {}, ()),
        (dict, {}, ("--no-fuse",)),
        (prefixed, {"architectures": ["BertForMaskedLM"]}, ()),
        (old_names, {"architectures": None, "layer_norm_eps": None, "hidden_act": None}, ()),
        (lambda w: old_names(prefixed(w)), {"architectures": ["BertForPreTraining"]}, ()),
    ],
)
def test_embeddings_equal_the_exports(
    encoder: Path, tmp_path: Path, edit: Any, config: dict[str, Any], flags: tuple[str, ...]
) -> None:
    got = answers(checkpoint(encoder, tmp_path / "m", edit, **config), *flags)
    assert_allclose(got["embedding"], reference.embed(encoder, TEXTS, max_tokens=64), atol=2e-6)


def test_a_classifier_on_pairs_equals_its_export(classifier: Path, tmp_path: Path) -> None:
    pairs = TEXTS[::-1]
    got = answers(checkpoint(classifier, tmp_path / "m", prefixed), text_pair=pairs)
    want = np.stack(reference.first_outputs(classifier, TEXTS, pairs, 64))
    assert_allclose(got["logits"], want, atol=1e-5)
    assert got["label"].tolist() == [LABELS[i] for i in want.argmax(1)]


@pytest.mark.parametrize(
    ("name", "activate"),
    [
        ("gelu", gelu),
        ("gelu_new", lambda x: x / 2 * (1 + np.tanh((x + 0.044715 * x**3) * (2 / np.pi) ** 0.5))),
        ("relu", lambda x: np.maximum(x, 0)),
        ("silu", lambda x: x / (1 + np.exp(-x))),
    ],
)
def test_config_json_decides(encoder: Path, tmp_path: Path, name: str, activate: Any) -> None:
    sizes = {"num_attention_heads": 2, "num_hidden_layers": 2}
    folder = checkpoint(encoder, tmp_path / "m", hidden_act=name, layer_norm_eps=0.25, **sizes)
    want = numpy_embeddings(folder, weights_of(encoder), activate, 0.25)
    assert_allclose(answers(folder)["embedding"], want, atol=2e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_checkpoints_compute_in_float32(encoder: Path, tmp_path: Path, dtype: Any) -> None:
    narrow = {name: array.astype(dtype) for name, array in weights_of(encoder).items()}
    folder = checkpoint(encoder, tmp_path / "m", lambda _: narrow)
    widened = {name: array.astype(np.float32) for name, array in narrow.items()}
    want = numpy_embeddings(folder, widened, gelu, 1e-12)
    assert_allclose(answers(folder)["embedding"], want, atol=2e-6)
    assert plans.ops(plans.explain(folder)).count("attention") == 3


@pytest.mark.parametrize(
    ("kind", "pooling"), [("encoder", "mean"), ("encoder", "cls"), ("classifier", "mean")]
)
def test_it_reaches_the_exports_fusions(
    request: pytest.FixtureRequest, tmp_path: Path, kind: str, pooling: str
) -> None:
    export = request.getfixturevalue(kind)
    folders = checkpoint(export, tmp_path / "m"), export
    ours, theirs = (plans.explain(folder, "--pooling", pooling) for folder in folders)

    def work(report: dict[str, Any]) -> list[str]:
        """One takes the first token with a slice, and the other with a gather."""
        return [op for op in plans.ops(report) if op not in ("slice", "gather")]

    assert work(ours) == work(theirs)
    rules = {fusion["rule"] for fusion in ours["fusions"]}
    assert {"attention", "qkv", "unpad", "lookup_table+layer_norm"} <= rules
    assert ("first_token" in rules) == (kind == "classifier" or pooling == "cls")
    assert {stage["batch"]["tied_by"] for stage in ours["stages"]} == {None}


@pytest.mark.parametrize(("kind", "file"), [("encoder", "bert"), ("classifier", "bert-classifier")])
def test_the_file_stands_in_for_the_onnx_model(
    request: pytest.FixtureRequest,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    kind: str,
    file: str,
) -> None:
    export, config = request.getfixturevalue(kind), ROOT / "configs" / f"{file}.yaml"
    checkpoint(export, tmp_path / "my model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL", "my model")
    ids = np.random.default_rng(0).integers(0, 100, (3, 9))
    mask = np.array([[1] * 9, [1] * 4 + [0] * 5, [0, 0, 1] * 3])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    ((name, want),) = plans.onnx_answers(export / "onnx" / "model.onnx", inputs).items()
    with Server(config) as server:
        client = server.connect()
        assert_allclose(client.infer(inputs)[name], want, atol=1e-5, strict=True)
        none = client.infer({key: array[:0] for key, array in inputs.items()})
        assert none[name].shape == want[:0].shape
    report = plans.explain(config)
    assert "attention" in plans.ops(report) and report["stages"][0]["batch"]["tied_by"] is None


def test_a_head_of_ones_own_on_the_built_in_file(encoder: Path, tmp_path: Path) -> None:
    checkpoint(encoder, tmp_path / "my-bert")
    section = (ROOT / "docs/models.md").read_text().split("## Checkpoints")[1]
    (tmp_path / "p.yaml").write_text(section.split("```yaml\n")[1].split("```")[0])
    got = answers(tmp_path / "p.yaml", text=TEXTS[:1])["states"]
    assert_allclose(got, reference.first_outputs(encoder, TEXTS[:1], None, 64), atol=1e-5)


def test_a_model_node_keeps_its_group(encoder: Path, tmp_path: Path) -> None:
    checkpoint(encoder, tmp_path / "m")
    (tmp_path / "p.yaml").write_text(
        "inputs: {text: {dtype: string, shape: [rows]}}\n"
        "nodes: {e: {op: model, path: m, input: text, group: g}}\noutputs: {e: e}"
    )
    report = plans.explain(tmp_path / "p.yaml")
    assert [stage["name"] for stage in report["stages"]] == ["tokenize", "g"]
    assert all(node["name"].startswith("e/") for node in plans.nodes(report))


def test_a_classifier_without_its_head_warns(encoder: Path, tmp_path: Path) -> None:
    folder = checkpoint(encoder, tmp_path / "m", architectures=["BertForSequenceClassification"])
    done = sluice("run", folder, "--input", "-", stdin=b"hello\n")
    assert "embedding" in json.loads(done.stdout) and "has no classifier.weight" in done.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "mpnet"}, "the model type 'mpnet' is not built in"),
        ({"position_embedding_type": "relative_key"}, "position_embedding_type 'relative_key'"),
        ({"is_decoder": True}, "is_decoder 'true'"),
        ({"hidden_act": "mish"}, "hidden_act 'mish'"),
        ({"num_hidden_layers": 4}, "no tensor 'encoder.layer.3.attention.self.query.weight'"),
        ({"num_hidden_layers": 10**9}, "from 1 to 4096"),
        ({"num_attention_heads": 5}, "cannot reshape"),
        ({"num_attention_heads": 0}, "cannot reshape"),
        ({"hidden_size": 48}, "it is given float32 [rows, tokens, 24]"),
    ],
)
def test_what_it_cannot_run_gets_the_export_command(
    encoder: Path, tmp_path: Path, config: dict[str, Any], message: str
) -> None:
    folder = checkpoint(encoder, tmp_path / "m", **config)
    log = re.sub(r"\[rows, [^]]*?, 24]", "[rows, tokens, 24]", refusal(folder))
    assert message in log
    assert f"optimum-cli export onnx --task feature-extraction --model '{folder}'" in log


def test_other_refusals(encoder: Path, tmp_path: Path) -> None:
    folder = checkpoint(encoder, tmp_path / "m", architectures=["BertForTokenClassification"])
    assert "a BertForTokenClassification cannot run as a folder" in refusal(folder)
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    for target in (folder, ROOT / "configs" / "bert.yaml"):
        (line,) = refusal(target, MODEL=folder).splitlines()
        assert "the file is cut short" in line
    (line,) = refusal(ROOT / "configs" / "bert.yaml", MODEL=None).splitlines()
    assert "set the environment variable MODEL" in line
