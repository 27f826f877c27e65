"""Without memory, a command gives its usual results, or fails and says that memory ran out."""

import json
import re
import shutil
from pathlib import Path

import pytest
import starved_targets as targets
from starving import Starved, alike

SOURCE_WARNING = "skips a row: .*out of memory|goes on with a fresh state"


def run(*target, output="-"):
    return "run", *target, "--output", output


def sources_and_sinks():
    sinks = {"screen": {"kind": "stdout"}, "table": {"kind": "file", "path": "out.csv"}}
    target, *_ = targets.totals(sources={"tape": {"kind": "file", "path": "x.npy"}}, sinks=sinks)
    return "serve", target, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"


COMMANDS = {
    "constants_and_groups": lambda: run(*targets.ranking()),
    "state": lambda: run(*targets.totals(), output="out"),
    "unfused": lambda: run(*targets.ranking(), "--stage-per-node", "--trace", "trace.json"),
    "sound": lambda: run(*targets.sound()),
    "subwords": lambda: run(*targets.subwords()),
    "precomputed": lambda: run(*targets.precomputed(), "--no-fuse"),
    "int8": lambda: run(*targets.ranking(), "--precision", "int8"),
    "onnx": lambda: run(*targets.network()),
    "blocked": lambda: run(*targets.network_in_blocks()),
    "model_folder": lambda: run(*targets.encoder()),
    "checkpoint": lambda: run(*targets.encoder_checkpoint()),
    "image_classifier": lambda: run(*targets.classifier()),
    "csv": lambda: run(*targets.table(), "--keep", "first=a", output="out.csv"),
    "json_lines": lambda: run(*targets.table("jsonl"), output="out.jsonl"),
    "sources_and_sinks": sources_and_sinks,
    "explain": lambda: ("explain", targets.ranking()[0], "--yaml"),
    "explain_json": lambda: ("explain", targets.network()[0], "--json"),
    "explain_text": lambda: ("explain", targets.ranking()[0]),
    "check": lambda: ("check", sources_and_sinks()[1]),
}


def take_results():
    """What it printed, and the files that it wrote, which are removed."""
    results = {}
    for path in [Path("stdout"), *Path().glob("out.*"), *Path().glob("out/*")]:
        content = path.read_bytes()
        is_json_lines = content.startswith(b'{"')
        results[str(path)] = (
            list(map(json.loads, content.splitlines())) if is_json_lines else content
        )
        path.unlink()
    shutil.rmtree("out", ignore_errors=True)
    return results


@pytest.mark.parametrize("name", COMMANDS)
def test_a_starved_command(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = {}

    def scenario():
        with command.starving():
            command.begin()
            status = command.end()
        results = take_results()
        if not command.failing:
            assert status == 0 and any(results.values()), command.log
            usual.update(results)
        elif status == 0:
            # A source goes on where `run` would fail, and warns.
            if command.log.count("source 'tape'") and re.search(SOURCE_WARNING, command.log):
                return
            assert alike(results, usual), f"it succeeded with other results: {results}"
        else:
            assert status in (1, 2) and "memory" in command.log, "it gives another reason"

    with Starved(*COMMANDS[name]()) as command:
        command.sweep(scenario)


def bad_rows():
    target = targets.table()
    Path("table.csv").write_bytes(b"name,a,b\nlock,1,2\nweir,x,2\n\xff,1,2\nshort\ngate,3,4\n")
    return run(*target, output="out")


FAILING = {"problems": lambda: ("check", targets.faulty()), "bad_rows": bad_rows}


@pytest.mark.parametrize("name", FAILING)
def test_a_starved_command_that_fails_anyway(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = []

    def scenario():
        with command.starving():
            command.begin()
            status = command.end()
        said = re.findall(r"yaml:\d+:\d+", command.log), take_results()
        if not command.failing:
            assert "memory" not in command.log and (said[0] or "out/errors.jsonl" in said[1])
            usual.append(said)
        assert status in (1, 2) and (said in usual or "memory" in f"{command.log}{said}")

    with Starved(*FAILING[name]()) as command:
        command.sweep(scenario)


def test_a_starved_program_on_the_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("stdin").write_text("lock\nweir\n")
    target = targets.pipeline(
        "ids",
        inputs={"text": targets.TEXT},
        nodes={
            "ids": {"op": "tokenize", "input": "text", "tokenizer": "encoder/tokenizer.json"},
            "real": {"op": "cast", "input": "ids", "to": "float32"},
            "most": {"op": "reduce_max", "input": "real", "axes": [1]},
        },
        outputs={"embedding": "most"},
    )
    targets.encoder()
    usual = []

    def scenario():
        with embed.starving():
            embed.begin()
            status = embed.end()
        lines = Path("stdout").read_text().splitlines()
        if not embed.failing:
            assert len(lines) == 2, embed.log
            usual.extend(lines)
        if status == 0:
            assert lines == usual
        else:
            assert set(lines) <= set(usual) and re.search("memory|overloaded", embed.log)

    with Starved(target, program="starved_embed") as embed:
        embed.sweep(scenario)
