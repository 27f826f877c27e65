"""Semantic search on a served model, then a stream of sentences at full speed."""

import argparse
import itertools
import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import serving
from serving import Client

SAMPLE = Path(__file__).with_name("sentences.txt")  # model-written, as are the questions
QUESTIONS = [
    "What should I cook tonight?",
    "My computer is not working.",
    "How do animals survive the cold?",
    "I need to save more money.",
]
MATCHES = 3
WIDTH = 100


def shown(text: str) -> str:
    """Short enough for a line, and with nothing that a terminal would obey."""
    printable = "".join(c if c.isprintable() else "?" for c in text[: WIDTH + 1])
    return printable if len(printable) <= WIDTH else printable[: WIDTH - 3] + "..."


def search(client: Client, texts: list[str], questions: list[str], window: int) -> None:
    """Without questions, asks a few of the texts, which then do not count as their own match."""
    print(f"Embedding {len(texts):,} sentences", flush=True)
    vectors = client.embed(texts, window)
    asked = questions or random.Random(0).sample(texts, min(len(texts), len(QUESTIONS)))
    for question, vector in zip(asked, client.embed(asked), strict=True):
        print(f"\n{shown(question)}")
        scores = vectors @ vector
        ranked = (i for i in np.argsort(-scores) if questions or texts[i] != question)
        for index in itertools.islice(ranked, MATCHES):
            print(f"  {scores[index]:5.2f}  {shown(texts[index])}")


def stream(client: Client, texts: list[str], seconds: float, window: int) -> None:
    print(f"\nStreaming for {seconds:g} s: one sentence per request, {window} open", flush=True)
    live = sys.stdout.isatty()
    start = shown_at = time.monotonic()
    count = shown_count = 0
    sent = itertools.takewhile(lambda _: time.monotonic() < start + seconds, itertools.cycle(texts))
    try:
        for _ in client.stream(sent, window):
            count += 1
            if (now := time.monotonic()) - shown_at >= 1:
                rate = (count - shown_count) / (now - shown_at)
                line = f"  {now - start:3.0f} s  {rate:7,.0f} sentences/s"
                print(line, end="\r" if live else "\n", flush=True)
                shown_at, shown_count = now, count
    finally:
        elapsed = time.monotonic() - start
        summary = f"{count:,} sentences in {elapsed:.1f} s: {count / elapsed:,.0f} sentences/s"
        print("\r\033[K" + summary if live else summary, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="demos/run search", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=serving.seconds, default=10, metavar="S", help="of streaming (10)")
    add("--corpus", type=Path, metavar="FILE", help="a text per line, or a .csv's text column")
    add("--ask", action="append", default=[], metavar="QUESTION", help="may be repeated")
    add("--model", default=serving.DEFAULT_MODEL, metavar="TARGET", help="(%(default)s)")
    options = parser.parse_args()
    texts = list(dict.fromkeys(serving.read_texts(options.corpus or SAMPLE)))
    questions = options.ask or ([] if options.corpus else QUESTIONS)
    window = serving.OPEN_PER_CORE * len(os.sched_getaffinity(0))
    binary = Path(os.environ["SLUICE_BINARY"])

    with serving.serve(binary, serving.fetch(binary, options.model)) as (server, client):
        print(f"Serving {options.model} on 127.0.0.1:{server.port}")
        search(client, texts, questions, window)
        stream(client, texts, options.seconds, window)


if __name__ == "__main__":
    serving.run_main(main)
