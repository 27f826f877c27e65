"""Exports the tiny encoders that graphs/ lacks, and stores them there without their weights.

    python3 -m venv build/exports-venv
    build/exports-venv/bin/pip install -r tests/exports/requirements.txt
    build/exports-venv/bin/python tests/exports/make.py

To add a spelling, add a line to SPELLINGS. To make one again, delete its file.
"""

import argparse
import lzma
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import Mock

import numpy as np
import onnx

HERE = Path(__file__).resolve().parent
CURRENT = "5.27.1"  # as in requirements.txt
ALL = "bert distilbert roberta"

# transformers, exporter, attention, opset, head, families
SPELLINGS = [
    # Adds (1 - mask) * -10000. DistilBERT fills with minus infinity.
    ("4.20.1", "script", "eager", 11, "hidden", ALL),
    ("4.20.1", "script", "eager", 13, "classifier", ALL),
    # The lowest float takes the place of both.
    ("4.36.2", "script", "eager", 12, "hidden", ALL),
    ("4.36.2", "script", "eager", 17, "classifier", "distilbert"),
    # SDPA, with a mask expanded to [batch, 1, tokens, tokens] and then filled.
    ("4.46.3", "script", "sdpa", 14, "hidden", ALL),
    ("4.46.3", "script", "sdpa", 18, "classifier", "bert roberta"),
    ("4.57.1", "script", "sdpa", 17, "classifier", "distilbert"),
    ("4.57.1", "dynamo", "eager", 18, "hidden", "bert distilbert"),
    ("4.57.1", "dynamo", "sdpa", 21, "hidden", "bert roberta"),
    ("4.57.1", "dynamo", "sdpa", 23, "classifier", "distilbert"),
    # The mask is gathered by index. From opset 23, dynamo writes one Attention node.
    (CURRENT, "script", "eager", 11, "hidden", "bert"),
    (CURRENT, "script", "eager", 14, "hidden", ALL),
    (CURRENT, "script", "sdpa", 17, "hidden", ALL),
    (CURRENT, "script", "sdpa", 20, "classifier", ALL),
    (CURRENT, "dynamo", "eager", 18, "hidden", ALL),
    (CURRENT, "dynamo", "sdpa", 20, "hidden", ALL),
    (CURRENT, "dynamo", "sdpa", 23, "hidden", ALL),
    (CURRENT, "dynamo", "sdpa", 20, "classifier", "roberta"),
    (CURRENT, "dynamo", "sdpa", 24, "classifier", "bert"),
    (CURRENT, "raw", "sdpa", 18, "hidden", "bert"),
]


class Spelling(NamedTuple):
    family: str
    head: str
    version: str
    exporter: str
    attention: str
    opset: int

    @property
    def path(self) -> Path:
        return HERE / "graphs" / f"{'-'.join(map(str, self))}.onnx.xz"


def tiny_model(spelling: Spelling) -> Any:
    """The sizes are those that test_exports.py expects."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes["hidden_dim" if spelling.family == "distilbert" else "intermediate_size"] = 64
    config = transformers.AutoConfig.for_model(
        spelling.family,
        vocab_size=200,
        max_position_embeddings=66,
        num_labels=3,
        attn_implementation=spelling.attention,
        **sizes,
    )
    name = {"bert": "Bert", "distilbert": "DistilBert", "roberta": "Roberta"}[spelling.family]
    name += "Model" if spelling.head == "hidden" else "ForSequenceClassification"
    torch.manual_seed(0)
    model = getattr(transformers, name)(config)
    # Exporters merge equal weights and drop biases of zero, which no trained model has.
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model


def strip_notes(message: Any) -> None:
    """Doc strings and metadata hold stack traces, with the exporting machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("doc_string", "metadata_props"):
            message.ClearField(field.name)
        elif field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                strip_notes(child)


def strip_weights(model: onnx.ModelProto) -> None:
    """Leaves each weight its shape, and its mean, 0 or 1, as a doc string."""
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and len(np.unique(values)) > 2:
            tensor.ClearField("raw_data")
            tensor.doc_string = str(round(float(values.mean())))


def make(spelling: Spelling) -> None:
    import exporting

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        exporting.export(tiny_model(spelling), path, spelling.exporter, spelling.opset)
        model = onnx.load(path)
    strip_notes(model)
    strip_weights(model)
    spelling.path.write_bytes(lzma.compress(model.SerializeToString(), preset=lzma.PRESET_EXTREME))
    print(spelling.path.name, flush=True)


def old_transformers(packages: Path, version: str) -> Path:
    """A folder to put ahead of the installed packages, so that one torch serves every version."""
    folder = packages / f"transformers-{version}"
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={folder}"]
        wanted = [f"transformers=={version}", f"--requirement={HERE / 'requirements-old.txt'}"]
        subprocess.run([*pip, *wanted], check=True)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("pattern", nargs="?", default="*", help="a glob that limits the files to make")
    add("--packages", type=Path, default=HERE.parents[1] / "build", help="for old transformers")
    add("--child", metavar="VERSION", help=argparse.SUPPRESS)
    options = parser.parse_args()
    every = [
        Spelling(family, head, version, exporter, attention, opset)
        for version, exporter, attention, opset, head, families in SPELLINGS
        for family in families.split()
    ]
    missing = [
        each for each in every if each.path.match(options.pattern) and not each.path.exists()
    ]
    if options.child:
        warnings.simplefilter("ignore")
        # Old releases refuse the installed tokenizers package, which models do not use.
        sys.modules["transformers.dependency_versions_check"] = Mock()
        for each in missing:
            if each.version == options.child:
                make(each)
        return
    for version in sorted({each.version for each in missing}):
        ahead = "" if version == CURRENT else str(old_transformers(options.packages, version))
        command = [sys.executable, __file__, options.pattern, f"--child={version}"]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": ahead})


if __name__ == "__main__":
    main()
