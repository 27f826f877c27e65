"""Writes ONNX models for tests: small graphs, and a BERT with seeded random weights."""

import json
import math
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# A NumPy type's name and a shape of numbers, symbols' names and None; or None for any rank.
Type = tuple[Any, Sequence[Any] | None]

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = (
    "the a an is are was my your how what where when why do does can i you it to of in on for and "
    "not card bank money account pay transfer lost new hello world cat dog quick brown fox ##ing "
    "##ed ##er ##ly ##ment"
)
CHARACTERS = string.ascii_lowercase + string.digits
VOCABULARY = list(
    dict.fromkeys(
        [
            *SPECIAL_TOKENS,
            *string.punctuation,
            *CHARACTERS,
            *(f"##{c}" for c in CHARACTERS),
            *WORDS.split(),
        ]
    )
)


def node(
    op: str, inputs: str | Sequence[str], outputs: str | Sequence[str], **attributes: Any
) -> onnx.NodeProto:
    """One node, as in node("Softmax", "x", "y", axis=1). Names are lists, or split at spaces."""
    names = [n.split() if isinstance(n, str) else list(n) for n in (inputs, outputs)]
    for key, value in attributes.items():
        if isinstance(value, np.ndarray):
            attributes[key] = numpy_helper.from_array(value)
    return helper.make_node(op, names[0], names[1], **attributes)


def _value_info(name: str, declared: Type | None) -> onnx.ValueInfoProto:
    if declared is None:
        return helper.make_empty_tensor_value_info(name)
    dtype, shape = declared
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def _initializer(name: str, value: Any) -> TensorProto:
    if isinstance(value, TensorProto):
        return value
    return numpy_helper.from_array(np.asarray(value), name)


def onnx_model(
    path: Path | str,
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Type],
    outputs: Sequence[str] | Mapping[str, Type],
    constants: Mapping[str, Any] | None = None,
    *,
    opset: int = 17,
    functions: Sequence[onnx.FunctionProto] = (),
    external: str | None = None,
) -> Path:
    """Writes a graph, unchecked, and returns its path. `external` names a file for the weights.

    onnx_model(tmp_path / "m.onnx", [node("MatMul", "x w", "y")],
               {"x": ("float32", ["rows", 4])}, ["y"], {"w": np.ones((4, 2), np.float32)})
    """
    types = outputs if isinstance(outputs, Mapping) else {}
    graph = helper.make_graph(
        nodes,
        "test",
        [_value_info(name, declared) for name, declared in inputs.items()],
        [_value_info(name, types.get(name)) for name in outputs],
        [_initializer(name, value) for name, value in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(domain, 1) for domain in sorted({f.domain for f in functions})]
    model = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        str(path),
        save_as_external_data=external is not None,
        location=external,
        size_threshold=64,
    )
    return path


