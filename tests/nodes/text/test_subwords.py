"""BPE, Unigram and the steps around them, against the `tokenizers` package, on small vocabularies
that are made here."""

import base64
import collections
import functools
import json
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import sentencepiece
import tokenizers
from sentencepiece import sentencepiece_model_pb2

from harness import Client, RpcError, Server, sluice
from tokenizing import assert_same_tokens, pipeline, random_texts, write

SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
TRAINING = [text.replace("\0", "") for text in random_texts(250, seed=0)]
IDS = ["input_ids", "attention_mask", "token_type_ids"]
LIMIT = 4000
Json = dict[str, Any]


def step(kind: str, **options: Any) -> Json:
    return {"type": kind, **options}


def normalizers(*steps: Json) -> Json:
    return step("Sequence", normalizers=steps)


def splitters(*steps: Json) -> Json:
    return step("Sequence", pretokenizers=steps)


def replace(pattern: str, content: str, kind: str = "Regex") -> Json:
    return step("Replace", pattern={kind: pattern}, content=content)


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def byte_level(**changes: bool) -> Json:
    return step("ByteLevel", add_prefix_space=False, trim_offsets=True) | changes


def metaspace(**options: Any) -> Json:
    return step("Metaspace", replacement="▁", **options)


def precompiled(rule: str) -> Json:
    """One of SentencePiece's own character maps. XLM-RoBERTa and T5 have nmt_nfkc."""
    saved = sentencepiece.SentencePieceNormalizer(rule_name=rule).serialized_model_proto()
    spec = sentencepiece_model_pb2.ModelProto.FromString(saved).normalizer_spec
    text = base64.b64encode(spec.precompiled_charsmap).decode()
    return step("Precompiled", precompiled_charsmap=text)


@functools.cache
def trained(words: str, **options: str) -> Json:
    """A BPE model on words that are cut into 'bytes', at 'spaces', or not at all."""
    tokenizer: Any = tokenizers.Tokenizer(tokenizers.models.BPE())
    pre, settings = tokenizers.pre_tokenizers, {"limit_alphabet": 300, **options}
    tokenizer.pre_tokenizer = pre.Metaspace() if words == "spaces" else pre.Whitespace()
    if words == "bytes":
        tokenizer.pre_tokenizer = pre.ByteLevel()
        settings["initial_alphabet"] = pre.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500, special_tokens=SPECIALS, show_progress=False, **settings
    )
    tokenizer.train_from_iterator(TRAINING, trainer)
    model: Json = json.loads(tokenizer.to_str())["model"]
    return model


def with_entries(model: Json, entries: list[str], **options: Any) -> Json:
    tokens = dict.fromkeys([*sorted(model["vocab"], key=model["vocab"].get), *entries])
    return model | options | {"vocab": {token: index for index, token in enumerate(tokens)}}


def unigram() -> Json:
    """Frequent substrings, with scores in float32 as SentencePiece's are."""
    text = "▁".join(TRAINING).replace(" ", "▁")
    counts = collections.Counter(text[i : i + n] for n in (1, 2, 3, 5) for i in range(len(text)))
    draw = random.Random(0)
    vocab = [
        [piece, float(np.float32(math.log(count / len(text)) - 4 - draw.random()))]
        for piece, count in counts.most_common(2500)
    ]
    return step("Unigram", unk_id=3, vocab=[*([token, 0.0] for token in SPECIALS), *vocab])


def specials(**mask: bool) -> list[Json]:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return [
        {"id": index, "content": token, "special": True} | flags | (mask if index == 4 else {})
        for index, token in enumerate(SPECIALS)
    ]


def untyped(part: Json) -> Json:
    return {key: value for key, value in part.items() if key != "type"}


