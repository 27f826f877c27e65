"""What the tests of `sluice run` share. They work in the current folder."""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import BINARY, sluice


def pipeline(inputs: dict[str, tuple[str, list[Any]]], **sections: Any) -> str:
    """Writes a pipeline file. Unless `outputs` is given, it hands its inputs back."""
    declared = {name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in inputs.items()}
    config = {"version": 1, "inputs": declared, "outputs": {n: n for n in inputs}, **sections}
    Path("pipeline.yaml").write_text(json.dumps(config))
    return "pipeline.yaml"


def echo(dtype: str, *shape: Any) -> str:
    return pipeline({"x": (dtype, list(shape))})


def saved(array: Any, name: str = "in.npy") -> str:
    np.save(name, array)
    return name


def written(lines: list[str], name: str = "in.txt") -> str:
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


def run(*args: str, stdin: bytes = b"") -> list[Any]:
    done = sluice("run", *args, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def arrays(*args: str, stdin: bytes = b"") -> dict[str, NDArray[Any]]:
    run(*args, "--output", "out", stdin=stdin)
    return {path.name.removesuffix(".npy"): np.load(path) for path in Path("out").iterdir()}


def refusal(*args: str, stdin: bytes = b"", status: int = 2) -> str:
    done = sluice("run", *args, stdin=stdin)
    assert done.returncode == status, done.stderr
    return done.stderr


def start(*args: str, **options: Any) -> subprocess.Popen[bytes]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(BINARY), "run", *args], bufsize=0, **{**pipes, **options})


def assert_same(got: NDArray[Any], want: NDArray[Any]) -> None:
    np.testing.assert_array_equal(got, want, strict=True)


def lookup() -> str:
    return pipeline(
        {"id": ("int64", ["rows"])},
        constants={"table": {"value": [10, 11, 12], "dtype": "int64"}},
        nodes={"y": {"op": "gather", "inputs": ["table", "id"]}},
        outputs={"y": "y"},
    )


def outcome(*args: str, stdin: bytes = b"") -> tuple[list[Any], str]:
    """The rows and the log of a run that has bad rows."""
    done = sluice("run", *args, stdin=stdin)
    assert done.returncode == 1, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]], done.stderr


def file(name: str, contents: str | bytes) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name