class _Bert:
    """Spells an encoder as PyTorch's TorchScript exporter does."""

    def __init__(self, config: dict[str, Any], opset: int, seed: int) -> None:
        self.config = config
        self.hidden = config["hidden_size"]
        self.opset = opset
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: dict[str, np.ndarray] = {}

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{op}_{len(self.nodes)}"
        output = f"{name}_output_0"
        self.nodes.append(node(op, inputs, [output], name=name, **attributes))
        return output

    def real(self, value: float) -> str:
        return self.op("Constant", value=np.array(value, np.float32))

    def integers(self, value: int | list[int]) -> str:
        return self.op("Constant", value=np.array(value, np.int64))

    def weight(self, name: str, *shape: int, mean: float = 0, spread: float = 0.1) -> str:
        self.weights[name] = self.random.normal(mean, spread, shape).astype(np.float32)
        return name

    def unsqueeze(self, x: str, axis: int) -> str:
        if self.opset < 13:
            return self.op("Unsqueeze", x, axes=[axis])
        return self.op("Unsqueeze", x, self.integers([axis]))

    def size(self, x: str, axis: int) -> str:
        return self.unsqueeze(
            self.op("Gather", self.op("Shape", x), self.integers(axis), axis=0), 0
        )

    def reshape_tokens(self, x: str, *tail: int) -> str:
        sizes = [self.size(x, 0), self.size(x, 1), *(self.integers([n]) for n in tail)]
        return self.op("Reshape", x, self.op("Concat", *sizes, axis=0))

    def dense(self, x: str, name: str, inner: int, outer: int) -> str:
        matrix = self.weight(f"{name}.weight", inner, outer, spread=inner**-0.5)
        return self.op("Add", self.weight(f"{name}.bias", outer), self.op("MatMul", x, matrix))

    def layer_norm(self, x: str, name: str) -> str:
        gain = self.weight(f"{name}.LayerNorm.weight", self.hidden, mean=1)
        bias = self.weight(f"{name}.LayerNorm.bias", self.hidden)
        epsilon = self.config["layer_norm_eps"]
        if self.opset >= 17:
            return self.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=epsilon)
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.real(2)), axes=[-1])
        deviation = self.op("Sqrt", self.op("Add", variance, self.real(epsilon)))
        return self.op("Add", self.op("Mul", self.op("Div", centred, deviation), gain), bias)

    def gelu(self, x: str) -> str:
        if self.opset >= 20:
            return self.op("Gelu", x, approximate="none")
        erf = self.op("Erf", self.op("Div", x, self.real(math.sqrt(2))))
        return self.op("Mul", self.op("Mul", x, self.op("Add", erf, self.real(1))), self.real(0.5))

    def mask(self) -> str:
        mask = self.unsqueeze(self.unsqueeze("attention_mask", 1), 2)
        hidden = self.op("Sub", self.real(1), self.op("Cast", mask, to=TensorProto.FLOAT))
        return self.op("Mul", hidden, self.real(float(np.finfo(np.float32).min)))

    def embed(self, name: str, entries: int, ids: str) -> str:
        table = self.weight(f"embeddings.{name}_embeddings.weight", entries, self.hidden, spread=1)
        return self.op("Gather", table, ids)

    def embeddings(self, token_types: bool) -> str:
        limit = self.config["max_position_embeddings"]
        self.weights["embeddings.position_ids"] = np.arange(limit, dtype=np.int64)[None]
        bounds = self.integers([0]), self.size("input_ids", 1)
        positions = self.op(
            "Slice", "embeddings.position_ids", *bounds, self.integers([1]), self.integers([1])
        )
        x = self.embed("word", self.config["vocab_size"], "input_ids")
        if token_types:
            x = self.op("Add", x, self.embed("token_type", 2, "token_type_ids"))
        x = self.op("Add", x, self.embed("position", limit, positions))
        return self.layer_norm(x, "embeddings")

    def attention(self, x: str, mask: str, name: str) -> str:
        heads = self.config["num_attention_heads"]
        width = self.hidden // heads

        def project(part: str, perm: list[int]) -> str:
            product = self.dense(x, f"{name}.self.{part}", self.hidden, self.hidden)
            return self.op("Transpose", self.reshape_tokens(product, heads, width), perm=perm)

        scores = self.op("MatMul", project("query", [0, 2, 1, 3]), project("key", [0, 2, 3, 1]))
        scores = self.op("Add", self.op("Div", scores, self.real(math.sqrt(width))), mask)
        mixed = self.op(
            "MatMul", self.op("Softmax", scores, axis=3), project("value", [0, 2, 1, 3])
        )
        mixed = self.reshape_tokens(self.op("Transpose", mixed, perm=[0, 2, 1, 3]), self.hidden)
        return self.output(mixed, x, name, self.hidden)

    def output(self, x: str, residual: str, name: str, inner: int) -> str:
        x = self.dense(x, f"{name}.output.dense", inner, self.hidden)
        return self.layer_norm(self.op("Add", x, residual), f"{name}.output")

    def layer(self, x: str, mask: str, name: str) -> str:
        inner = self.config["intermediate_size"]
        x = self.attention(x, mask, f"{name}.attention")
        wide = self.gelu(self.dense(x, f"{name}.intermediate.dense", self.hidden, inner))
        return self.output(wide, x, name, inner)

    def gemm(self, x: str, name: str, outer: int) -> str:
        matrix = self.weight(f"{name}.weight", outer, self.hidden, spread=self.hidden**-0.5)
        bias = self.weight(f"{name}.bias", outer)
        return self.op("Gemm", x, matrix, bias, alpha=1.0, beta=1.0, transB=1)

    def classifier(self, x: str, labels: int) -> str:
        first = self.op("Gather", x, self.integers(0), axis=1)
        pooled = self.op("Tanh", self.gemm(first, "pooler.dense", self.hidden))
        return self.gemm(pooled, "classifier", labels)


