"""What ONNX Runtime's own tools make of a model. Each takes a while, so the files are kept."""

import hashlib
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path

from encoder_model import Model
from runs import BUILD


def derived(source: Path, name: str, write: Callable[[Path, Path], None]) -> Path:
    info = source.stat()
    key = f"{source} {info.st_size} {info.st_mtime_ns} {metadata.version('onnxruntime')}"
    folder = BUILD / "bench-models"
    path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}-{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        logging.disable(logging.WARNING)  # the tools give advice for every node
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            write(source, Path(scratch) / path.name)
            (Path(scratch) / path.name).rename(path)
    return path


def optimize(model: Model, source: Path, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    # Level 0 leaves the session's own optimisations to the session.
    made = optimize_model(str(source), "bert", model.heads, model.hidden, opt_level=0)
    made.save_model_to_file(str(path))


def quantize(source: Path, path: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    # Shape inference does not know the types that the optimizer's operators give.
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(onnx.load(source), path, extra_options=options)


def onnx_runtime_graph(model: Model, optimized: bool, precision: str) -> Path:
    graph = model.graph
    if optimized:
        graph = derived(graph, "optimized", partial(optimize, model))
    return derived(graph, "int8", quantize) if precision == "int8" else graph
