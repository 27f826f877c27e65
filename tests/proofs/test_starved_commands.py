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
    "search": lambda: run(*targets.search(), "--precision", "int8"),
    "onnx": lambda: run(*targets.network()),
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
