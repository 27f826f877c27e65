"""The examples of docs/python.md and of the package's README."""

import re

import pytest

import sluice
from harness import ROOT, Server
from models import tiny_bert


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


FIRST, MANY, STREAMS, SUBSCRIPTIONS, ASYNCIO = blocks("docs/python.md", "python")
(README,) = blocks("clients/python/README.md", "python")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    with Server(tiny_bert(tmp_path_factory.mktemp("models") / "tiny")) as server:
        yield server


def run(example, server, capsys):
    """Its lines of output, with this server's address in place of the default."""
    program, count = re.subn(r"Client\(.*?\)", f"Client({server.address!r})", example)
    assert count == 1
    exec(program, {})
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        (FIRST, r"\(2, 32\) -?[01]\.\d+\n"),
        (MANY, r"(\[.*\]\n){1000}\(1, 32\)\ninput 'text': expected a string.*\n\(1, 32\)\n"),
        (SUBSCRIPTIONS, r"0 None \(1, 32\)\n"),
        (ASYNCIO, r"\[\[.*\]\]\n(\(1, 32\) tiny\n){2}"),
        (README, r"\(2, 32\)\n(\[.*\]\n){3}"),
    ],
    ids=["first", "many", "subscriptions", "asyncio", "readme"],
)
def test_examples_with_an_encoder(encoder, capsys, example, printed):
    assert re.fullmatch(printed, run(example, encoder, capsys))


def test_the_example_of_a_stream(tmp_path, capsys):
    (tmp_path / "loud.yaml").write_text(blocks("docs/streams.md", "yaml")[0])
    with Server(tmp_path / "loud.yaml") as server:
        levels = [float(word) for word in re.findall(r"[\d.]+", run(STREAMS, server, capsys))]
    assert levels == pytest.approx([0.25**2 * (1 - 0.9**n) for n in range(1, 99)], rel=1e-4)


def test_the_table_of_errors():
    rows = re.findall(r"^\| `(\w+Error)` \| `(\w+)`", (ROOT / "docs/python.md").read_text(), re.M)
    exported = [name for name in sluice.__all__ if re.fullmatch(r"\w+Error", name)]
    assert dict(rows) == {name: getattr(sluice, name).code for name in exported}
