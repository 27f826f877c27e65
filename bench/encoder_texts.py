"""The texts that every contestant of the encoder benchmark gets."""

import argparse
import bisect
import itertools
import random
from collections.abc import Iterator, Sequence

from encoder_model import Model
from serving import Failure

FEWEST, MOST = 32, 1000  # texts in a sample that is sized by time


def lengths(word: str) -> range:
    """An argparse type."""
    low, _, high = word.partition("-")
    if not (low.isdigit() and high.isdigit() and 0 < int(low) <= int(high)):
        raise argparse.ArgumentTypeError(f"expected a range such as 8-256, not '{word}'")
    return range(int(low), int(high) + 1)


def joined(every: Sequence[str], model: Model, span: range, seed: int) -> Iterator[str]:
    """Texts whose lengths in tokens, special ones included, are spread evenly over `span`."""
    if span[-1] > model.max_tokens:
        raise Failure(f"--lengths: the model takes at most {model.max_tokens} tokens", 2)
    tokenize, chance = model.tokenizer(), random.Random(seed)

    def make(wanted: int) -> str:
        words: list[str] = []
        while len(words) < wanted:
            words += chance.choice(every).split()

        def tokens(count: int) -> int:
            return len(tokenize([" ".join(words[:count])])[0])

        # A word may be several tokens: cut after one, and stay within the span if that can be.
        count = bisect.bisect_left(range(len(words)), wanted, lo=1, key=tokens)
        return " ".join(words[: count - (count > 1 and tokens(count) > span[-1])])

    return (make(chance.choice(span)) for _ in itertools.count())


def within(texts: Iterator[str], model: Model, flops: float) -> list[str]:
    """The first texts, until they cost that much."""
    tokenize = model.tokenizer()
    sample: list[str] = []
    for text in itertools.islice(texts, MOST):
        if flops <= 0 and len(sample) >= FEWEST:
            break
        sample.append(text)
        flops -= model.flops(len(tokenize([text])[0]))
    return sample
