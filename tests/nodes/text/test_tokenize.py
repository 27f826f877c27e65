"""`tokenize` against the `tokenizers` package. The sample texts are model-written."""

import string
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import reference
from harness import Arrays, RpcError, Server, sluice
from tokenizing import WORDS, corpus, offsets_in_bytes, pipeline, write


def vocabulary() -> dict[str, int]:
    """Most letters of the corpus in every form, so that a wrong letter gives a wrong id."""
    text = "".join(WORDS) + string.punctuation
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFKC", "NFD", "NFKD")]
    letters = sorted({c for f in [text, *forms] for c in f + f.lower()} - set("\0 \tq世"))
    pieces = "[UNK] [CLS] [SEP] [PAD] [MASK] hello hell un ##aff ##able cafe ##aaa ##ab ###"
    tokens = dict.fromkeys([*pieces.split(), *letters, *(f"##{c}" for c in letters)])
    return {token: index for index, token in enumerate(tokens)}


VOCABULARY = vocabulary()
ENDS = {"cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}


def added(*tokens: tuple[str, str]) -> list[dict[str, Any]]:
    """The special tokens, and then these, each with the names of the flags that it has."""
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    ids = dict(VOCABULARY)
    specials = [(name, "special") for name in list(VOCABULARY)[:5]]
    return [
        {"id": ids.setdefault(content, len(ids)), "content": content}
        | {flag: flag in given.split() for flag in flags}
        for content, given in [*specials, *tokens]
    ]


def bert(**changes: Any) -> dict[str, Any]:
    options = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    return {"type": "BertNormalizer", "strip_accents": None} | options | changes


def sequence(*types: str) -> dict[str, Any]:
    return {"type": "Sequence", "normalizers": [{"type": name} for name in types]}


def template(single: str, pair: str) -> dict[str, Any]:
    def piece(text: str) -> dict[str, Any]:
        name, _, segment = text.partition(":")
        kind = "Sequence" if name in "AB" else "SpecialToken"
        return {kind: {"id": name, "type_id": int(segment or 0)}}

    specials = {"open": ["[CLS]", "[MASK]"], "close": ["[SEP]"]}
    return {
        "type": "TemplateProcessing",
        "single": [piece(text) for text in single.split()],
        "pair": [piece(text) for text in pair.split()],
        "special_tokens": {
            name: {"id": name, "ids": [VOCABULARY[t] for t in tokens], "tokens": tokens}
            for name, tokens in specials.items()
        },
    }


def wordpiece(**changes: Any) -> dict[str, Any]:
    options = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    return {"type": "WordPiece", "unk_token": "[UNK]", "vocab": VOCABULARY} | options | changes


def tokenizer(**changes: Any) -> dict[str, Any]:
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": added(),
        "normalizer": bert(),
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing"} | ENDS,
        "decoder": None,
        "model": wordpiece(),
    } | changes


def stripping(more: str) -> list[dict[str, Any]]:
    return added(
        ("<l>", f"lstrip {more}"),
        ("<r>", f"rstrip {more}"),
        ("<both>", f"lstrip rstrip {more}"),
        ("solo", f"single_word {more}"),
        *((content, more) for content in ("Zoë", "new york", "a+b", "a+b+c")),
    )


VARIANTS = {
    "uncased": tokenizer(),
    "cased": tokenizer(normalizer=bert(lowercase=False)),
    "cased_plain": tokenizer(normalizer=bert(lowercase=False, strip_accents=True)),
    "accented": tokenizer(
        normalizer=bert(strip_accents=False),
        added_tokens=added(("你好", "normalized"), ("Café", "normalized")),
    ),
    "unclean": tokenizer(normalizer=bert(clean_text=False, handle_chinese_chars=False)),
    "bare": tokenizer(normalizer=None, post_processor=None, added_tokens=[]),
    "nfc": tokenizer(normalizer={"type": "NFC"}),
    "nfkc": tokenizer(normalizer=sequence("NFKC", "Lowercase")),
    "nfkd": tokenizer(normalizer={"type": "NFKD"}),
    "nfd": tokenizer(normalizer=sequence("NFD", "Lowercase", "StripAccents")),
    "added": tokenizer(added_tokens=stripping("")),
    "added_normal": tokenizer(added_tokens=stripping("normalized")),
    "short_words": tokenizer(model=wordpiece(max_input_chars_per_word=4)),
    "no_prefix": tokenizer(model=wordpiece(continuing_subword_prefix="")),
    "template": tokenizer(post_processor=template("open A:2 close", "close A:1 B:2 open:3")),
    "roberta": tokenizer(
        added_tokens=stripping(""),
        post_processor={"type": "RobertaProcessing", "trim_offsets": True}
        | ENDS
        | {"add_prefix_space": True},
    ),
}
LIMITS = (12, 13, 2000)  # an odd and an even room for text, and more than any text needs


Case = tuple[list[str], list[str] | None, Arrays, list[Any]]


def run_cases(folder: Path, path: Path, count: int) -> Iterator[Case]:
    """Texts, pairs, our outputs and the package's encodings, at each limit."""
    texts, seconds = corpus(count, seed=1), corpus(count, seed=2)
    settings = {f"t{n}_{pair}": (n, pair) for n in LIMITS for pair in (False, True)}
    targets = [pipeline(folder, name, path, *setting) for name, setting in settings.items()]
    with Server(*targets) as server:
        client = server.connect()
        for name, (limit, pair) in settings.items():
            pairs = seconds if pair else None
            got = client.infer({"text": texts} | ({"pair": seconds} if pair else {}), name)
            yield texts, pairs, got, reference.encode(path, texts, pairs, limit)