def _tokenizer() -> dict[str, Any]:
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}

    def piece(name: str, segment: int) -> dict[str, Any]:
        kind = "SpecialToken" if name in SPECIAL_TOKENS else "Sequence"
        return {kind: {"id": name, "type_id": segment}}

    single = [piece("[CLS]", 0), piece("A", 0), piece("[SEP]", 0)]
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            {"id": ids[token], "content": token, **flags, "special": True}
            for token in SPECIAL_TOKENS
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, piece("B", 1), piece("[SEP]", 1)],
            "special_tokens": {
                token: {"id": token, "ids": [ids[token]], "tokens": [token]}
                for token in ("[CLS]", "[SEP]")
            },
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }


def tiny_bert(
    folder: Path | str,
    *,
    hidden: int = 32,
    heads: int = 4,
    layers: int = 2,
    intermediate: int = 64,
    positions: int = 64,
    opset: int = 11,
    seed: int = 0,
    token_types: bool = True,
    labels: Sequence[str] = (),
    external: str | None = None,
) -> Path:
    """Writes a model folder, with the graph at onnx/model.onnx, and returns the folder.

    The graph takes input_ids, attention_mask and, with `token_types`, token_type_ids. It gives
    last_hidden_state, or logits if there are `labels`. Layer norm is one node from opset 17 and
    GELU from opset 20. Any ASCII text tokenises without [UNK].
    """
    config: dict[str, Any] = {
        "architectures": ["BertForSequenceClassification" if labels else "BertModel"],
        "model_type": "bert",
        "hidden_act": "gelu",
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "layer_norm_eps": 1e-12,
        "max_position_embeddings": positions,
        "num_attention_heads": heads,
        "num_hidden_layers": layers,
        "pad_token_id": 0,
        "type_vocab_size": 2,
        "vocab_size": len(VOCABULARY),
    }
    bert = _Bert(config, opset, seed)
    mask = bert.mask()
    x = bert.embeddings(token_types)
    for index in range(layers):
        x = bert.layer(x, mask, f"encoder.layer.{index}")
    tokens: list[int | str] = ["batch_size", "sequence_length"]
    output, shape = "last_hidden_state", [*tokens, hidden]
    if labels:
        bert.classifier(x, len(labels))
        output, shape = "logits", ["batch_size", len(labels)]
        config["id2label"] = dict(enumerate(labels))
    bert.nodes[-1].output[0] = output

    folder = Path(folder)
    names = ["input_ids", "attention_mask", *(["token_type_ids"] if token_types else [])]
    onnx_model(
        folder / "onnx" / "model.onnx",
        bert.nodes,
        dict.fromkeys(names, ("int64", tokens)),
        {output: ("float32", shape)},
        bert.weights,
        opset=opset,
        external=external,
    )
    settings = {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": True,
        "model_max_length": positions,
        **{f"{token[1:-1].lower()}_token": token for token in SPECIAL_TOKENS},
    }
    files = {"config": config, "tokenizer": _tokenizer(), "tokenizer_config": settings}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1), encoding="utf-8")
    return folder