ENDS = {"cls": ["<s>", 0], "sep": ["</s>", 2]}
BYTE_PAIRS, UNIGRAM, NMT_NFKC = trained("bytes"), unigram(), precompiled("nmt_nfkc")
ROBERTA = {
    "added_tokens": specials(lstrip=True, normalized=True),
    "pre_tokenizer": byte_level(),
    "post_processor": step("RobertaProcessing", trim_offsets=True, add_prefix_space=False, **ENDS),
    "model": BYTE_PAIRS,
}
PLAIN_UNIGRAM = {
    "added_tokens": specials(lstrip=True),
    "pre_tokenizer": metaspace(),
    "post_processor": step("BertProcessing", **ENDS),
    "model": UNIGRAM,
}
XLM_ROBERTA = PLAIN_UNIGRAM | {
    "normalizer": NMT_NFKC,
    "pre_tokenizer": splitters(step("WhitespaceSplit"), metaspace(add_prefix_space=True)),
}
CHARACTER_PAIRS = PLAIN_UNIGRAM | {"model": trained("spaces") | {"unk_token": "<unk>"}}
AFFIXED = trained("words", continuing_subword_prefix="##", end_of_word_suffix="</w>")
WORD_PIECES = trained("words", continuing_subword_prefix="##")["vocab"]
BERT = PLAIN_UNIGRAM | {
    "normalizer": step(
        "BertNormalizer", clean_text=True, handle_chinese_chars=True, lowercase=True
    ),
    "pre_tokenizer": step("BertPreTokenizer"),
    "model": step(
        "WordPiece",
        vocab=WORD_PIECES,
        unk_token="<unk>",
        continuing_subword_prefix="##",
        max_input_chars_per_word=100,
    ),
}
LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]


def cut_by(*steps: Json) -> Json:
    """With an entry for every byte, each word's border and each character shows in the tokens."""
    last = byte_level(use_regex=False, add_prefix_space=True)
    return ROBERTA | {"pre_tokenizer": splitters(*steps, last), "post_processor": None}


def normalised_by(*steps: Json) -> Json:
    return ROBERTA | {"normalizer": normalizers(*steps)}


