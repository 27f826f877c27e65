"""Generated pictures, as files of every kind, and what Pillow makes of them."""

import io
import json
import struct
import zlib

import numpy as np
from PIL import Image, ImageOps

from models import node, onnx_model

FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}


def picture(width, height, seed=0):
    """Patches of colour under noise, which reaches both ends of a byte."""
    random = np.random.default_rng([seed, width, height])
    patches = Image.fromarray(random.integers(0, 256, (5, 4, 3), np.uint8)).resize((width, height))
    noisy = np.asarray(patches) + random.integers(-90, 90, (height, width, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def saved(image, kind="JPEG", orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x112] = orientation
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour, rows, interlaced=False, before=b"", after=b""):
    """For what Pillow does not write. `rows` is the data, with its filter bytes."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = [chunk(b"IHDR", header), before, chunk(b"IDAT", zlib.compress(rows)), after]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks) + chunk(b"IEND")


def upright(file):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")


def framed(image, resize=None, filter="bilinear", crop=None, crop_rounding="down"):
    """The steps of decode_image's attributes, as an array."""
    if isinstance(resize, int):
        resize = [int(resize * side / min(image.size)) for side in image.size[::-1]]
    if resize and int(Image.__version__.partition(".")[0]) < 13:
        (width, height), (new_height, new_width) = image.size, resize
        y_first = height - new_height > max(2 * (width - new_width), 0)  # as later versions choose
        image = image.resize(
            (width, new_height) if y_first else (new_width, height), FILTERS[filter]
        )
    if resize:
        image = image.resize(resize[::-1], FILTERS[filter])
    if crop:
        size = np.broadcast_to(crop, 2)[::-1]
        excess = np.array(image.size) - size
        even = np.where(excess < 0, -(-excess // 2), np.round(excess / 2))
        corner = excess // 2 if crop_rounding == "down" else even.astype(int)
        image = image.crop((*corner, *(corner + size)))
    return np.asarray(image)


def normalized(pixels, mean, std):
    return ((pixels / 255 - mean) / std).astype(np.float32).transpose(2, 0, 1)


STEPS = {"size": [6, 5], "image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
LABELS = [f"class {letter}" for letter in "abcdefg"]


def tiny_classifier(folder, shape=("batch", 3, 6, 5), softmax=False, dtype="float32", **files):
    """A folder whose model is one linear layer. `files` replace its JSON files; None omits one."""
    weights = np.random.default_rng(0).normal(0, 0.2, (np.prod(shape[1:]), len(LABELS)))
    nodes = [node("Flatten", "pixels", "flat"), node("MatMul", "flat w", "out")]
    nodes += [node("Softmax", "out", "odds")] * softmax
    folder.mkdir()
    inputs, constants = {"pixels": (dtype, shape)}, {"w": weights.astype(dtype)}
    onnx_model(folder / "model.onnx", nodes, inputs, nodes[-1].output, constants)
    config = {"architectures": ["TinyForImageClassification"], "id2label": dict(enumerate(LABELS))}
    for name, content in {"config": config, "preprocessor_config": STEPS, **files}.items():
        if content is not None:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