@pytest.fixture(scope="module", params=[*VARIANTS, "minilm"])
def cases(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> list[Case]:
    folder = tmp_path_factory.mktemp("tokenize")
    if request.param == "minilm":
        return list(run_cases(folder, request.getfixturevalue("minilm") / "tokenizer.json", 150))
    return list(run_cases(folder, write(folder, "tokenizer", VARIANTS[request.param]), 60))


def test_ids_equal_the_package(cases: list[Case]) -> None:
    for texts, _, got, want in cases:
        assert got["input_ids"].shape == (len(texts), max(len(e.ids) for e in want))
        for row, encoding in enumerate(want):
            length = len(encoding.ids)
            assert got["attention_mask"][row].sum() == length, texts[row]
            assert got["input_ids"][row, :length].tolist() == encoding.ids, texts[row]
            assert got["token_type_ids"][row, :length].tolist() == encoding.type_ids, texts[row]


@pytest.mark.skipif(not reference.HAS_OFFSETS, reason="NOT TESTED: offsets need tokenizers<1")
def test_offsets_equal_the_package(cases: list[Case]) -> None:
    for texts, pairs, got, want in cases:
        for row, encoding in enumerate(want):
            sources = [texts[row], pairs[row] if pairs else ""]
            expected = offsets_in_bytes(encoding, sources)
            assert got["offsets"][row, : len(expected)].tolist() == expected, sources


def test_every_character_of_an_old_unicode(minilm: Path, tmp_path: Path) -> None:
    """Releases of the package disagree with each other about some characters of later ones."""
    codes = [c for c in range(0x30000) if not 0xD800 <= c < 0xE000 and c != 0x166D]
    words = [f"a{c}b" for c in map(chr, codes) if unicodedata.ucd_3_2_0.category(c) != "Cn"]
    texts = [" ".join(words[at : at + 100]) for at in range(0, len(words), 100)]
    path = minilm / "tokenizer.json"
    with Server(pipeline(tmp_path, "all", path, 2000)) as server:
        got = server.connect().infer({"text": texts}, outputs=["input_ids"])["input_ids"]
    for row, encoding in zip(got, reference.encode(path, texts, None, 2000), strict=True):
        assert row[row != 0].tolist() == encoding.ids


def test_leftover_padding_and_truncation_are_ignored(tmp_path: Path) -> None:
    padding = {"strategy": {"Fixed": 32}, "direction": "Left", "pad_id": 4}
    path = write(tmp_path, "t", tokenizer(padding=padding, truncation={"max_length": 3}))
    with Server(pipeline(tmp_path, "t", path, 5)) as server:
        client = server.connect()
        got = client.infer({"text": ["hello " * 9, "hello hello", ""]})
    assert got["input_ids"].tolist() == [[1, 5, 5, 5, 2], [1, 5, 5, 2, 4], [1, 2, 4, 4, 4]]


def test_a_pair_needs_as_many_rows(tmp_path: Path) -> None:
    path = write(tmp_path, "t", tokenizer())
    with Server(pipeline(tmp_path, "t", path, 9, pair=True)) as server:
        client = server.connect()
        with pytest.raises(RpcError) as error:
            client.infer({"text": ["a", "b"], "pair": ["c"]})
        assert error.value.code == "invalid_input"
        assert client.infer({"text": ["a"], "pair": ["c"]})["input_ids"].shape == (1, 5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"type": "Morfessor"}}, "the model 'Morfessor' is not supported"),
        ({"normalizer": sequence("NFD", "Upper")}, "the normalizer 'Upper' is not supported"),
        ({"normalizer": sequence(*["NFD"] * 33)}, "more than 32 steps"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "pre_tokenizer 'UnicodeScripts' is not"),
        ({"pre_tokenizer": {}}, "the pre_tokenizer is missing or has no type"),
        ({"post_processor": {"type": "Chat"}}, "the post_processor 'Chat' is not"),
        ({"post_processor": {"type": "BertProcessing"}}, "needs 'cls' and 'sep'"),
        ({"post_processor": template("A", "A close")}, "'pair': expected the Sequences A and B"),
        ({"post_processor": template("lost A", "A B")}, "has no ids for 'lost'"),
        ({"post_processor": template("open " * 5 + "A", "A B")}, "no room for text"),
        ({"model": wordpiece(unk_token="<unk>")}, "the unk_token '<unk>' is not in the vocab"),
        ({"model": wordpiece(vocab={"[UNK]": 0, "a": -1})}, "the id of 'a' must be"),
        ({"added_tokens": [{"content": "<new>"}]}, "needs an 'id'"),
    ],
)
def test_refusals_name_the_cause(tmp_path: Path, changes: dict[str, Any], message: str) -> None:
    done = sluice("check", pipeline(tmp_path, "t", write(tmp_path, "t", tokenizer(**changes)), 9))
    assert done.returncode == 2
    assert message in done.stderr


def test_offsets_are_bytes_of_each_side(tmp_path: Path) -> None:
    path = write(tmp_path, "t", tokenizer())
    with Server(pipeline(tmp_path, "t", path, 9, pair=True)) as server:
        got = server.connect().infer({"text": ["Café un"], "pair": ["你, a"]})["offsets"]
    assert got.tolist() == [[[0, 0], [0, 5], [6, 8], [0, 0], [0, 3], [3, 4], [5, 6], [0, 0]]]
