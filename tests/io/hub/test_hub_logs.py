"""A download's progress under --log-level and --log-format."""

import contextlib
import json
import os
import pty
import subprocess

import pytest
from mock_hub import REPOSITORY, MockHub

from harness import BINARY, PATIENCE_S, sluice
from models import tiny_bert


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """Its model does not say how to pool, which earns a warning."""
    folder = tiny_bert(tmp_path_factory.mktemp("tiny"), layers=1)
    names = ("config.json", "tokenizer.json", "onnx/model.onnx")
    with contextlib.closing(MockHub()) as mock:
        mock.publish({name: (folder / name).read_bytes() for name in names})
        yield mock


@pytest.fixture
def check(hub, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return ["check", f"hf:{REPOSITORY}", "--log-format", "json"]


@pytest.mark.parametrize(
    ("level", "shown"), [("info", {"info", "warning"}), ("warning", {"warning"}), ("error", set())]
)
def test_progress_is_logged_as_info(check, level, shown):
    done = sluice(*check, "--log-level", level)
    assert done.returncode == 0, done.stderr
    assert {json.loads(line)["level"] for line in done.stderr.splitlines()} == shown
    assert ("downloading onnx/model.onnx" in done.stderr) == ("info" in shown)


def test_no_bar_is_drawn_into_json_on_a_terminal(check):
    ours, theirs = pty.openpty()
    subprocess.run([BINARY, *check], stderr=theirs, check=True, timeout=PATIENCE_S)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while data := os.read(ours, 1 << 16):
            shown += data
    os.close(ours)
    assert "warning" in [json.loads(line)["level"] for line in shown.splitlines()]
