"""Many live audio streams through Silero's voice-activity model."""

import os
import subprocess
import sys
import tempfile
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from serving import Client, Failure

from demos import show
from demos.figures import Table

WHEEL, FOLDER = "silero-vad==6.2.1", show.ROOT / "build" / "silero"
RATE = 16000
CHUNK = 1024  # samples in a message: two of the model's windows
SOUND_S = 12
SHARES = 0.1, 0.25, 0.4, 0.55, 0.4, 0.25  # of the streams that would fill the cores
MOST_STREAMS = 4000  # that would; one connection and one load process carry them all
BARS = "▁▂▃▄▅▆▇█"

Sound = NDArray[np.int16]


def fetch_model() -> None:
    """To where configs/voice.yaml looks for it. The folder appears whole or not at all."""
    if os.environ.get("SILERO_MODEL") or FOLDER.is_dir():
        return
    print(f"Downloading {WHEEL} from PyPI")
    FOLDER.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER.parent) as draft:
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--retries=1", "--timeout=10"]
        done = subprocess.run([*pip, f"--target={draft}/wheel", WHEEL], capture_output=True)
        if done.returncode != 0:
            raise Failure(
                f"could not get {WHEEL} from PyPI. SILERO_MODEL can name a copy of its "
                f"silero_vad_op18_ifless.onnx.\n{done.stderr.decode(errors='replace').strip()}"
            )
        Path(draft, "wheel").rename(FOLDER)


def synthesise() -> Sound:
    """Phrases of gliding vowels, between pauses, over a little noise."""
    t = np.arange(SOUND_S * RATE) / RATE
    pitch = 140 + 25 * np.sin(9 * t) + 10 * np.sin(2 * t)
    phase = 2 * np.pi / RATE * pitch.cumsum()
    formants = 500 + 200 * np.sin(17 * t), 1500 + 500 * np.sin(11 * t)
    voice = sum(
        np.sin(harmonic * phase) / harmonic / (1 + ((harmonic * pitch - formant) / 90) ** 2)
        for harmonic in range(1, 20)
        for formant in formants
    )
    phrases = np.clip(4 * np.sin(2 * np.pi * t / 2.4), 0, 1)
    syllables = np.abs(np.sin(10 * t))
    noise = np.random.default_rng(0).normal(0, 30, len(t))
    sound: Sound = (16000 * phrases * syllables * voice + noise).astype(np.int16)
    return sound


def write_wav(path: Path, sound: Sound) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, len(sound), "NONE", ""))
        file.writeframes(sound.tobytes())


def listen(client: Client, sound: Sound) -> Iterator[str]:
    """A stream of the demo's own: for each next second, the probability of speech as bars."""
    while True:
        for second in sound.reshape(-1, RATE):
            samples = {"dtype": "int16", "shape": [RATE], "data": second.tobytes()}
            outputs = client.call("infer", "voice", {"samples": samples}, {"stream": "shown"})
            speech = np.frombuffer(outputs["speech"]["data"], np.float32)[:30:2]
            yield "".join(BARS[round(p * (len(BARS) - 1))] for p in speech)


def stream(running: show.Show, wav: Path, sound: Sound) -> None:
    flags = ["--input", wav, "--chunk", CHUNK]
    filling = running.measure([*flags, "--streams", 32 * show.CORES])["times_realtime"]
    print(f"At full speed it does the work of {filling:,.0f} live streams")
    running.announce(
        "Callers come and go, each with its own state in the server. Watch the use of the cores "
        "follow their number, and the latency stay far below a message's 64 ms."
    )
    counts = [max(round(share * min(filling, MOST_STREAMS)), 1) for share in SHARES]
    steps = [show.Step(f"{n:,}", [*flags, "--streams", n, "--realtime"]) for n in counts]
    columns = {"time": 7, "streams": 7, "x real time": 11, "mean latency": 12}
    table = Table({**columns, "speech in one": -15})
    heard = listen(running.client, sound)
    try:
        for time, step, span in running.play(steps):
            pace = span.rate("voice", "rows") / RATE
            table.add(time, step.label, pace, span.latency("voice"), next(heard))
    finally:
        whole = running.whole
        print(
            f"\n{whole.count('voice', 'rows') / RATE:,.0f} s of sound in {whole.seconds:.1f} s, "
            f"with a mean latency of {whole.latency('voice')}"
        )


def main() -> None:
    options = show.parser("voice", __doc__).parse_args()
    fetch_model()
    sound = synthesise()
    with show.scratch() as folder, show.start(options, show.CONFIGS / "voice.yaml") as running:
        print("Serving Silero VAD. The sound is synthesised: vowels and pauses, not real speech.")
        write_wav(folder / "vowels.wav", sound)
        stream(running, folder / "vowels.wav", sound)
