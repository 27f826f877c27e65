"""configs/search.yaml and models on constants, with a tiny BERT. The texts are model-written."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
import reference
from checkpoints import checkpoint
from harness import ROOT, Server, sluice
from models import WORDS, tiny_bert

CONFIG = ROOT / "configs" / "search.yaml"
QUESTIONS = ["How do I pay for a new card?", "the quick brown fox"]
FEW = ["my card is lost", "a brown dog", "\x1b[1mcafé au lait"]


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Its embeddings are not normalised."""
    folder = tiny_bert(tmp_path_factory.mktemp("model"), layers=1)
    (folder / "modules.json").write_text("[]")
    return folder


@pytest.fixture(autouse=True)
def surroundings(model: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODEL", str(model))
    monkeypatch.setenv("CORPUS", "my notes.md")
    monkeypatch.delenv("MATCHES", raising=False)


def search(corpus: str | None, *flags: str, **env: object) -> list[dict[str, Any]]:
    if corpus is not None:
        Path("my notes.md").write_bytes(corpus.encode())
    done = sluice(
        "run", CONFIG, "--input", "-", *flags, stdin="\n".join(QUESTIONS).encode(), env=env
    )
    assert done.returncode == 0 and "self-check" not in done.stderr, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def assert_nearest(got: list[dict[str, Any]], model: Path, lines: list[str], count: int) -> None:
    vectors = reference.embed(model, QUESTIONS + lines, max_tokens=64)
    similarity = vectors[: len(QUESTIONS)] @ vectors[len(QUESTIONS) :].T
    for row, scores in zip(got, similarity, strict=True):
        assert_allclose(row["scores"], np.sort(scores)[::-1][:count], atol=1e-5)
        assert_allclose(row["scores"], [scores[lines.index(x)] for x in row["lines"]], atol=1e-5)


def test_the_sample_corpus_is_the_default(model: Path) -> None:
    lines = (ROOT / "demos" / "sentences.txt").read_text().splitlines()
    assert_nearest(search(None, CORPUS=None), model, lines, 10)


def test_a_corpus_of_many_requests_keeps_its_order(model: Path, tmp_path: Path) -> None:
    chance, words = random.Random(0), [word for word in WORDS.split() if word.isalpha()]
    lines = [" ".join(chance.choices(words, k=chance.randint(2, 6))) for _ in range(1300)]
    got = search("\n".join(lines), MATCHES=1300, MODEL=checkpoint(model, tmp_path / "m"))
    assert_nearest(got, model, lines, 1300)


@pytest.mark.parametrize("flags", [(), ("--no-fuse",), ("--stage-per-node", "--team", "1")])
def test_fewer_than_ten_lines(model: Path, flags: tuple[str, ...]) -> None:
    assert_nearest(search("\n".join(FEW), *flags), model, FEW, 3)
    assert_nearest(search(FEW[0], *flags), model, FEW[:1], 1)


def test_a_file_as_people_save_it(model: Path) -> None:
    saved = "\ufeff\r\n{} \r\n\r\n \t\u00a0\r\n\ufeff\t{}\r{}\u3000\n\n".format(*FEW)
    assert_nearest(search(saved), model, FEW, 3)


def test_the_corpus_is_not_embedded_for_each_question() -> None:
    Path("my notes.md").write_text("\n".join(FEW))
    report = plans.explain(CONFIG)
    assert plans.ops(report).count("attention") == 1
    assert not [node for node in plans.nodes(report) if node["name"].startswith("known")]
    assert {stage["batch"]["tied_by"] for stage in report["stages"]} == {None}


def test_the_printed_file_needs_no_environment(model: Path) -> None:
    Path("my notes.md").write_text("\n".join(FEW))
    Path("sub").mkdir()
    Path("sub/p.yaml").write_text(sluice("explain", CONFIG, "--yaml").stdout)
    with Server("sub/p.yaml", env={"MODEL": None, "CORPUS": None}) as server:
        got = server.connect().infer({"question": QUESTIONS})
    rows = zip(got["lines"], got["scores"], strict=True)
    assert_nearest([{"lines": a, "scores": b} for a, b in rows], model, FEW, 3)


def test_long_lines_are_cut_with_a_warning() -> None:
    Path("my notes.md").write_text("hello\n" + "world " * 100)
    assert "node 'known': 1 text was cut to the model's length" in sluice("check", CONFIG).stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "my notes.md: No such file"),
        (b"\xef\xbb\xbf \r\n\r\n", "my notes.md has no line with any text"),
        ("hello".encode("utf-16"), "my notes.md, line 1: the text is UTF-16"),
        (b"tea\n\ncaf\xe9\n", "my notes.md, line 3: byte 4 (0xe9) is not valid UTF-8"),
    ],
)
def test_a_corpus_that_cannot_be_read(content: bytes | None, message: str) -> None:
    if content is not None:
        Path("my notes.md").write_bytes(content)
    done = sluice("check", CONFIG)
    (line,) = [line for line in done.stderr.splitlines() if "warning" not in line]
    assert done.returncode == 2 and message in line


def test_a_classifier_on_constant_pairs_in_a_group_that_drops() -> None:
    folder = tiny_bert("c", layers=1, labels=["no", "yes"])
    Path("a.txt").write_text("\n".join(FEW * 200))
    Path("b.txt").write_text("\n".join(QUESTIONS * 300))
    Path("p.yaml").write_text("""
inputs: {at: {dtype: int64, shape: [rows]}}
constants: {a: {file: a.txt}, b: {file: b.txt}}
nodes:
  judged: {op: model, path: c, inputs: [a, b], group: g}
  label: {op: gather, inputs: [judged.label, at], group: g}
  logits: {op: gather, inputs: [judged.logits, at], group: g}
outputs: {label: label, logits: logits}
groups: {g: {queue: {capacity: 1, when_full: drop_oldest}}}
""")
    with Server("p.yaml") as server:
        got = server.connect().infer({"at": np.arange(594, 600)})
    want = np.stack(reference.first_outputs(folder, FEW * 2, QUESTIONS * 3, 64))
    assert_allclose(got["logits"], want, atol=1e-5)
    assert got["label"].tolist() == [["no", "yes"][i] for i in want.argmax(1)]
