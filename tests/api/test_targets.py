"""How a TARGET is found and named, and the pipeline file that `explain --yaml` prints for it."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
import yaml

from harness import Server, sluice
from models import Type, node, onnx_model, tiny_bert

PIPELINE = "inputs: {x: {dtype: int64, shape: [rows]}}\noutputs: {y: x}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("elsewhere").mkdir()


def printed(target: str, *flags: str, **env: object) -> Any:
    """Also saves it as elsewhere/copy.yaml, and checks that the copy prints as itself."""
    done = sluice("explain", target, "--yaml", *flags, env=env)
    assert done.returncode == 0, done.stderr
    Path("elsewhere/copy.yaml").write_text(done.stdout)
    again = sluice("explain", "elsewhere/copy.yaml", "--yaml")
    assert again.stdout == done.stdout, again.stderr
    return yaml.safe_load(done.stdout)


def answers(target: str, *flags: str, stdin: bytes = b"", **env: object) -> str:
    done = sluice("run", target, *flags, "--output", "-", stdin=stdin, env=env)
    assert done.returncode == 0 and done.stdout, done.stderr
    return done.stdout


def test_names() -> None:
    Path("lr=0.1").mkdir()
    Path("lr=0.1/plain.v2.yml").write_text(PIPELINE)
    Path("named.yaml").write_text(PIPELINE + "name: own\n")
    onnx_model("net.ONNX", [node("Neg", "x", "y")], {"x": (np.float32, ["n"])}, ["y"])
    tiny_bert("bert-1.5", layers=1)
    names = {
        "lr=0.1/plain.v2.yml": "plain.v2",
        "other=lr=0.1/plain.v2.yml": "other",
        "named.yaml": "own",
        "org/other=named.yaml": "org/other",
        "net.ONNX": "net",
        "bert-1.5/": "bert-1.5",
        "bert-1.5/onnx/..": "bert-1.5",
    }
    assert {target: printed(target)["name"] for target in names} == names


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("gone.onnx", "gone.onnx: No such file or directory; a target is"),
        ("name=gone.yaml", "gone.yaml: No such file"),
        ("runs/lr=1/gone.yaml", "runs/lr=1/gone.yaml: No such file"),
        ("name=", "No such file"),
        ("=elsewhere", "the NAME of NAME=TARGET"),
    ],
)
def test_wrong_targets(target: str, message: str) -> None:
    done = sluice("check", target)
    assert done.returncode == 2 and message in done.stderr


def test_yaml_of_a_pipeline_file() -> None:
    Path("ids.txt").write_text("unused\n")
    np.save("ids.npy", np.array([2, 1, 0]))
    Path("p.yaml").write_text("""
inputs: {ids: {dtype: int64, shape: [rows]}}
constants:
  words: {value: ["${WORD}", "$${kept}", "null"], dtype: string}
  lines: {file: "${FILE:-ids.txt}"}
nodes: {y: {op: gather, inputs: [words, ids]}}
outputs: {y: y}
""")
    word = "${raw}: [größer #\n"
    constants = printed("p.yaml", WORD=word, FILE=None)["constants"]
    assert constants["lines"] == {"file": str(Path("ids.txt").resolve())}
    want = answers("p.yaml", "--input", "ids.npy", WORD=word, FILE=None)
    assert answers("elsewhere/copy.yaml", "--input", "ids.npy", WORD=None) == want


def test_yaml_of_an_onnx_file() -> None:
    inputs: dict[str, Type] = {
        "model": (np.float32, ["batch", "a + 1"]),
        "model_.y": (np.float32, ["a + 1", None]),
        "null": (np.float32, None),
    }
    nodes = [node("MatMul", "model model_.y", "y"), node("Neg", "null", "1")]
    onnx_model("m.onnx", nodes, inputs, ["1", "y"])
    assert printed("m.onnx")["inputs"]["model"] == {"dtype": "float32", "shape": ["rows", "_size1"]}
    a, b = np.ones((2, 3), np.float32), np.ones((3, 5), np.float32)
    with Server("elsewhere/copy.yaml") as server:
        got = server.connect().infer({"model": a, "model_.y": b, "null": b}, "m")
    assert {name: v.tolist() for name, v in got.items()} == {
        "1": (-b).tolist(),
        "y": (a @ b).tolist(),
    }


@pytest.mark.parametrize("pooling", ["mean", "cls"])
def test_yaml_of_a_model_folder(pooling: str) -> None:
    tiny_bert("tiny", layers=1)
    flags = ["--pooling", "cls"] if pooling == "cls" else []
    want = answers("tiny", "--input", "-", *flags, stdin=b"some words\n")
    Path("p.yaml").write_text("""
inputs: {text: {dtype: string, shape: [rows]}}
nodes: {model: {op: model, path: tiny, input: text}}
outputs: {embedding: model}
""")
    for target in ("p.yaml", "tiny"):
        copy = printed(target, *flags)
        assert answers("elsewhere/copy.yaml", "--input", "-", stdin=b"some words\n") == want
    assert copy["nodes"]["model"]["pooling"] == pooling
    assert copy["inputs"]["text_pair"]["optional"]
