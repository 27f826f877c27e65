"""Seeded texts, and `tokenize` beside the `tokenizers` package. The samples are model-written."""

import itertools
import json
import random
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import reference
from harness import Arrays

SAMPLE = """
hello World UNaffable don't 3.14 e-mail a_b $5 x^2 Café naïve Ångström straße ẞ ǅ ﬁn
İstanbul ıI ΟΔΟΣ ὀδός Привет ЙЁ שָׁלוֹם مَرْحَبًا नमस्ते क़ สวัสดีน้ำ বাংলা Tiếng Việt
你好 世界 豈 𠀀 こんにちは ガギ ｶﾞ 안녕하세요 Ａｂ ① ½ ﷺ … — « ¿ 。 ™ Ω 😀 🇩🇪 👍🏽 ❤️
[CLS] [SEP] [MASK] [cls] [SEP [[PAD]] <l> <r> <both> <bo solo Solo Zoë ZOE a+b a+b+c
"""
WORDS = [
    *SAMPLE.split(),
    "new york",
    "New\tYork",
    "e\u0301",
    "\u0301",
    "a\u0301\u0323",
    "a\u0323\u0301",
    "\u1112\u1161\u11ab",
    "\U0001f468\u200d\U0001f469\u200d\U0001f467",
    "so\u00adft",
    "nul\0l",
    "a" * 100,
    "é" * 101,
    "ab" * 200,
]
GAPS = [
    *" " * 12,
    "",
    "",
    "",
    "  ",
    "\r\n",
    *"\t\n\0\x0b\x1f\x7f\x85\xa0\u200b\u2028\u3000\ufeff\ufffd",
]


def corpus(count: int, seed: int) -> list[str]:
    draw = random.Random(seed)
    letters = sorted(set("".join(WORDS)))

    def word() -> str:
        if draw.random() < 0.85:
            return draw.choice(WORDS)
        return "".join(draw.choices(letters, k=draw.randint(1, 6)))

    def text() -> str:
        length = draw.choice([0, 1, 2, 4, 8, 16, 90])
        return draw.choice(GAPS) + "".join(word() + draw.choice(GAPS) for _ in range(length))

    return ["", *(text() for _ in range(count - 1))]


# Latin, marks, Greek, Cyrillic, Hebrew, Arabic, Indic, Thai, Hangul, punctuation, compatibility
# forms, kana, Han and mathematical letters; then emoji, with their modifiers and flags.
BLOCKS = (
    "0-7F 20-7E 61-7A 80-24F 300-36F 370-3FF 400-4FF 590-5FF 600-6FF 900-97F B80-BFF E00-E7F "
    "1100-11FF AC00-ACFF 1E00-1FFF 2000-206F 2070-218F 2460-24FF 3000-30FF 3300-33FF 4E00-4EFF "
    "FB00-FDFF FE00-FFFD 1D400-1D7FF"
)
SCRIPTS = [
    # Unicode 3.2's, on whose classes all libraries agree.
    [c for c in map(chr, range(first, last + 1)) if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    for first, last in ([int(n, 16) for n in block.split("-")] for block in BLOCKS.split())
]
SCRIPTS.append([*map(chr, range(0x1F600, 0x1F650)), *"\u200d\ufe0f🏽🇩🇪" * 8])
PIECES = (
    "<s> </s> <mask> <pad> <unk> <mas 's 'll 'S I'M don't 1234567 0.5 ▁ ▁▁a Ġ `` '' !!! ...... ---"
)


def random_texts(count: int, seed: int) -> list[str]:
    """Words of `corpus` among random letters of many scripts, and runs that cross the pieces in
    which a text is read."""
    draw = random.Random(seed)

    def word() -> str:
        kind = draw.random()
        if kind < 0.4:
            return "".join(draw.choices(draw.choice(SCRIPTS), k=draw.randint(1, 7)))
        if kind < 0.42:
            return draw.choice("a0. \né世") * draw.choice([3, 5, 7, 20, 300])
        return draw.choice(WORDS[:-3] if kind < 0.85 else PIECES.split())

    def text() -> str:
        words = (word() + draw.choice(GAPS) for _ in range(draw.choice([0, 1, 2, 4, 8, 16, 60])))
        return draw.choice(["", draw.choice(GAPS)]) + "".join(words)

    return ["", *(text() for _ in range(count - 1))]


def write(folder: Path, name: str, content: dict[str, Any]) -> Path:
    path = folder / f"{name}.json"
    path.write_text(json.dumps(content), encoding="utf-8")
    return path


def pipeline(folder: Path, name: str, path: Path, max_tokens: int, pair: bool = False) -> Path:
    inputs = ["text", "pair"] if pair else ["text"]
    node = {"op": "tokenize", "inputs": inputs, "tokenizer": str(path), "max_tokens": max_tokens}
    ports = ("input_ids", "attention_mask", "token_type_ids", "offsets")
    config = {
        "version": 1,
        "inputs": {port: {"dtype": "string", "shape": ["rows"]} for port in inputs},
        "nodes": {"tokens": node},
        "outputs": {port: f"tokens.{port}" for port in ports},
    }
    target = folder / f"{name}.yaml"
    target.write_text(json.dumps(config), encoding="utf-8")
    return target


def offsets_in_bytes(encoding: Any, sources: Sequence[str]) -> list[list[int]]:
    """The package counts code points."""
    ends = [[0, *itertools.accumulate(len(c.encode()) for c in text)] for text in sources]
    return [
        [ends[side or 0][at] for at in span]
        for side, span in zip(encoding.sequence_ids, encoding.offsets, strict=True)
    ]


def assert_same_tokens(
    got: Arrays, path: Path, texts: list[str], pairs: list[str] | None, max_tokens: int
) -> None:
    """Offsets are compared too if `got` has them."""
    for row, want in enumerate(reference.encode(path, texts, pairs, max_tokens)):
        sources, length = (
            [texts[row], pairs[row] if pairs else ""],
            got["attention_mask"][row].sum(),
        )
        assert got["input_ids"][row, :length].tolist() == want.ids, sources
        assert got["token_type_ids"][row, :length].tolist() == want.type_ids, sources
        if "offsets" in got and reference.HAS_OFFSETS:
            assert got["offsets"][row, :length].tolist() == offsets_in_bytes(want, sources), sources
