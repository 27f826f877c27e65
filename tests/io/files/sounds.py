"""WAV files, built byte by byte."""

import struct

import numpy as np

PCM, FLOAT = 1, 3


def noise(*shape):
    return np.random.default_rng(7).integers(-(2**15), 2**15, shape).astype(np.int16)


def wav(samples, rate=16000, *, bits=None, claimed=None, before=b"", after=b""):
    """`samples` is [frames] or [frames, channels]; `claimed` overrides the size of the data. With
    24 bits they are int16 moved up. `before` and `after` are chunks around the data."""
    channels = samples.shape[1] if samples.ndim == 2 else 1
    data, size = samples.tobytes(), samples.itemsize
    if bits == 24:
        data, size = np.pad(samples.reshape(-1, 1).view(np.uint8), ((0, 0), (1, 0))).tobytes(), 3
    kind, frame = FLOAT if samples.dtype.kind == "f" else PCM, size * channels
    body = chunk(
        b"fmt ", struct.pack("<HHIIHH", kind, channels, rate, rate * frame, frame, 8 * size)
    )
    head = (
        b"WAVE"
        + body
        + before
        + b"data"
        + struct.pack("<I", len(data) if claimed is None else claimed)
    )
    return chunk(b"RIFF", head + data + b"\0" * (len(data) % 2) + after)


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body
