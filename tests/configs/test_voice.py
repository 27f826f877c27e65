"""configs/voice.yaml on Silero's model, against ONNX Runtime stepped by hand."""

import os
import subprocess
import sys
import tempfile
import wave
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest

from harness import ROOT, Server, sluice
from plans import explain, ops

CONFIG = ROOT / "configs/voice.yaml"
RATE, HOP, CONTEXT = 16000, 512, 64


@pytest.fixture(scope="module")
def model() -> Path:
    """The model, where the config's first lines put it, unless SILERO_MODEL names another."""
    if os.environ.get("SILERO_MODEL"):
        return Path(os.environ["SILERO_MODEL"])
    lines = CONFIG.read_text().splitlines()
    pip = next(line.split()[2:] for line in lines if line.startswith("#   python3"))
    target = pip.index("--target") + 1
    folder = ROOT / pip[target]
    if not folder.is_dir():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
            pip[target] = f"{draft}/wheel"
            command = [sys.executable, *pip, "--retries=1", "--timeout=10"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                pytest.skip(f"NOT TESTED: cannot fetch {pip[-1]} from PyPI: {done.stderr[-300:]}")
            Path(pip[target]).rename(folder)
    return folder / "silero_vad/data/silero_vad_op18_ifless.onnx"


@pytest.fixture(scope="module")
def session(model: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options)


def babble(rng: np.random.Generator, count: int) -> Any:
    """Vowels that glide in pitch, between pauses, over a little noise: int16."""
    t = np.arange(count) / RATE
    pitch = rng.uniform(100, 200) * (1 + 0.2 * np.sin(rng.uniform(6, 14) * t + rng.uniform(0, 6)))
    harmonics = np.arange(1, 20)[:, None]
    formants = 500 + 200 * np.sin(17 * t), 1500 + 500 * np.sin(11 * t + rng.uniform(0, 6))
    gains = sum(1 / (1 + ((harmonics * pitch - f) / 90) ** 2) for f in formants) / harmonics
    voice = (gains * np.sin(harmonics * (2 * np.pi / RATE * pitch.cumsum()))).sum(axis=0)
    loudness = np.maximum(np.sin(rng.uniform(5, 9) * t + rng.uniform(0, 6)), 0)
    return (16000 * loudness * voice + rng.normal(0, 30, count)).astype(np.int16)


def as_floats(samples: Any) -> Any:
    return samples.astype(np.float32) / 32768


def stepped_by_hand(session: Any, samples: Any) -> Any:
    sound = np.concatenate([np.zeros(CONTEXT, np.float32), as_floats(samples)])
    state, answers = np.zeros((2, 1, 128), np.float32), []
    for start in range(0, len(samples) - HOP + 1, HOP):
        window = sound[None, start : start + CONTEXT + HOP]
        speech, state = session.run(None, {"input": window, "sr": np.array(RATE), "state": state})
        answers.append(speech[0])
    return np.array(answers, np.float32).reshape(-1, 1)


@pytest.fixture(scope="module")
def streams(session: Any) -> list[tuple[Any, Any]]:
    """Each stream's samples, and its probabilities."""
    rng = np.random.default_rng(0)
    sounds = [babble(rng, count) for count in (0, 511, 512, *rng.integers(2000, RATE, 97))]
    made = [(sound, stepped_by_hand(session, sound)) for sound in sounds]
    all_answers = np.concatenate([want for _, want in made])
    assert np.mean(all_answers < 0.2) > 0.1 and np.mean(all_answers > 0.8) > 0.1
    return made


@pytest.mark.parametrize(
    ("kind", "flags"),
    [("float32", ()), ("int16", ()), ("mixed", ("--no-fuse",)), ("mixed", ("--stage-per-node",))],
)
def test_interleaved_streams_cut_at_random_points(
    streams: list[tuple[Any, Any]], kind: str, flags: tuple[str, ...]
) -> None:
    rng = np.random.default_rng(len(kind) + len(flags))
    chunks = [
        np.split(sound, np.sort(rng.integers(0, len(sound) + 1, rng.integers(0, 20))))
        for sound, _ in streams
    ]
    turns = rng.permutation(np.repeat(range(len(chunks)), [len(pieces) for pieces in chunks]))
    replies = defaultdict(list)
    with Server(CONFIG, *flags) as server:
        client = server.connect()
        for burst in np.array_split(turns, len(turns) // 200):
            sent = {}
            for stream in burst:
                chunk = chunks[stream].pop(0)
                floats = kind == "float32" or (kind == "mixed" and rng.random() < 0.5)
                inputs = {"samples": as_floats(chunk) if floats else chunk}
                sent[client.send_infer(inputs, stream=f"s{stream}", end=not chunks[stream])] = (
                    stream
                )
            for reply in [client.receive() for _ in sent]:
                replies[sent[reply.id]].append(reply.arrays())
    for stream, (_, want) in enumerate(streams):
        speech, offset = (
            np.concatenate([r[n] for r in replies[stream]]) for n in ("speech", "offset")
        )
        np.testing.assert_allclose(speech, want, rtol=0, atol=1e-4, strict=True)
        np.testing.assert_array_equal(offset, HOP * np.arange(len(want)))


def test_a_request_without_a_key_is_a_whole_stream(session: Any) -> None:
    sound = babble(np.random.default_rng(1), 10 * RATE)
    with Server(CONFIG) as server:
        got = server.connect().infer({"samples": sound})
    want = stepped_by_hand(session, sound)
    np.testing.assert_allclose(got["speech"], want, rtol=0, atol=1e-4, strict=True)


def test_a_wav_file(session: Any, tmp_path: Path) -> None:
    sound = babble(np.random.default_rng(2), 3 * RATE + 100)
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(sound.tobytes())
    done = sluice("run", CONFIG, "--input", tmp_path / "speech.wav", "--output", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    got, want = np.load(tmp_path / "out/speech.npy"), stepped_by_hand(session, sound)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4, strict=True)


def test_windows_of_all_streams_share_batches(model: Path) -> None:
    report = explain(CONFIG)
    assert ops(report).count("conv") == 6
    for stage in report["stages"]:
        if any(node["name"].startswith("vad/") for node in stage["nodes"]):
            assert stage["batch"]["rows"] == "independent", stage["name"]


def test_the_variable_names_the_model(tmp_path: Path) -> None:
    done = sluice("check", CONFIG, env={"SILERO_MODEL": tmp_path / "absent.onnx"})
    assert done.returncode == 2
    assert str(tmp_path / "absent.onnx") in done.stderr
