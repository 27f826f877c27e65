"""Tokenizers without a tokenizer.json give the tokens of the one that they amount to."""

import json
from pathlib import Path
from typing import Any

import pytest
import tokenizers

from harness import Server, sluice
from models import VOCABULARY, tiny_bert
from tokenizing import assert_same_tokens, pipeline, random_texts, write

TEXTS = [*random_texts(60, seed=1), "a [CLS] <sep>b <new> Extra EXTRA <mask>a"]
PAIRS = TEXTS[::-1]


def assert_reads_as(vocab: Path, twin: Any, folder: Path) -> None:
    twin.save(str(folder / "twin.json"))
    with Server(pipeline(folder, "t", vocab, 200, pair=True)) as server:
        got = server.connect().infer({"text": TEXTS, "pair": PAIRS})
    assert_same_tokens(got, folder / "twin.json", TEXTS, PAIRS, 200)


def test_vocab_txt_with_its_settings(tmp_path: Path) -> None:
    entries = [*VOCABULARY, "<sep>", "H", "é", "##é", "你", "##好"]
    (tmp_path / "vocab.txt").write_bytes("\r\n".join(entries).encode("utf-8-sig"))
    settings = {"do_lower_case": False, "tokenize_chinese_chars": False}
    write(tmp_path, "tokenizer_config", settings | {"tokenizer_class": "DistilBertTokenizerFast"})
    write(tmp_path, "special_tokens_map", {"sep_token": {"content": "<sep>", "lstrip": True}})
    write(tmp_path, "added_tokens", {"Extra": len(entries)})

    ids = {entry: index for index, entry in enumerate(entries)}
    twin: Any = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids))
    twin.normalizer = tokenizers.normalizers.BertNormalizer(True, False, None, False)
    twin.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    twin.post_processor = tokenizers.processors.BertProcessing(("<sep>", ids["<sep>"]), ("", 2))
    separator = tokenizers.AddedToken("<sep>", lstrip=True, special=True)
    twin.add_special_tokens(["[CLS]", "[MASK]", "[PAD]", "[UNK]", separator])
    twin.add_tokens(["Extra"])
    assert_reads_as(tmp_path / "vocab.txt", twin, tmp_path)


def test_vocab_json_with_its_merges(tmp_path: Path) -> None:
    twin: Any = tokenizers.ByteLevelBPETokenizer(add_prefix_space=True)
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    twin.train_from_iterator(TEXTS, 600, show_progress=False, special_tokens=specials)
    twin.save_model(str(tmp_path))
    twin.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    twin.add_tokens([tokenizers.AddedToken("<new>", rstrip=True)])
    added = {str(twin.token_to_id("<new>")): {"content": "<new>", "rstrip": True}}
    write(tmp_path, "config", {"model_type": "roberta"})
    write(tmp_path, "tokenizer_config", {"add_prefix_space": True, "added_tokens_decoder": added})
    assert_reads_as(tmp_path / "vocab.json", twin, tmp_path)


def test_a_folder_with_vocab_txt_gives_the_same_answers(tmp_path: Path) -> None:
    whole, old = (tiny_bert(tmp_path / name, layers=1) for name in ("whole", "old"))
    (old / "tokenizer.json").unlink()
    (old / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    with Server(whole, old, "--pooling=mean") as server:
        client = server.connect()
        want, got = (client.infer({"text": TEXTS}, name)["embedding"] for name in ("whole", "old"))
    assert got == pytest.approx(want, abs=1e-6)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("vocab.txt", {"tokenizer_class": "BertJapaneseTokenizer"}, "'BertJapaneseTokenizer' is"),
        ("vocab.txt", {}, "no file beside vocab.txt has a tokenizer_class or model_type; trans"),
        ("vocab.txt", {"tokenizer_class": "BertTokenizer"}, "has no cls_token '[CLS]'"),
        ("vocab.json", {"tokenizer_class": "RobertaTokenizer"}, "merges.txt"),
    ],
)
def test_refusals_say_what_is_missing(
    tmp_path: Path, name: str, settings: dict[str, str], message: str
) -> None:
    (tmp_path / name).write_text(json.dumps({"a": 0}))
    write(tmp_path, "tokenizer_config", settings)
    done = sluice("check", pipeline(tmp_path, "t", tmp_path / name, 9))
    assert done.returncode == 2 and message in done.stderr
