"""Exports a transformers model as its users do. It needs the packages of requirements.txt."""

from pathlib import Path
from typing import Any

import torch

OUTPUTS = ("logits", "last_hidden_state", "pooler_output")


def export(model: Any, path: Path, exporter: str, opset: int) -> None:
    """`exporter` is script (TorchScript), dynamo, or raw (dynamo without its optimiser)."""
    mask = torch.ones(3, 7, dtype=torch.long)
    mask[1, 4:] = 0  # a mask of ones would be left out of the trace
    sample = {"input_ids": torch.arange(5, 26).reshape(3, 7), "attention_mask": mask}
    if model.config.model_type == "bert":
        sample["token_type_ids"] = torch.zeros_like(mask)
    result = model.eval()(**sample)
    outputs = [name for name in OUTPUTS if result.get(name) is not None]

    def forward(_: Any, input_ids: Any, attention_mask: Any, token_type_ids: Any = None) -> Any:
        given = dict(zip(sample, (input_ids, attention_mask, token_type_ids), strict=False))
        result = model(**given)
        return tuple(result[name] for name in outputs)

    wrapper = type("Wrapper", (torch.nn.Module,), {"forward": forward})()
    wrapper.model = model
    axes = {name: {0: "batch", 1: "tokens"} for name in sample}
    options: dict[str, Any]
    if exporter == "script":
        for name in outputs:
            axes[name] = axes["input_ids"] if name == "last_hidden_state" else {0: "batch"}
        options = {"dynamo": False, "dynamic_axes": axes}
    else:
        options = {"dynamo": True, "dynamic_shapes": axes, "optimize": exporter == "dynamo"}
    torch.onnx.export(
        wrapper.eval(),
        tuple(sample.values()),
        str(path),
        input_names=list(sample),
        output_names=outputs,
        opset_version=opset,
        external_data=False,
        verbose=False,
        **options,
    )
