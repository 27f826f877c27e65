"""The two pipelines that docs/streams.md prints."""

import re

import numpy as np
from streaming import cut, windows_of

from harness import ROOT, Server
from models import VOCABULARY, tiny_bert

LOUDNESS, CASCADE = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/streams.md").read_text(), re.S)


def test_loudness(tmp_path):
    (tmp_path / "loud.yaml").write_text(LOUDNESS)
    rng = np.random.default_rng(0)
    samples = rng.integers(-32768, 32768, 5000, np.int16)
    frames, offsets = windows_of(samples / 32768, 400, 160)
    want = [0]
    for frame in frames:
        want.append(0.9 * want[-1] + 0.1 * np.mean(frame**2))
    with Server(tmp_path / "loud.yaml") as server:
        client = server.connect()
        pieces = np.split(samples, [1, 399, 399, 3000])
        got = [client.infer({"samples": piece}, stream="a") for piece in pieces]
    np.testing.assert_allclose(np.concatenate([g["loudness"] for g in got]), want[1:], rtol=1e-5)
    np.testing.assert_array_equal(np.concatenate([g["offset"] for g in got]), offsets)


def test_a_costly_model_answers_where_the_cheap_one_is_unsure(tmp_path):
    cheap = tiny_bert(tmp_path / "small-classifier", labels=["a", "b"], layers=1)
    costly = tiny_bert(tmp_path / "large-classifier", labels=["X", "Y", "Z"])
    rng = np.random.default_rng(1)
    words = [word for word in VOCABULARY if word.isalpha()]
    texts = [" ".join(rng.choice(words, rng.integers(1, 12))) for _ in range(200)]
    with Server(cheap, costly) as server:
        client = server.connect()
        first, second = (client.infer({"text": texts}, m.name) for m in (cheap, costly))
    # In the widest gap near the middle, so that rounding cannot send a text the other way.
    middle = np.sort(first["score"])[50:150]
    at = np.argmax(np.diff(middle))
    enough = middle[at : at + 2].mean()
    want = np.where(first["score"] > enough, first["label"], second["label"])

    (tmp_path / "cascade.yaml").write_text(CASCADE.replace("0.9", f"{enough:.8f}"))
    with Server(tmp_path / "cascade.yaml") as server:
        client = server.connect()
        # Single texts leave one branch empty.
        pieces = [*np.split(np.array(texts[:20]), 20), *cut(rng, np.array(texts[20:]), 4)]
        got = [client.infer({"text": piece.tolist()})["label"] for piece in pieces]
    assert np.concatenate(got).tolist() == want.tolist()
