"""A model folder as the peers see it: its graph, its tokenizer and what a text costs."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from serving import Failure

Tokenize = Callable[[Sequence[str]], list[list[int]]]


class Model:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        graphs = [folder / "model.onnx", folder / "onnx" / "model.onnx"]
        found = [path for path in graphs if path.is_file()]
        if not found:
            raise Failure(f"--model: expected hf:ORG/NAME or a folder with {graphs[0].name}", 2)
        self.graph = found[0]
        self.layers = self._size("num_hidden_layers", "n_layers")
        self.hidden = self._size("hidden_size", "dim")
        self.heads = self._size("num_attention_heads", "n_heads")
        self.intermediate = self._size("intermediate_size", "hidden_dim")
        positions = self._size("max_position_embeddings")
        self.max_tokens = int(
            self._settings("sentence_bert_config").get("max_seq_length")
            or min(self._settings("tokenizer_config").get("model_max_length", positions), positions)
        )

    def _settings(self, name: str) -> dict[str, Any]:
        path = self.folder / f"{name}.json"
        return dict(json.loads(path.read_text("utf-8-sig"))) if path.is_file() else {}

    def _size(self, *names: str) -> int:
        config = self._settings("config")
        for name in names:
            if name in config:
                return int(config[name])
        raise Failure(f"{self.folder / 'config.json'}: expected {' or '.join(names)}", 2)

    def file_bytes(self) -> int:
        """Of the graph, with the external weights that are named after it."""
        return sum(path.stat().st_size for path in self.graph.parent.glob(f"{self.graph.name}*"))

    def flops(self, tokens: int) -> int:
        """Of the matrix products for one unpadded text, a multiply-add counting as two."""
        projections = 4 * self.hidden**2 + 2 * self.hidden * self.intermediate
        attention = 2 * tokens * self.hidden
        return 2 * self.layers * tokens * (projections + attention)

    def tokenizer(self) -> Tokenize:
        """Cuts at the model's length and does not pad, whatever tokenizer.json asks for."""
        import tokenizers

        package: Any = tokenizers
        compiled = package.Tokenizer.from_file(str(self.folder / "tokenizer.json")).compile()
        cut = package.Truncation(max_length=self.max_tokens)
        return lambda texts: [
            each.ids for each in compiled.encode_batch(list(texts), padding=None, truncation=cut)
        ]
