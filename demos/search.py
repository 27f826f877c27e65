"""Semantic search over a text file, then a stream of questions from a few clients or many."""

import argparse
import os
import random
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import serving
from serving import Client, Failure

from demos import fusion, show
from demos.figures import Table

SAMPLE = Path(__file__).with_name("sentences.txt")  # model-written, as are the questions
QUESTIONS = [
    "What should I cook tonight?",
    "My computer is not working.",
    "How do animals survive the cold?",
    "I need to save more money.",
]
MATCHES = 3
WIDTH = 100
JOINERS = "\u200c\u200d"  # in Persian and Indic words, and in emoji
MOST_SENT = 10_000  # texts that the load goes round
HUB_PATIENCE_S = 5
FULL_LOAD = serving.OPEN_PER_CORE * show.CORES

Ranking = Iterable[tuple[float, str]]  # best first


def shown(text: str) -> str:
    """Short enough for a line, and with nothing that a terminal would obey."""
    printable = "".join(c if c.isprintable() or c in JOINERS else "?" for c in text[: WIDTH + 1])
    return printable if len(printable) <= WIDTH else printable[: WIDTH - 3] + "..."


def fetch(model: str, default: str = serving.DEFAULT_MODEL) -> str | None:
    """A cached model needs no hub. None if the hub cannot give it."""
    if not model.startswith("hf:"):
        return model
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    cached = subprocess.run([show.binary(), "pull", model], env=offline, capture_output=True)
    if cached.returncode == 0:
        return os.fsdecode(cached.stdout).removesuffix("\n")
    os.environ.setdefault("HF_HUB_DOWNLOAD_TIMEOUT", str(HUB_PATIENCE_S))
    try:
        return serving.fetch(show.binary(), model)
    except Failure as failure:
        if failure.status == 2 and model != default:
            raise
        print(f"warning: {failure}", file=sys.stderr)
        return None


def ranked_by_server(client: Client, question: str) -> Ranking:
    outputs = client.call("infer", "", {"question": [question]})
    scores = np.frombuffer(outputs["scores"]["data"], np.float32)
    return zip(scores, outputs["lines"]["data"], strict=True)


def ranked_here(client: Client, texts: list[str], asked: list[str]) -> list[Ranking]:
    """For a pipeline file that gives embeddings, which search.yaml's `model` node cannot take."""
    scores = client.embed(asked) @ client.embed(texts, FULL_LOAD).T
    return [[(row[i], texts[i]) for i in np.argsort(-row)[: MATCHES + 1]] for row in scores]


def print_matches(question: str, ranking: Ranking, but_itself: bool) -> None:
    print(f"\n{shown(question)}")
    matches = [(score, text) for score, text in ranking if not but_itself or text != question]
    for score, text in matches[:MATCHES]:
        print(f"  {score:5.2f}  {shown(text)}")


def stream(running: show.Show, sent: Path) -> None:
    """Each sentence is a request of its own."""
    (name,) = running.whole.after["pipelines"]
    steps = [
        show.Step(str(count), ["--input", sent, "--concurrency", count])
        for count in (FULL_LOAD, FULL_LOAD // 8, 2 * show.CORES, 1, FULL_LOAD // 8, FULL_LOAD)
    ]
    table = Table({"time": 7, "open": 5, "sentences/s": 11, "per batch": 9, "mean latency": 12})
    try:
        for time, step, span in running.play(steps):
            table.add(time, step.label, span.rate(name), span.batch_rows(name), span.latency(name))
    finally:
        whole = running.whole
        count, rate = whole.count(name), whole.rate(name)
        print(f"\n{count:,} sentences in {whole.seconds:.1f} s: {rate:,.0f} sentences/s")


def run(options: argparse.Namespace, model: str, texts: list[str], folder: Path) -> None:
    """Without questions, asks a few of the texts, which then do not count as their own match."""
    questions = options.ask or ([] if options.corpus else QUESTIONS)
    sent = random.Random(0).sample(texts, min(len(texts), MOST_SENT))
    asked = questions or sent[: len(QUESTIONS)]
    for name, lines in ("corpus.txt", texts), ("sent.txt", sent):
        (folder / name).write_text("\n".join(lines), encoding="utf-8")
    os.environ.update(CORPUS=str(folder / "corpus.txt"), MODEL=model, MATCHES="10")
    is_folder = Path(model).is_dir()
    print(f"Embedding {len(texts):,} sentences")
    with show.start(options, show.CONFIGS / "search.yaml" if is_folder else model) as running:
        print(f"Serving {options.model} on 127.0.0.1:{running.server.port}")
        if is_folder:
            rankings = [ranked_by_server(running.client, question) for question in asked]
        else:
            rankings = ranked_here(running.client, texts, asked)
        for question, ranking in zip(asked, rankings, strict=True):
            print_matches(question, ranking, but_itself=not questions)
        running.announce(
            "As more requests are open at once, batches grow, and waiting takes over the latency. "
            'Type a question of your own into "Try it".'
        )
        stream(running, folder / "sent.txt")


def main() -> None:
    parser = show.parser("search", __doc__)
    add = parser.add_argument
    add("--corpus", type=Path, metavar="FILE", help="a text per line, or a .csv's text column")
    add("--ask", action="append", default=[], metavar="QUESTION", help="may be repeated")
    add("--model", default=serving.DEFAULT_MODEL, metavar="TARGET", help="(%(default)s)")
    options = parser.parse_args()
    texts = list(dict.fromkeys(serving.read_texts(options.corpus or SAMPLE)))
    if model := fetch(options.model):
        with show.scratch() as folder:
            run(options, model, texts, folder)
    else:
        print("Running the fusion demo instead, which needs no download.\n")
        fusion.run(options)
