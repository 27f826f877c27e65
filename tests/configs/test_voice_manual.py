"""The client and the benchmark commands that docs/voice.md prints."""

import re
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
from test_voice import CONFIG, HOP, RATE, babble, model, session, stepped_by_hand  # noqa: F401

from harness import PATIENCE_S, ROOT, Server, sluice

PAGE = (ROOT / "docs/voice.md").read_text()


def record(path: Path) -> Any:
    samples = babble(np.random.default_rng(2), RATE + 700)
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, RATE, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    return samples


def localised(text: str, server: Server, sound: Path) -> str:
    text = text.replace("configs/voice.yaml", str(CONFIG)).replace("build/speech.wav", str(sound))
    return text.replace("7400", server.address.rpartition(":")[2])


def test_the_client(session: Any, tmp_path: Path) -> None:  # noqa: F811
    want = stepped_by_hand(session, record(tmp_path / "a.wav")).ravel()
    (program,) = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    with Server(CONFIG) as server:
        command = [sys.executable, "-c", localised(program, server, tmp_path / "a.wav")]
        printed = subprocess.check_output(command, text=True, timeout=PATIENCE_S)
    seconds, speech = np.loadtxt(printed.splitlines(), usecols=(0, 2), unpack=True)
    np.testing.assert_allclose(seconds, np.arange(len(want)) * HOP / RATE)
    np.testing.assert_allclose(speech, want, rtol=0, atol=1e-3)  # it prints three decimals


def test_the_benchmarks(model: Path, tmp_path: Path) -> None:  # noqa: F811
    record(tmp_path / "a.wav")
    commands = re.findall(r"^build/sluice (bench [^#\n]*)", PAGE, re.M)
    assert len(commands) == 3
    with Server(CONFIG) as server:
        for command in commands:
            words = [localised(word, server, tmp_path / "a.wav") for word in command.split()]
            done = sluice(*words, "--seconds", 0.1, "--warmup", 0)
            assert done.returncode == 0, done.stderr
            assert "200, in chunks of 320 rows (20 ms)" in done.stdout
            assert ("\nlag " in done.stdout) == ("--realtime" in words)
