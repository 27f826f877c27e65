"""Image classification: JPEG or PNG bytes in, five labels out, and then a stream of pictures."""

import argparse
import os
from pathlib import Path

import numpy as np
from serving import Client, Failure

from demos import search, show
from demos.figures import Table

DEFAULT_MODEL = "hf:microsoft/resnet-50"
SUFFIXES = {".jpg", ".jpeg", ".png"}
MOST_SHOWN = 6
MOST_SENT = 64  # pictures that the load goes round


def pictures_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise Failure(f"{folder} is not a folder", 2)
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise Failure(f"{folder} has no .jpg, .jpeg or .png file", 2)
    return paths


def classify(client: Client, paths: list[Path], sent: Path) -> None:
    """Prints the first answers, and copies the pictures that got one to `sent`."""
    count = 0
    for path in paths:
        try:
            file = path.read_bytes()
            outputs = client.call("infer", "", {"image": [file]})
        except (OSError, Failure) as error:
            print(f"\n{search.shown(path.name)} is left out: {error}")
            continue
        (sent / f"{count}{path.suffix}").write_bytes(file)
        if count < MOST_SHOWN:
            print(f"\n{search.shown(path.name)}")
            scores = np.frombuffer(outputs["scores"]["data"], np.float32)
            for score, label in zip(scores, outputs["labels"]["data"], strict=True):
                print(f"  {score:6.1%}  {search.shown(label)}")
        count += 1
        if count == MOST_SENT:
            break
    if count == 0:
        raise Failure("none of the pictures could be read", 2)


def stream(running: show.Show, sent: Path) -> None:
    """Each picture is a request of its own."""
    steps = [
        show.Step(str(count), ["--input", sent, "--concurrency", count])
        for count in (4 * show.CORES, 2 * show.CORES, 1)
    ]
    table = Table({"time": 7, "open": 5, "pictures/s": 10, "per batch": 9, "mean latency": 12})
    try:
        for time, step, span in running.play(steps):
            figures = span.rate("images"), span.batch_rows("images"), span.latency("images")
            table.add(time, step.label, *figures)
    finally:
        whole = running.whole
        count, rate = whole.count("images"), whole.rate("images")
        print(f"\n{count:,} pictures in {whole.seconds:.1f} s: {rate:,.1f} pictures/s")


def run(options: argparse.Namespace, folder: Path) -> None:
    if not options.pictures:
        from demos import drawings  # only this needs Pillow

        drawings.save(folder)
    paths = pictures_in(options.pictures or folder)
    model = search.fetch(options.model, DEFAULT_MODEL)
    if not model:
        raise Failure("there is no model to show; name a folder with --model")
    os.environ["MODEL"] = model
    (sent := folder / "sent").mkdir()
    with show.start(options, show.CONFIGS / "images.yaml") as running:
        print(f"Serving {options.model} on 127.0.0.1:{running.server.port}")
        classify(running.client, paths, sent)
        running.announce('Choose a photograph of your own under "Try it", or send one:')
        print(f"  curl {running.url}/infer --data-binary @cat.jpg")
        stream(running, sent)


def main() -> None:
    parser = show.parser("images", __doc__)
    add = parser.add_argument
    add("--pictures", type=Path, metavar="FOLDER", help="your own (a few drawings)")
    add(
        "--model",
        default=DEFAULT_MODEL,
        metavar="MODEL",
        help="a folder or hf:ORG/NAME (%(default)s)",
    )
    options = parser.parse_args()
    with show.scratch() as folder:
        run(options, folder)
