"""From a file's bytes to ResNet-50's input on one core: decode, resize to 256, crop to 224 and
normalise. The peers are Pillow with NumPy and, where it is installed, torchvision.

They take turns in each round. The report goes to standard output as Markdown.
"""

import argparse
import importlib.util
import io
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import report
import runs
import serving
from PIL import Image
from runs import BUILD, progress

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CONFIG = f"""
inputs: {{image: {{dtype: bytes, shape: [rows]}}}}
nodes:
  picture: {{op: decode_image, input: image, resize: 256, crop: 224, filter: bicubic}}
  pixels: {{op: normalize_image, input: picture, mean: {MEAN}, std: {STD}}}
outputs: {{pixels: pixels}}
"""
FILES = [("jpg", 500, 375), ("jpg", 1920, 1080), ("jpg", 4032, 3024), ("png", 1024, 768)]

Peer = Callable[[bytes], object]


def draw(path: Path, size: tuple[int, int]) -> None:
    """Clouds with detail at every scale, which compress about as a photograph does."""
    random = np.random.default_rng(0)
    picture = Image.new("RGB", size)
    for layer, cells in enumerate((4, 20, 100, size[0] // 3), 1):
        noise = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
        picture = Image.blend(picture, noise.resize(size), 1 / layer)
    picture.save(path, quality=90)


def pillow() -> Peer:
    factor = 1 / (255 * np.array(STD, np.float32)[:, None, None])
    offset = np.divide(MEAN, STD, dtype=np.float32)[:, None, None]

    def prepare(file: bytes) -> object:
        picture = Image.open(io.BytesIO(file))
        # A box lets Pillow, too, compute only what the crop keeps.
        half = min(picture.size) * 224 / 256 / 2
        x, y = picture.width / 2, picture.height / 2
        box = x - half, y - half, x + half, y + half
        small = np.asarray(picture.resize((224, 224), Image.Resampling.BICUBIC, box))
        return np.ascontiguousarray(small.transpose(2, 0, 1)) * factor - offset

    return prepare


def torchvision() -> Peer:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms.v2 import functional as steps

    torch.set_num_threads(1)

    def prepare(file: bytes) -> object:
        picture = decode_image(torch.frombuffer(bytearray(file), dtype=torch.uint8))
        small = steps.center_crop(steps.resize(picture, [256], Image.Resampling.BICUBIC), [224])
        return steps.normalize(steps.to_dtype(small, scale=True), MEAN, STD, inplace=True)

    return prepare


def rate(peer: Peer, file: bytes, seconds: float) -> float:
    peer(file)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        peer(file)
        count += 1
    return count / elapsed


def measure(options: argparse.Namespace, peers: list[Peer], config: Path, path: Path) -> list[str]:
    load = ["--input", str(path), "--concurrency", "2", "--seconds", str(options.seconds)]
    ours: list[float] = []
    theirs: list[list[float]] = [[] for _ in peers]
    for _ in range(options.rounds):
        ours.append(runs.bench(options.sluice, str(config), *load, "--warmup", "0.2")["rows_per_s"])
        for peer, rates in zip(peers, theirs, strict=True):
            rates.append(rate(peer, path.read_bytes(), options.seconds))
    ratios = [own / max(others) for own, *others in zip(ours, *theirs, strict=True)]
    medians = [f"{statistics.median(rates):,.1f}" for rates in (ours, *theirs)]
    return [*medians, report.spread(ratios, 2)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run images", description=__doc__)
    parser.add_argument("--sluice", type=Path, default=BUILD / "sluice", metavar="PATH")
    parser.add_argument("--rounds", type=runs.count, default=3, metavar="N")
    parser.add_argument("--seconds", type=serving.seconds, default=1, metavar="S", help="of a turn")
    options = parser.parse_args()
    options.sluice = runs.program(options.sluice)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    peers = {"pillow": pillow()}
    if importlib.util.find_spec("torchvision"):
        peers["torchvision"] = torchvision()
    rows = []
    with tempfile.TemporaryDirectory(prefix="sluice-bench-") as folder:
        (config := Path(folder, "images.yaml")).write_text(CONFIG)
        for kind, width, height in FILES:
            draw(path := Path(folder, f"picture.{kind}"), (width, height))
            progress(name := f"{width} x {height} .{kind}, {path.stat().st_size // 1000:,} kB")
            rows.append([name, *measure(options, list(peers.values()), config, path)])
    print(f"{report.hardware()}\n\n{report.versions(options.sluice, peers)}\n")
    print(report.table(["Pictures/s", "Sluice", *peers, "Times the best peer"], rows))


if __name__ == "__main__":
    serving.run_main(main)
