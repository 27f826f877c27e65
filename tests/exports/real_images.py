"""usage: real_images.py ORG/NAME FOLDER

Exports an image classifier from the hub as a model folder, with a dynamic batch. It writes
generated pictures to the folder's pictures/, and what timm or transformers makes of them to
expected.npz. It needs the packages of requirements.txt.
"""

import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image

SIZES = [(640, 480), (375, 500), (224, 224), (97, 131), (1601, 903)]


def draw(folder: Path) -> list[Path]:
    """Coloured clouds with detail at every scale, as JPEG files and one PNG."""
    random = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{i}.{'png' if i == 3 else 'jpg'}" for i in range(len(SIZES))]
    for size, path in zip(SIZES, paths, strict=True):
        picture = Image.new("RGB", size)
        for layer, cells in enumerate((3, 9, 40, 200), 1):
            noise = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
            picture = Image.blend(picture, noise.resize(size), 1 / layer)
        picture.save(path)
    return paths


def load(name: str) -> tuple[Any, Callable[[Image.Image], Any]]:
    """A module from pixels to logits, and its library's way from a picture to pixels."""
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True)
        return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")

    def forward(self: Any, pixel_values: Any) -> Any:
        return self.model(pixel_values).logits

    wrapper = type("Wrapper", (torch.nn.Module,), {"forward": forward})()
    wrapper.model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return wrapper, lambda picture: processor(picture, return_tensors="pt").pixel_values[0]


def main(name: str, folder: Path) -> None:
    warnings.simplefilter("ignore")
    model, prepare = load(name)
    pixels = torch.stack([prepare(Image.open(path)) for path in draw(folder / "pictures")])
    for path in Path(snapshot_download(name, allow_patterns="*.json")).glob("*.json"):
        shutil.copyfile(path, folder / path.name)
    (folder / "onnx").mkdir(exist_ok=True)
    torch.onnx.export(
        model.eval(),
        (pixels[:2],),
        str(folder / "onnx" / "model.onnx"),
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_axes={"pixel_values": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    with torch.no_grad():
        logits = model(pixels)
    # Written last, so that it marks a finished export.
    np.savez(folder / "expected.npz", pixel_values=pixels.numpy(), logits=logits.numpy())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
