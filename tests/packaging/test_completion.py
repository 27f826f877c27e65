"""The completion, by typing into an interactive bash."""

import os
import re
import subprocess

import pytest

from harness import BINARY, PATIENCE_S, ROOT, sluice

pytestmark = pytest.mark.once

TAB, ALL, HOME, LEFT = "\t", "\x1b*", "\x01", "\x02"  # ALL inserts every completion


@pytest.fixture
def typing(tmp_path):
    """Types a command line, and gives the arguments that the program would get."""
    for name in ["my model.onnx", "it's $(here).txt", "some folder/inner.yaml"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def type_line(keys):
        done = subprocess.run(
            ["bash", "--norc", "--noprofile", "-i"],
            input=f"source \"$SCRIPT\"\n{keys}{HOME}printf '%s\\n' \n",
            cwd=tmp_path,
            env={
                "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
                "HOME": tmp_path,
                "HISTFILE": "",
                "INPUTRC": os.devnull,
                "SCRIPT": ROOT / "packaging/sluice.bash",
            },
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=PATIENCE_S,
        )
        return done.stdout.splitlines()[1:]

    return type_line


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (f"sluice ex{TAB}", ["explain"]),
        (f"sluice --v{TAB}", ["--version"]),
        (f"{BINARY} ex{TAB}", ["explain"]),
        (f"sluice serve --dra{TAB}", ["serve", "--drain-timeout"]),
        (f"sluice run hf:a/b --no-f{TAB}", ["run", "hf:a/b", "--no-fuse"]),
        (f"sluice run --dra{TAB}", ["run", "--dra"]),
        (f"sluice run --no-f last{LEFT * 5}{TAB}", ["run", "--no-fuse", "last"]),
        (f"sluice run --precision b{TAB}", ["run", "--precision", "bf16"]),
        (f"sluice run --precision=i{TAB}", ["run", "--precision=int8"]),
        (f"sluice run --pooling {ALL}", ["run", "--pooling", "cls", "mean"]),
        (f"sluice run --log-format {ALL}", ["run", "--log-format", "json", "text"]),
        (f"sluice run --cores m{TAB}", ["run", "--cores", "m"]),
        (f"sluice run --cores=1 m{TAB}", ["run", "--cores=1", "my model.onnx"]),
        (f"sluice run --no-fuse m{TAB}", ["run", "--no-fuse", "my model.onnx"]),
        (f"sluice run -- --no-f{TAB}", ["run", "--", "--no-f"]),
        (f"sluice serve 'my m{TAB}", ["serve", "my model.onnx"]),
        (f"sluice serve my\\ m{TAB}", ["serve", "my model.onnx"]),
        (f"sluice serve a=so{TAB}{TAB}", ["serve", "a=some folder/inner.yaml"]),
        (f"sluice run --input it{TAB}", ["run", "--input", "it's $(here).txt"]),
        (f"sluice run --input x=it{TAB}", ["run", "--input", "x=it's $(here).txt"]),
        (f"sluice run --input=x=it{TAB}", ["run", "--input=x=it's $(here).txt"]),
        (f"sluice ops layer_n{TAB}", ["ops", "layer_norm"]),
        (f"sluice pull m{TAB}", ["pull", "m"]),
        (f"sluice nonsense m{TAB}", ["nonsense", "m"]),
    ],
)
def test_completes(typing, keys, words):
    assert typing(keys) == words


def test_offers_every_command_and_flag(typing):
    commands = re.findall(r"^  (\w+)", sluice("--help").stdout, re.M)
    assert "serve" in commands
    assert typing(f"sluice {ALL}") == sorted(commands)
    flags = re.findall(r"^  (--\S+)", sluice("serve", "--help").stdout, re.M)
    assert typing(f"sluice serve -{ALL}") == ["serve", *sorted([*flags, "--help"])]
