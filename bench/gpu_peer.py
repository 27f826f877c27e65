"""PyTorch as the peer of bench/gpu.py. It is given token ids, already sorted, padded and pinned."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from serving import Vectors

ARITHMETICS = ("float32", "TF32", "float16")


def with_random_weights(source: Path, folder: Path) -> Path:
    """A copy of a model folder that needs only its configuration and tokenizer."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("onnx", "model.*", "*.bin"))
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(source))
    for parameter in model.parameters():
        if parameter.ndim == 1:  # biases and gains would be all 0 or 1
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


class Batch(NamedTuple):
    ids: torch.Tensor
    mask: torch.Tensor | None  # None without padding, which allows the fastest attention


class Peer:
    def __init__(self, folder: Path, device: str, arithmetic: str, compiled: bool = False) -> None:
        self.device, self.arithmetic = torch.device(device), arithmetic
        self.on_gpu = self.device.type == "cuda"
        dtype = torch.float16 if arithmetic == "float16" else torch.float32
        model = transformers.AutoModel.from_pretrained(folder, attn_implementation="sdpa")
        model.pooler = None
        self.model = model.to(self.device, dtype).eval()
        self.forward: Any = torch.compile(self._embed, dynamic=True) if compiled else self._embed

    def _embed(self, ids: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
        hidden = self.model(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        total = (hidden if mask is None else hidden * mask[..., None]).sum(1)
        return torch.nn.functional.normalize(total)

    def _pinned(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.pin_memory() if self.on_gpu else tensor

    def _batch(self, rows: Sequence[list[int]]) -> Batch:
        ids = torch.tensor([row + [0] * (len(rows[0]) - len(row)) for row in rows])
        mask = torch.arange(len(rows[0])) < torch.tensor([len(row) for row in rows])[:, None]
        return Batch(self._pinned(ids), None if mask.all() else self._pinned(mask.long()))

    def _sent(self, batch: Batch) -> list[torch.Tensor | None]:
        return [x if x is None else x.to(self.device, non_blocking=True) for x in batch]

    def _choose_arithmetic(self) -> None:
        torch.set_float32_matmul_precision("high" if self.arithmetic == "TF32" else "highest")

    def job(self, texts: Sequence[list[int]], batch_tokens: int) -> Callable[[], Vectors]:
        """Embeds texts that are sorted longest first. The GPU is waited for only at the end."""
        spans, start = [], 0
        while start < len(texts):
            spans.append(slice(start, start + max(batch_tokens // len(texts[start]), 1)))
            start = spans[-1].stop
        batches = [self._batch(texts[span]) for span in spans]
        out = self._pinned(torch.empty(len(texts), self.model.config.hidden_size))

        def run() -> Vectors:
            self._choose_arithmetic()
            with torch.inference_mode():
                for span, batch in zip(spans, batches, strict=True):
                    out[span].copy_(self.forward(*self._sent(batch)), non_blocking=True)
            if self.on_gpu:
                torch.cuda.synchronize()
            vectors: Vectors = out.numpy()
            return vectors

        return run

    def lone_job(self, text: list[int]) -> Callable[[], object]:
        """Embeds one text; on a GPU by replaying a CUDA graph that was made for its length."""
        eager = self.job([text], 1)
        if not self.on_gpu:
            return eager
        eager()
        ids, graph = self._batch([text]).ids, torch.cuda.CUDAGraph()
        there = ids.to(self.device)
        with torch.inference_mode(), torch.cuda.graph(graph):
            out = self._embed(there, None)

        def run() -> object:
            there.copy_(ids, non_blocking=True)
            graph.replay()
            return out.cpu()

        return run