KINDS = {"roberta": ROBERTA, "xlm_roberta": XLM_ROBERTA, "bert": BERT}
VARIANTS = {
    "gpt2": ROBERTA | {"post_processor": byte_level(trim_offsets=False)},
    "prefix_space": ROBERTA
    | {
        "added_tokens": specials(lstrip=True, rstrip=True),
        "pre_tokenizer": byte_level(add_prefix_space=True),
        "post_processor": step(
            "Sequence",
            processors=[byte_level(add_prefix_space=True), step("BertProcessing", **ENDS)],
        ),
    },
    "old_spelling": ROBERTA
    | {
        "normalizer": {"normalizers": [{"strip_left": True, "strip_right": False}]},
        "post_processor": untyped(ROBERTA["post_processor"]),
        "model": untyped(BYTE_PAIRS) | {"merges": [" ".join(m) for m in BYTE_PAIRS["merges"]]},
    },
    "shuffled_merges": ROBERTA | {"model": BYTE_PAIRS | {"merges": BYTE_PAIRS["merges"][::-1]}},
    "llama_3": ROBERTA
    | {
        "pre_tokenizer": splitters(split(LLAMA_3), byte_level(use_regex=False)),
        "model": BYTE_PAIRS | {"ignore_merges": True, "merges": BYTE_PAIRS["merges"][:100]},
    },
    "llama_2": CHARACTER_PAIRS
    | {
        "added_tokens": specials(normalized=True),
        "normalizer": normalizers(step("Prepend", prepend="▁"), replace(" ", "▁", "String")),
        "pre_tokenizer": None,
        "model": with_entries(CHARACTER_PAIRS["model"], BYTES, byte_fallback=True, fuse_unk=True),
    },
    "unknown": CHARACTER_PAIRS,
    "fused_unknown": CHARACTER_PAIRS | {"model": CHARACTER_PAIRS["model"] | {"fuse_unk": True}},
    "no_unknown": CHARACTER_PAIRS | {"model": trained("spaces")},
    "some_bytes": CHARACTER_PAIRS
    | {"model": with_entries(CHARACTER_PAIRS["model"], BYTES[:0xE2], byte_fallback=True)},
    "affixes": CHARACTER_PAIRS
    | {"pre_tokenizer": step("Whitespace"), "model": AFFIXED | {"unk_token": "<unk>"}},
    "word_level": BERT | {"model": step("WordLevel", vocab=WORD_PIECES, unk_token="<unk>")},
    "plain_unigram": PLAIN_UNIGRAM | {"added_tokens": [], "model": untyped(UNIGRAM)},
    "unigram_bytes": PLAIN_UNIGRAM
    | {
        "model": UNIGRAM
        | {"byte_fallback": True, "vocab": UNIGRAM["vocab"] + [[b, -9.0] for b in BYTES[:0xF0]]}
    },
    "first": PLAIN_UNIGRAM | {"pre_tokenizer": metaspace(prepend_scheme="first", split=False)},
    "never": PLAIN_UNIGRAM | {"pre_tokenizer": metaspace(prepend_scheme="never")},
    "t5": XLM_ROBERTA
    | {
        "normalizer": normalizers(
            NMT_NFKC, step("Strip", strip_left=False, strip_right=True), replace(" {2,}", "▁")
        ),
        "pre_tokenizer": metaspace(prepend_scheme="first"),
    },
    "charsmap": normalised_by(precompiled("nfkc_cf")),
    "albert": normalised_by(
        replace("``", '"', "String"),
        step("NFKD"),
        step("StripAccents"),
        step("Lowercase"),
        NMT_NFKC,
    ),
    "nmt": normalised_by(step("Nmt"), step("Strip", strip_left=True, strip_right=True)),
    "empty_matches": normalised_by(replace(r"(?<=[a-e])\d*", "#")),
    "lines": cut_by(split(r"^..|.$")),
    "byte_normalizer": ROBERTA | {"normalizer": step("ByteLevel"), "pre_tokenizer": None},
    "digits": cut_by(step("Digits", individual_digits=True)),
    "numbers": cut_by(step("Digits", individual_digits=False)),
    "whitespace": cut_by(step("Whitespace")),
    "delimiter": cut_by(step("CharDelimiterSplit", delimiter="a")),
    "literal": cut_by(step("Split", pattern={"String": ".."}, behavior="Removed", invert=False)),
    "bloom": cut_by(split(" ?[^(\\s|[.,!?…。，、।۔،])]+")),
    "thousands": cut_by(split(r"(?=(\d{3})+(?!\d))"), split(r"\p{Han}{,2}\u002E|\p{Greek}+")),
    "word_borders": cut_by(split(r"\b[a-z]\w|(?<=ll)\S\B")),
    **{f"punctuation_{b}": cut_by(step("Punctuation", behavior=b)) for b in BEHAVIORS},
    **{f"split_{b}": cut_by(split(r"\s|[a-e]+", b)) for b in BEHAVIORS},
    **{f"inverse_{b}": cut_by(split(r"\s|[a-e]+", b, invert=True)) for b in BEHAVIORS},
}
# The package's offsets slip where a character is left out, or a token overtakes another. It
# also trims white space that a normalizer made off an added token.
SLIPPING = {"nmt", "xlm_roberta", "t5", "albert", "no_unknown", "some_bytes"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("subwords")


@pytest.fixture(scope="module")
def client(folder: Path) -> Iterator[Client]:
    paths = {name: write(folder, name, content) for name, content in (KINDS | VARIANTS).items()}
    targets = [pipeline(folder, name, path, LIMIT) for name, path in paths.items()]
    targets += [pipeline(folder, f"{name}_pairs", paths[name], 25, pair=True) for name in KINDS]
    targets += [pipeline(folder, f"{name}_whole", paths[name], 1 << 22) for name in KINDS]
    with Server(*targets) as server:
        yield server.connect()


def compare(client: Client, folder: Path, name: str, texts: list[str], offsets: bool) -> None:
    got = client.infer({"text": texts}, name, outputs=IDS + ["offsets"] * offsets)
    assert_same_tokens(got, folder / f"{name}.json", texts, None, LIMIT)


@pytest.mark.parametrize("name", KINDS)
def test_ids_on_thousands_of_texts(client: Client, folder: Path, name: str) -> None:
    for seed in range(1, 11):
        compare(client, folder, name, random_texts(300, seed), offsets=False)


@pytest.mark.parametrize("name", [*KINDS, *VARIANTS])
def test_each_step(client: Client, folder: Path, name: str) -> None:
    compare(client, folder, name, random_texts(100, seed=11), name not in SLIPPING)


@pytest.mark.parametrize("name", KINDS)
def test_pairs_that_are_cut(client: Client, folder: Path, name: str) -> None:
    """Without the control characters that a character map removes, all offsets agree."""
    texts, pairs = (
        ["".join(c for c in text if c.isprintable()) for text in random_texts(200, seed)]
        for seed in (12, 13)
    )
    got = client.infer({"text": texts, "pair": pairs}, f"{name}_pairs")
    assert_same_tokens(got, folder / f"{name}.json", texts, pairs, 25)


@pytest.mark.parametrize("name", KINDS)
def test_long_runs(client: Client, folder: Path, name: str) -> None:
    letters = "".join(random.Random(0).choices("helowrd", k=20_000))
    for text in letters, "a" * 20_001, " " * 20_000 + "a", " " * 20_000 + "<mask>", "世" * 9_000:
        got = client.infer({"text": [text]}, f"{name}_whole")
        assert_same_tokens(got, folder / f"{name}.json", [text], None, 1 << 22)


@pytest.mark.once
def test_a_word_past_the_limit_loses_nothing(client: Client) -> None:
    got = client.infer({"text": ["q" * 1_100_000]}, "xlm_roberta_whole", outputs=["input_ids"])
    pieces = [UNIGRAM["vocab"][index][0] for index in got["input_ids"][0, 1:-1]]
    assert "".join(pieces) == "▁" + "q" * 1_100_000


def test_what_a_tokenizer_cannot_encode_fails_that_request_alone(tmp_path: Path) -> None:
    contents = {
        "unigram": PLAIN_UNIGRAM | {"model": UNIGRAM | {"unk_id": None}},
        "bpe": CHARACTER_PAIRS | {"model": trained("spaces") | {"unk_token": "<lost>"}},
        "regex": cut_by(split("(a+)+b[cd]")),
    }
    targets = [pipeline(tmp_path, k, write(tmp_path, k, v), 9) for k, v in contents.items()]
    with Server(*targets) as server:
        client = server.connect()
        for name in contents:
            cause = "takes too long" if name == "regex" else "no token for unknown text"
            with pytest.raises(RpcError, match=f"invalid_input.*{cause}"):
                client.infer({"text": ["\U0001f9ff " + "a" * 60 + "b"]}, name)
            assert client.infer({"text": ["a"]}, name)["input_ids"].size > 0


def test_steps_may_not_multiply_a_text_without_bound(tmp_path: Path) -> None:
    contents = {
        "replace": normalised_by(*[replace("é", "é" * 64, "String")] * 7),
        "bytes": normalised_by(*[step("ByteLevel")] * 40),
        "prefix": normalised_by(step("Prepend", prepend="é" * 5000)),
    }
    longest_real = cut_by(split(".")) | {"normalizer": step("NFKD")}
    files = {k: v | {"added_tokens": []} for k, v in (contents | {"real": longest_real}).items()}
    targets = [pipeline(tmp_path, k, write(tmp_path, k, v), 1 << 20) for k, v in files.items()]
    with Server(*targets) as server:
        client = server.connect()
        for name in contents:
            with pytest.raises(RpcError, match=r"invalid_input.*more than 128 times as long"):
                client.infer({"text": ["é"]}, name)
        assert client.infer({"text": ["\ufdfa" * 2000]}, "real")["input_ids"].size > 18 * 2000


def test_a_damaged_character_map_reads_nothing_outside_itself(tmp_path: Path) -> None:
    saved = base64.b64decode(NMT_NFKC["precompiled_charsmap"])
    size = int.from_bytes(saved[:4], "little")
    maps = [b"\0" * 4, (2048).to_bytes(4, "little") + saved[4:2052], saved[: size + 40]]
    targets = []
    for name, data in zip("abc", maps, strict=True):
        damaged = step("Precompiled", precompiled_charsmap=base64.b64encode(data).decode())
        path = write(tmp_path, name, normalised_by(damaged))
        targets.append(pipeline(tmp_path, name, path, LIMIT))
    with Server(*targets) as server:
        for name in "abc":
            assert len(server.connect().infer({"text": TRAINING}, name)["input_ids"]) == 250


SMALL = {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
REFUSALS = [
    ({"model": SMALL | {"dropout": 0.1}}, "the option 'dropout' of the model 'BPE'"),
    ({"model": SMALL | {"split_digits": True}}, "the option 'split_digits' of the model 'BPE'"),
    ({"model": SMALL | {"byte_fallback": True, "end_of_word_suffix": "_"}}, "'byte_fallback' of"),
    ({"model": SMALL | {"merges": ["a b", "b a"]}}, "lacks the result of the merge 'b a'"),
    ({"model": SMALL | {"merges": [["a", "c"]]}}, "lacks a part of the merge 'a c'"),
    ({"model": SMALL | {"merges": ["a b", "ab"]}}, "merge 2 must be two tokens"),
    ({"model": step("BPE", vocab={})}, "needs a list of 'merges'"),
    ({"model": step("Unigram", vocab=[])}, "needs a 'vocab' that lists [token, score]"),
    ({"model": {"vocab": [["a", 0], ["b"]]}}, "entry 1 of the vocab must be [token, score]"),
    ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, "the unk_id must be an id from 0 to 0"),
    ({"normalizer": step("NFC", quick=1)}, "the option 'quick' of the normalizer 'NFC'"),
    ({"normalizer": step("Precompiled", precompiled_charsmap="////")}, "charsmap is damaged"),
    ({"normalizer": step("Replace", content="")}, "must hold a 'String' or a 'Regex'"),
    ({"normalizer": replace("(a", "")}, "the pattern '(a': missing closing parenthesis"),
    ({"normalizer": normalizers(*[replace("a", "b")] * 65)}, "more than 64 steps"),
    ({"pre_tokenizer": splitters(step("FixedLength"))}, "the pre_tokenizer 'FixedLength' is not"),
    ({"pre_tokenizer": metaspace(prepend_scheme="last")}, "prepend_scheme 'last' is not"),
    ({"pre_tokenizer": step("Metaspace", replacement="ab")}, "'replacement' must be one"),
    ({"pre_tokenizer": split("a", "Doubled")}, "behavior 'Doubled' is not supported"),
    ({"pre_tokenizer": split("[a-z&&[^b]]")}, "'&&' is not supported there"),
    ({"pre_tokenizer": split("(?m)a.")}, "'(?m' is not supported there"),
    ({"pre_tokenizer": split(r"\d{1,3}+")}, "'{1,3}+' is not supported there"),
    ({"pre_tokenizer": split(r"a\Kb")}, r"'\K' is not supported there"),
    (
        {"post_processor": step("Sequence", processors=[step("BertProcessing", **ENDS)] * 2)},
        "'BertProcessing' is not supported after another",
    ),
]


@pytest.mark.once
@pytest.mark.parametrize(("changes", "message"), REFUSALS)
def test_refusals_name_the_cause(tmp_path: Path, changes: Json, message: str) -> None:
    path = write(tmp_path, "t", {"model": SMALL} | changes)
    done = sluice("check", pipeline(tmp_path, "t", path, 9))
    assert done.returncode == 2 and message in done.stderr
