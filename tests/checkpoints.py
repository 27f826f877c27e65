"""Writes safetensors files, and tiny BERT checkpoints as transformers saves them."""

import json
import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Tensors = dict[str, NDArray[Any]]


def safetensors_bytes(header: Any, data: bytes = b"") -> bytes:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def save_safetensors(path: Path | str, tensors: Mapping[str, NDArray[Any]]) -> None:
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, array in tensors.items():
        kind = array.dtype.name.replace("float", "f").replace("uint", "u").replace("int", "i")
        span = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind.upper(), "shape": list(array.shape), "data_offsets": span}
        data += array.tobytes()
    Path(path).write_bytes(safetensors_bytes(header, bytes(data)))


def seeded(shapes: Mapping[str, Sequence[int]]) -> Tensors:
    """Weights that follow from their names, by the one generator that NumPy never changes."""
    return {
        name: np.random.RandomState(zlib.crc32(name.encode()))
        .normal(name.lower().endswith("norm.weight"), 0.3, shape)
        .astype(np.float32)
        for name, shape in shapes.items()
    }


def weights_of(export: Path) -> Tensors:
    """Those of a `tiny_bert` folder, with the names and layout that PyTorch gives them."""
    graph = onnx.load(str(export / "onnx" / "model.onnx")).graph
    turned = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {name: array.T if name in turned else array for name, array in weights.items()}


def checkpoint(
    export: Path, folder: Path, edit: Callable[[Tensors], Tensors] = dict, **config: Any
) -> Path:
    """A `tiny_bert` folder's twin without ONNX. None in `config` removes a key of config.json."""
    shutil.copytree(export, folder, ignore=shutil.ignore_patterns("onnx"))
    save_safetensors(folder / "model.safetensors", edit(weights_of(export)))
    merged = {**json.loads((folder / "config.json").read_text()), **config}
    kept = {key: value for key, value in merged.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept))
    return folder
