"""Bad rows keep their places in every kind of output, and the other rows are done."""

import csv
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from file_runs import echo, file, lookup, outcome, pipeline, refusal, run, saved, start

from harness import PATIENCE_S, sluice

ROWS = 5000
PATTERNS = {
    "few": {1, 2, 3333, ROWS - 1},
    "first": set(range(1500)),
    "every other": set(range(1, ROWS, 2)),
    "all": set(range(ROWS)),
}


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_json_lines(output):
    rows = [json.loads(line) for line in Path(output).read_text().splitlines()]
    return [(row["key"], row.get("y"), row.get("error")) for row in rows]


def from_csv(output):
    with open(output, newline="") as table:
        header, *rows = csv.reader(table)
    assert header == ["key", "y", "error"]
    return [(key, int(y) if y else None, error or None) for key, y, error in rows]


def from_folder(output):
    errors = [json.loads(line) for line in Path(output, "errors.jsonl").read_text().splitlines()]
    by_row = {error["row"]: error["error"] for error in errors}
    rows = enumerate(zip(np.load(f"{output}/key.npy"), np.load(f"{output}/y.npy"), strict=True))
    return [(key, None if y == -1 else y, by_row.get(i)) for i, (key, y) in rows]


READERS = {"out.jsonl": from_json_lines, "out.csv": from_csv, "out": from_folder}


@pytest.mark.parametrize("output", READERS)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_bad_rows_keep_their_places(pattern, output):
    """Of every three, two are refused by the pipeline and one cannot be read."""
    bad = PATTERNS[pattern]
    ids = [("9" if i % 3 else "?") if i in bad else i % 3 for i in range(ROWS)]
    table = file("in.csv", "key,id\n" + "".join(f'"k""\n{i}",{id}\n' for i, id in enumerate(ids)))
    log = refusal(lookup(), "--input", table, "--keep", "key", "--output", output, status=1)
    keys, results, errors = zip(*READERS[output](output), strict=True)
    assert list(keys) == [f'k"\n{i}' for i in range(ROWS)]
    assert list(results) == [None if i in bad else 10 + i % 3 for i in range(ROWS)]
    places = [error and error.partition(":")[0] for error in errors]
    assert places == [f"in.csv, line {2 + 2 * i}" if i in bad else None for i in range(ROWS)]
    assert re.findall(r"error: (in.csv, line \d+)", log) == list(filter(None, places))[:20]
    assert f"{ROWS} rows in" in log and f"{len(bad)} of them were bad" in log
    assert log.count("\n") <= 23


def test_a_late_error_adds_its_column_to_a_long_table():
    texts = [f'"{i}\n,\n' * 3 for i in range(20_000)]
    lines = [json.dumps(text) for text in texts] + ["?", '"end"']
    given = ["--input", file("in.jsonl", "\n".join(lines)), "--output", "out.csv"]
    refusal(echo("string", "rows"), *given, status=1)
    with open("out.csv", newline="") as table:
        *rows, bad, last = csv.reader(table)
    assert rows == [["x", "error"], *([text, ""] for text in texts)] and last == ["end", ""]
    assert bad[0] == "" and bad[1].startswith("in.jsonl, line 20001: not valid JSON")


def test_in_a_pipe_the_error_is_a_cell_past_the_header():
    os.mkfifo("out.csv")
    given = ["--input", file("in.txt", b"a\n\xff\nb"), "--output", "out.csv"]
    with start(echo("string", "rows"), *given) as process, open("out.csv") as table:
        assert [len(row) for row in csv.reader(table)] == [1, 1, 2, 1]
        assert process.wait(PATIENCE_S) == 1


def test_placeholders_and_the_list_of_errors():
    types = {
        "f": ("float16", ["rows", "n"]),
        "s": ("string", ["rows"]),
        "error": ("bool", ["rows"]),
    }
    nodes = {"t": {"op": "transpose", "input": "f", "perm": [1, 0]}}
    target = pipeline(types, nodes=nodes, outputs={"t": "t", "s": "s", "error": "error"})
    good = '{"f":[1,2],"s":"abc","error":true}\n'
    given = [target, "--output", "out", "--input"]
    refusal(*given, file("in.jsonl", f"?\n{good}?"), status=1)
    np.testing.assert_array_equal(np.load("out/t.npy"), [[np.nan, 1, np.nan], [np.nan, 2, np.nan]])
    assert np.load("out/s.npy").tolist() == ["", "abc", ""]
    assert np.load("out/error.npy").tolist() == [False, True, False]
    assert Path("out/errors.jsonl").read_text().startswith('{"row":0,"_error":"in.jsonl, line 1: ')
    run(*given, file("in.jsonl", good))
    assert sorted(os.listdir("out")) == ["error.npy", "s.npy", "t.npy"]
    file("out/errors.jsonl", "my own notes")
    run(*given, "in.jsonl")
    assert Path("out/errors.jsonl").read_text() == "my own notes"


def test_files_stay_in_step():
    target = pipeline({"t": ("string", ["rows"]), "n": ("int64", ["rows"])})
    numbers = saved(np.array([0, 1, 2**63, 3], "uint64"))
    rows, _ = outcome(target, "--input", "t=-", f"n={numbers}", stdin=b"a\nb\xe9\nc\nd\n")
    not_text = "byte 2 (0xe9) is not valid UTF-8; save the file as UTF-8"
    assert rows == [
        {"t": "a", "n": 0},
        {"error": f"standard input, line 2: {not_text}"},
        {"error": "in.npy, row 2: a uint64 does not fit in int64"},
        {"t": "d", "n": 3},
    ]


def test_rows_that_depend_on_each_other_go_without_the_bad_ones():
    nodes = {"y": {"op": "cum_sum", "input": "x", "axis": 0}}
    target = pipeline({"x": ("int64", ["rows"])}, nodes=nodes, outputs={"y": "y"})
    table = file("in.csv", "id,x\na,?\nb,1\nc,2\nd,?\ne,4\n")
    rows, log = outcome(target, "--input", table, "--keep", "id")
    assert [(row["id"], row.get("y")) for row in rows] == list(
        zip("abcde", [None, 1, 3, None, 7], strict=True)
    )
    assert "5 rows in" in log
    rows, _ = outcome(target, "--input", file("in.csv", "x\n?"))
    assert [list(row) for row in rows] == [["error"]]


def test_a_bad_row_stops_a_comparison_and_an_input_without_rows():
    table = file("in.csv", "n,x\n1,1\n1,?\n")
    done = sluice("check", echo("float32", "rows"), "--input", table, "--precision", "bf16")
    assert done.returncode == 2 and "in.csv, line 3: " in done.stderr
    assert "in.csv, line 3: " in refusal(echo("float32", 2), "--input", table)
