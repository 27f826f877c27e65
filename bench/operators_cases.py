"""The cases of the operator benchmark."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONFIGS = Path(__file__).resolve().parent.parent / "configs"

Arrays = dict[str, NDArray[Any]]
Shape = tuple[int, ...]
Fill = Callable[[np.random.Generator, Shape], NDArray[Any]]


def normal(random: np.random.Generator, shape: Shape) -> NDArray[Any]:
    return random.standard_normal(shape, np.float32)


def ascending(random: np.random.Generator, shape: Shape) -> NDArray[Any]:
    return np.sort(normal(random, shape))


def equal(_: np.random.Generator, shape: Shape) -> NDArray[Any]:
    return np.ones(shape, np.float32)


@dataclass(frozen=True)
class Case:
    name: str
    inputs: dict[str, Shape]
    nodes: Sequence[onnx.NodeProto]  # the last one gives the outputs
    target: float | None = None  # times as fast as ONNX Runtime
    fill: Fill = normal
    weights: dict[str, Shape] = field(default_factory=dict)
    ids: int = 0  # if not 0, the inputs are int64 and below this
    spread: float = 1  # of the weights

    def write(self, folder: Path) -> tuple[Path, Arrays]:
        """The model's path, and a request."""
        random = np.random.default_rng(0)
        request = {
            name: random.integers(self.ids, size=shape) if self.ids else self.fill(random, shape)
            for name, shape in self.inputs.items()
        }
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in request.items()
        ]
        weights = [
            numpy_helper.from_array(normal(random, shape) * np.float32(self.spread), name)
            for name, shape in self.weights.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
        onnx.save(model, folder / "case.onnx")
        return folder / "case.onnx", request


@dataclass(frozen=True)
class Pipeline:
    """One of the shipped pipeline files, which ONNX Runtime cannot run."""

    stem: str
    input: str
    rows: int  # its sample input is repeated to this many
    target: None = None

    @property
    def name(self) -> str:
        return f"configs/{self.stem}.yaml, {self.rows} rows"

    def write(self, folder: Path) -> tuple[Path, Arrays]:
        """The path of a copy with its sample constants, and a request."""
        script = shutil.copy(CONFIGS / "make_samples.py", folder)
        subprocess.run([sys.executable, script, self.stem], check=True, stdout=subprocess.DEVNULL)
        sample = np.load(folder / "samples" / self.stem / f"{self.input}.npy")
        request = {self.input: np.resize(sample, (self.rows, *sample.shape[1:]))}
        return Path(shutil.copy(CONFIGS / f"{self.stem}.yaml", folder)), request


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def constant(name: str, value: NDArray[Any]) -> onnx.NodeProto:
    return node("Constant", "", name, value=numpy_helper.from_array(value))


def best(k: int, among: str) -> list[onnx.NodeProto]:
    return [constant("k", np.array([k], np.int64)), node("TopK", f"{among} k", "values indices")]


def softmax(shape: Shape) -> Case:
    return Case(f"softmax {list(shape)}", {"x": shape}, [node("Softmax", "x", "y")], 1.2)


def recurrent(op: str, batch: int, **attributes: Any) -> Case:
    x, hidden = (64, batch, 128), 256
    width = hidden * (4 if op == "LSTM" else 3)
    return Case(
        f"{op.lower()} {list(x)} hidden={hidden}",
        {"x": x},
        [node(op, "x w r b", "y y_h", hidden_size=hidden, **attributes)],
        weights={"w": (1, width, x[2]), "r": (1, width, hidden), "b": (1, 2 * width)},
        spread=hidden**-0.5,
    )


def top_k(shape: Shape, k: int, fill: Fill) -> Case:
    name = f"top_k {list(shape)} k={k}"
    if fill is normal:
        return Case(name, {"x": shape}, best(k, "x"), 4)
    return Case(f"{name}, {fill.__name__} input", {"x": shape}, best(k, "x"), fill=fill)


LOGITS = (128, 30522)
HEADS = (32, 128, 12, 32)
HIDDEN = (1024, 384)
NORM: dict[str, Shape] = {"gain": HIDDEN[1:], "bias": HIDDEN[1:]}
CASES: list[Case | Pipeline] = [
    softmax((1536, 128)),
    softmax(LOGITS),
    *(top_k(LOGITS, 5, fill) for fill in (normal, ascending, equal)),
    *(top_k((1, 1_000_000), 100, fill) for fill in (normal, ascending, equal)),
    Case(
        f"softmax then top_k {list(LOGITS)} k=5",
        {"x": LOGITS},
        [node("Softmax", "x", "odds"), *best(5, "odds")],
        3,
    ),
    Case(
        "split (axis 2, 4 parts) then concat (axis 0) [512, 50, 128]",
        {"x": (512, 50, 128)},
        [
            node("Split", "x", "a b c d", axis=2, num_outputs=4),
            node("Concat", "a b c d", "y", axis=0),
        ],
        1.8,
    ),
    Case(
        f"transposes then matmul, Q·Kᵀ from two {list(HEADS)}",
        {"q": HEADS, "k": HEADS},
        [
            node("Transpose", "q", "queries", perm=[0, 2, 1, 3]),
            node("Transpose", "k", "keys", perm=[0, 2, 3, 1]),
            node("MatMul", "queries keys", "y"),
        ],
        1.5,
    ),
    Case(
        "transpose then mul [1024, 1024]",
        {"a": (1024, 1024), "b": (1024, 1024)},
        [node("Transpose", "a", "turned", perm=[1, 0]), node("Mul", "turned b", "y")],
        2,
    ),
    Case(
        f"matmul, bias, scale and relu {list(HIDDEN)} by [384, 384]",
        {"x": HIDDEN},
        [
            constant("half", np.array(0.5, np.float32)),
            node("MatMul", "x w", "product"),
            node("Add", "product bias", "biased"),
            node("Mul", "biased half", "scaled"),
            node("Relu", "scaled", "y"),
        ],
        weights={"w": (384, 384), "bias": (384,)},
    ),
    Case(
        f"chain a·sigmoid(a)·b + a {list(HIDDEN)}",
        {"a": HIDDEN, "b": HIDDEN},
        [
            node("Sigmoid", "a", "gate"),
            node("Mul", "a gate", "swish"),
            node("Mul", "swish b", "gated"),
            node("Add", "gated a", "y"),
        ],
    ),
    Case(
        f"two lookups, add and layer_norm {list(HIDDEN)}",
        {"word": HIDDEN[:1], "place": HIDDEN[:1]},
        [
            node("Gather", "words word", "a"),
            node("Gather", "places place", "b"),
            node("Add", "a b", "sum"),
            node("LayerNormalization", "sum gain bias", "y"),
        ],
        weights={"words": (4096, 384), "places": (4096, 384), **NORM},
        ids=4096,
    ),
    Case(
        f"add then layer_norm {list(HIDDEN)}",
        {"a": HIDDEN, "b": HIDDEN},
        [node("Add", "a b", "sum"), node("LayerNormalization", "sum gain bias", "y")],
        weights=NORM,
    ),
    *(recurrent("LSTM", batch) for batch in (1, 32)),
    *(recurrent("GRU", batch, linear_before_reset=1) for batch in (1, 32)),
    Pipeline("recommend", "user", 64),
    Pipeline("attention", "x", 32),
]
