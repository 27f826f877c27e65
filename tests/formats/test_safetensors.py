"""Constants from safetensors files."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

from checkpoints import safetensors_bytes, save_safetensors
from harness import Server, sluice

TYPES = "float32 float16 bfloat16 float64 int8 int16 int32 int64 uint8 bool"
FOUR = {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def pipeline(constants: dict[str, str]) -> str:
    """It gives each constant as an output."""
    lines = ["inputs: {x: {dtype: float32, shape: []}}", "constants:"]
    lines += [f"  {name}: {{{keys}}}" for name, keys in constants.items()]
    lines += ["outputs:", *(f"  {name}: {name}" for name in constants)]
    Path("p.yaml").write_text("\n".join(lines))
    return "p.yaml"


def load(constants: dict[str, str]) -> dict[str, Any]:
    with Server(pipeline(constants)) as server:
        return server.connect().infer({"x": np.float32(0)})


def problems(constants: dict[str, str]) -> list[str]:
    done = sluice("check", pipeline(constants))
    assert done.returncode == 2, done.stderr
    return done.stderr.splitlines()


def test_every_type_and_rank_at_any_alignment() -> None:
    numbers = np.arange(24).reshape(2, 3, 4) * 5 % 7
    tensors = {"odd": np.ones(3, np.uint8), "one": np.array(2.5), "none": np.zeros((3, 0), "f4")}
    tensors |= {name: numbers.astype(name) for name in TYPES.split()}
    save_safetensors("w.safetensors", tensors)
    got = load({name: f"file: w.safetensors, key: {name}" for name in tensors})
    for name, want in tensors.items():
        np.testing.assert_array_equal(got[name], want, strict=True)


def test_cast_widens_exactly_and_the_first_key_that_exists_wins() -> None:
    numbers = np.array([0.1, -3e4, 6e-8, np.inf])
    half, brain = numbers.astype(np.float16), numbers.astype(ml_dtypes.bfloat16)
    save_safetensors("w.bin", {"half": half, "brain": brain})
    file = "file: w.bin, format: safetensors"
    got = load(
        {
            "a": f"{file}, key: [other, half, brain], cast: float32",
            "b": f"{file}, key: brain, cast: float32, dtype: bfloat16",
            "c": f"{file}, key: half",
        }
    )
    np.testing.assert_array_equal(got["a"], half.astype(np.float32), strict=True)
    np.testing.assert_array_equal(got["b"], brain.astype(np.float32), strict=True)
    np.testing.assert_array_equal(got["c"], half, strict=True)


def test_wrong_keys_are_reported_together() -> None:
    odd = {"wide": np.zeros((1,) * 9, "f4"), "unsigned": np.zeros(2, np.uint16)}
    save_safetensors("w.safetensors", {"layer.weight": np.zeros(2, "f4"), **odd})
    np.save("w.npy", np.zeros(2))
    file = "file: w.safetensors"
    cases = {
        f"{file}, key: layer.wieght": "no tensor 'layer.wieght'; did you mean 'layer.weight'?",
        f"{file}, key: [first, second]": "no tensor 'first'",
        file: "'key' is missing",
        f"{file}, key: []": "'key': expected text, found a list",
        f"{file}, key: layer.weight, dtype: int64": "holds float32, not int64",
        f"{file}, key: layer.weight, cast: int8": "expected a float type",
        f"{file}, key: layer.weight, trim: true": "'trim' is only for .txt files",
        f"{file}, key: wide": "has 9 axes",
        f"{file}, key: unsigned": "the type U16 is not supported",
        "file: w.npy, key: a": "'key' is only for .safetensors files",
        "value: 1, dtype: int64, key: a": "'key' needs 'file'",
    }
    found = problems({f"c{i}": keys for i, keys in enumerate(cases)})
    for number, (line, message) in enumerate(zip(found, cases.values(), strict=True), 3):
        assert line.startswith(f"p.yaml:{number}:") and message in line


def with_four(**changes: Any) -> bytes:
    return safetensors_bytes({"a": {**FOUR, **changes}}, bytes(16))


BROKEN = {
    "it is empty": b"",
    "not a safetensors file": b"\x93NUMPY\1\0" + bytes(100),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
    "zip archive": b"PK\3\4" + bytes(100),
    "claims 18446744073709551615 bytes; the limit is 8 MiB": b"\xff" * 8 + b"{}",
    "cut short inside its header": with_four()[:20],
    "only 15; the file is cut short": with_four()[:-1],
    "not valid JSON": safetensors_bytes(b'{"a": '),
    "duplicate object key": safetensors_bytes(b'{"a": {}, "a": {}}'),
    "maximum parsing depth": safetensors_bytes(b'{"a": ' + b"[" * 1_000_000),
    "too big integer": with_four(data_offsets=[0, 2**64]),
    "tensor 'a': expected a dtype": safetensors_bytes({"a": 5}),
    "a start and an end": with_four(data_offsets=[16, 0]),
    "hold a start": with_four(data_offsets=[-16, 0]),
    "whole numbers from 0 up": with_four(shape=[-2, -2]),
    "must hold whole numbers": with_four(shape=[4.0]),
    "a product of at most": with_four(shape=[2**62 + 1, 4]),
    "product of at most": with_four(shape=[0, 2**62], data_offsets=[0, 0]),
    "need 4000000000 bytes, but its data_offsets span 16": with_four(shape=[10**9]),
    "'a' and 'b' overlap": safetensors_bytes(
        {"a": FOUR, "b": {**FOUR, "data_offsets": [15, 31]}}, bytes(31)
    ),
}


def test_a_broken_file_is_reported_once_with_its_cause() -> None:
    constants = {}
    for i, content in enumerate(BROKEN.values()):
        Path(f"{i}.safetensors").write_bytes(content)
        constants |= {f"c{i}{key}": f"file: {i}.safetensors, key: {key}" for key in "ab"}
    for i, (line, message) in enumerate(zip(problems(constants), BROKEN, strict=True)):
        assert f" {i}.safetensors: " in line and message in line
