"""What the tests of streams share."""

import time

import numpy as np
import yaml

from harness import PATIENCE_S

ROWS = {"dtype": "int64", "shape": ["rows"]}


def write(folder, name="p", **sections):
    """A pipeline file whose input is, unless given, one int64 `x` for each row."""
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"inputs": {"x": ROWS}, **sections}, sort_keys=False))
    return path


def integer(value):
    return {"value": value, "dtype": "int64"}


def ints(*values):
    return {"x": np.array(values, np.int64)}


def cut(rng, whole, most_cuts):
    """Pieces of any size, empty ones too."""
    return np.split(whole, np.sort(rng.integers(0, len(whole) + 1, rng.integers(most_cuts + 1))))


def windows_of(x, size, hop, pad_left=0, on_end="discard"):
    """The windows of a whole stream, and their offsets."""
    padded = np.concatenate([np.zeros((pad_left, *x.shape[1:]), x.dtype), x])
    starts = list(range(0, len(padded) - size + 1, hop))
    covered = starts[-1] + size if starts else 0
    if on_end == "pad" and len(padded) > max(covered, len(starts) * hop, pad_left):
        starts.append(len(starts) * hop)
    padded = np.concatenate([padded, np.zeros((size, *x.shape[1:]), x.dtype)])
    found = np.array([padded[start : start + size] for start in starts], x.dtype)
    return found.reshape(len(starts), size, *x.shape[1:]), np.array(starts, np.int64)


def counters(client):
    (found,) = client.call("stats")["pipelines"].values()
    return found


def wait_for(client, **wanted):
    """Until the only pipeline's counters have these values."""
    give_up = time.monotonic() + PATIENCE_S
    while not wanted.items() <= (found := counters(client)).items():
        assert time.monotonic() < give_up, found
        time.sleep(0.01)


def outcomes(client, count):
    """The next replies: an error's code, or the first output as a list."""
    replies = [client.receive() for _ in range(count)]
    return [
        r.error["code"] if r.error else next(iter(r.arrays().values())).tolist() for r in replies
    ]
