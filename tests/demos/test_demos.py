"""`demos/run`, on a tiny model."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, PATIENCE_S, ROOT
from models import tiny_bert


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tiny_bert(tmp_path_factory.mktemp("demo") / "tiny bert")


def start(*arguments: object, **variables: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [ROOT / "demos" / "run", *map(str, arguments), "--port=0"],
        env={**os.environ, "SLUICE_BINARY": str(BINARY), **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(demo: subprocess.Popen[str], status: int = 0) -> str:
    output = demo.communicate(timeout=PATIENCE_S)[0]
    assert demo.returncode == status, output
    assert "Traceback" not in output
    with pytest.raises(ProcessLookupError):  # its server has gone too
        os.killpg(demo.pid, 0)
    return output


def test_matches_then_a_rate(model: Path) -> None:
    output = finish(start("--model", model, "--seconds", 0.2))
    assert len(re.findall(r"^ +-?\d\.\d\d  \S", output, re.MULTILINE)) == 12
    assert re.search(r"^[1-9][\d,]* sentences in [\d.]+ s: [\d,]+ sentences/s$", output, re.M)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("own.txt", "\ufefffirst one\r\n\r\nthe \x1b[2Jsecond\r\nthird of three"),
        ("own.csv", '\ufefftext,n\r\nfirst one,1\r\nthe \x1b[2Jsecond,2\r\n"third of\r\nthree",3'),
    ],
)
def test_a_text_of_the_corpus_finds_itself(
    model: Path, tmp_path: Path, name: str, content: str
) -> None:
    (tmp_path / name).write_bytes(content.encode())
    options = ["--corpus", tmp_path / name, "--ask", "third of three", "--seconds", 0.1]
    output = finish(start("search", "--model", model, *options))
    assert "Embedding 3 sentences" in output
    assert "\nthird of three\n   1.00  third of three\n" in output
    assert "  first one\n" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("whole_group", [True, False], ids=["ctrl-c", "sigterm"])
def test_stops_cleanly(model: Path, whole_group: bool) -> None:
    demo = start("--model", model, "--seconds", PATIENCE_S)
    assert demo.stdout
    assert any(" ms" in line for line in demo.stdout)
    if whole_group:
        os.killpg(demo.pid, signal.SIGINT)
    else:
        demo.terminate()
    assert " sentences in " in finish(demo, 130)


def test_a_hub_out_of_reach(tmp_path: Path) -> None:
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        variables = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0", "no_proxy": "*"}
        assert "--model FOLDER" in finish(start("--seconds=0.3", HF_ENDPOINT=endpoint, **variables))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "expected one of: search"),
        (["--corpus", "missing.txt"], "cannot read missing.txt"),
        (["--corpus", os.devnull], "holds no text"),
        (["--seconds", "0"], "above 0"),
        (["--model", "missing"], "the server did not start"),
    ],
)
def test_wrong_usage(arguments: list[str], message: str) -> None:
    assert message in finish(start(*arguments), 2)
