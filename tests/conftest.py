"""Fixtures for the end-to-end tests."""

import signal
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

MINILM = "Xenova/all-MiniLM-L6-v2"

# A run in the background or under nohup ignores these, and so would all that it starts. A handler
# is not passed on.
for number in signal.SIGINT, signal.SIGHUP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def minilm() -> Path:
    """The folder of the real model, from the hub or its cache."""
    try:
        folder = Path(snapshot_download(MINILM, allow_patterns=["*.json", "onnx/model.onnx"]))
    except Exception as error:  # the hub's errors share no narrower class
        pytest.skip(f"NOT TESTED: cannot fetch {MINILM} from the hub: {error}")
    if not (folder / "onnx" / "model.onnx").is_file():
        pytest.skip(f"NOT TESTED: the hub is out of reach and its cache has only part of {MINILM}")
    return folder
