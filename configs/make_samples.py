#!/usr/bin/env python3
"""Writes seeded random constants and inputs for the example pipelines, to samples/NAME/ beside this
script. It needs only the standard library."""

import argparse
import math
import random
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Array(NamedTuple):
    dtype: str  # as the .npy format spells it
    shape: tuple[int, ...]
    data: bytes


def normal(rng: random.Random, shape: tuple[int, ...], spread: float = 1) -> Array:
    values = [rng.gauss(0, spread) for _ in range(math.prod(shape))]
    return Array("<f4", shape, struct.pack(f"<{len(values)}f", *values))


def integers(*values: int) -> Array:
    return Array("<i8", (len(values),), struct.pack(f"<{len(values)}q", *values))


def recommend(rng: random.Random) -> dict[str, Array]:
    return {
        "users": normal(rng, (1000, 32), 0.6),
        "items": normal(rng, (5000, 32), 0.6),
        "user": integers(7, 42, 999),
    }


def attention(rng: random.Random) -> dict[str, Array]:
    weights = ["w_query", "w_key", "w_value", "w_out"]
    arrays = {name: normal(rng, (128, 128), 128**-0.5) for name in weights}
    return arrays | {"b_out": normal(rng, (128,), 0.1), "x": normal(rng, (8, 50, 128))}


PIPELINES: dict[str, Callable[[random.Random], dict[str, Array]]] = {
    "recommend": recommend,
    "attention": attention,
}


def npy(array: Array) -> bytes:
    """Version 1.0: ten bytes, then a header that is padded to end on a multiple of 64."""
    header = repr({"descr": array.dtype, "fortran_order": False, "shape": array.shape})
    header += " " * (-(10 + len(header) + 1) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + array.data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=PIPELINES, help="one pipeline instead of all")
    beside = Path(__file__).parent / "samples"
    parser.add_argument("--into", type=Path, default=beside, help="another folder than samples/")
    parser.add_argument("--quiet", action="store_true", help="do not list the files")
    options = parser.parse_args()
    for name in [options.name] if options.name else PIPELINES:
        folder = options.into / name
        folder.mkdir(parents=True, exist_ok=True)
        for stem, array in PIPELINES[name](random.Random(name)).items():
            path = folder / f"{stem}.npy"
            path.write_bytes(npy(array))
            if not options.quiet:
                print(path)


if __name__ == "__main__":
    main()
