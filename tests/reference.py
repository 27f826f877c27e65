"""What `tokenizers` and ONNX Runtime make of a text: the answers that ours must equal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from numpy.typing import NDArray

# Release 1.0 of the package changed its interface and stopped giving offsets.
HAS_OFFSETS = not hasattr(tokenizers.Tokenizer, "compile")


def encode(
    path: Path, texts: Sequence[str], pairs: Sequence[str] | None, max_tokens: int
) -> list[Any]:
    """An Encoding for each text or pair, without padding."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    inputs = list(zip(texts, pairs, strict=True)) if pairs else list(texts)
    if HAS_OFFSETS:
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return [tokenizer.encode(*([x] if isinstance(x, str) else x)) for x in inputs]
    compiled = tokenizer.compile()
    cut = tokenizers.Truncation(max_length=max_tokens)
    return [compiled.encode(x, padding=None, truncation=cut) for x in inputs]


def first_outputs(
    folder: Path, texts: Sequence[str], pairs: Sequence[str] | None, max_tokens: int
) -> list[NDArray[np.float32]]:
    """The ONNX model's first output for each text, run alone, so that nothing is padded."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(folder / "onnx" / "model.onnx"), options)
    rows = []
    for encoding in encode(folder / "tokenizer.json", texts, pairs, max_tokens):
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {i.name: np.array([known[i.name]], np.int64) for i in session.get_inputs()}
        rows.append(session.run(None, feed)[0][0])
    return rows


def embed(
    folder: Path,
    texts: Sequence[str],
    pairs: Sequence[str] | None = None,
    *,
    max_tokens: int,
    pooling: str = "mean",
    normalize: bool = True,
) -> NDArray[np.float32]:
    """A model folder's embeddings."""
    rows = []
    for hidden in first_outputs(folder, texts, pairs, max_tokens):
        row = hidden.mean(axis=0) if pooling == "mean" else hidden[0]
        rows.append(row / np.linalg.norm(row) if normalize else row)
    return np.stack(rows)
