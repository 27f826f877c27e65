"""CSV, TSV and JSON Lines as inputs, and `--keep`. The sample texts are model-written."""

import csv
import io
import json
import random
import select
from pathlib import Path

import numpy as np
import pytest
from file_runs import arrays, echo, file, outcome, pipeline, refusal, run, saved, start

from harness import PATIENCE_S, sluice
from models import tiny_bert

once = pytest.mark.once
BOTH = {"text": ("string", ["rows"]), "x": ("float32", ["rows", 2])}
CLEAN = 'id,text,a,b\n007,"Hi, ""you""\nthere",1.5,2000\n8,café,-0.25,3\n'
ROWS = [
    {"id": "007", "text": 'Hi, "you"\nthere', "x": [1.5, 2000]},
    {"id": "8", "text": "café", "x": [-0.25, 3]},
]
GERMAN = 'id;text;a;b\r\n007;"Hi, ""you""\nthere";1,5;2000\r\n8;café;-0,25;3\r\n'
ASKED = ["--keep", "id", "--column", "x=a,b"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def values(rows, name="x"):
    return [row.get(name, row.get("error")) for row in rows]


AS_SAVED = {
    "my files (2)/clean.CSV": CLEAN,
    "windows.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mac.csv": CLEAN.replace("\n", "\r").rstrip(),
    "german.csv": GERMAN,
    "stated.csv": "sep=;\n" + GERMAN,
    "blank.csv": "\n,,,\n" + CLEAN.replace("\n8", '\n\n  \n"","","",""\n8') + ",,,\n\n",
    "typed.csv": "B , A,more, Text ,ID,\n"
    + '2e3, 1.5,5" disk, "Hi, ""you""\nthere" ,007,\n3,-.25,,café,8',
    "tabs.tsv": GERMAN.replace(";", "\t").replace(",5", ".5").replace(",25", ".25"),
    "excel.txt": GERMAN.replace(";", "|").replace(",5", ".5").replace(",25", ".25"),
    "rows.jsonl": "\ufeff"
    + '{"id":"007","text":"Hi, \\"you\\"\\nthere","a":1.5,"b":2e3}\r\n \r\n'
    + '{ "B" : 3, "a":-0.25, "TEXT":"caf\\u00e9", "id":"8", "n":[99999999999999999999] }',
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_files_as_people_save_them(name):
    assert run(pipeline(BOTH), "--input", file(name, AS_SAVED[name]), *ASKED) == ROWS


@pytest.mark.parametrize("name", ["german.csv", "rows.jsonl"])
def test_standard_input_feeds_several_inputs(name):
    assert run(pipeline(BOTH), "--input", "-", *ASKED, stdin=AS_SAVED[name].encode()) == ROWS


@once
@pytest.mark.parametrize(
    ("name", "contents", "flags", "message"),
    [
        ("a.csv", "Report\n\n" + CLEAN, ASKED, "The columns are 'Report'. If the header is furt"),
        ("a.csv", CLEAN.encode("utf-16"), ASKED, "a.csv, line 1: the text is UTF-16"),
        ("a.csv", CLEAN.encode("utf-16-le"), ASKED, "is zero, as in UTF-16"),
        ("a.jsonl", "{}".encode("utf-16"), [], "the text is UTF-16"),
        ("a.xlsx", b"PK\3\4", ASKED, "zip archive, such as .xlsx"),
        ("a.csv", "", ASKED, "a.csv is empty; expected a header"),
        ("a.csv", "text,Text ,TEXT,a,b\n", ["--column", "text=tExt"], "3 columns are named 'tExt'"),
        ("a.csv", "text,a;b\n", [], "has both commas and semicolons; say with --delimiter"),
        ("a.csv", CLEAN, [], "there is no column 'x'; say with --column which to read"),
        ("a.csv", CLEAN, ["--column", "x=a"], "1 column cannot make a row of input 'x'"),
        ("a.csv", CLEAN, ["--column", "x=b..a"], "stand in the opposite order"),
        ("a.csv", "text,x[1],x[0]\n", [], "column 'x[0]' is out of order"),
        ("a.csv", CLEAN, ["--column", "a"], "write --column NAME=a; the inputs are: text, x"),
        ("a.csv", CLEAN, [*ASKED, "--keep", "key"], "no column 'key'. The columns are 'id', 't"),
        ("a.csv", CLEAN, [*ASKED, "--keep", "text"], "as with --keep given_text=text"),
        ("a.csv", CLEAN, [*ASKED, "--keep", "id"], "--keep names 'id' twice"),
        ("a.csv", CLEAN, ["--delimiter", ";;"], "--delimiter: expected 'tab', or one ASCII"),
        ("a.csv", CLEAN, ["--format", "xml"], "--format: expected lines, csv"),
        ("a.jsonl", '[{"text": "a"}]', [], "`jq -c '.[]'` converts it"),
        ("a.json", '{\n "text": "a"\n}', ASKED, "an object of several lines"),
    ],
)
def test_files_that_cannot_be_read_say_why(name, contents, flags, message):
    assert message in refusal(pipeline(BOTH), "--input", file(name, contents), *flags)


def test_options_for_what_a_file_cannot_show():
    table = file("a.csv", 'Report, 2024\n"a" b:1,234\n')
    flags = [
        "--skip-lines",
        "1",
        "--no-header",
        "--no-quotes",
        "--delimiter",
        ":",
        "--decimal",
        ",",
    ]
    rows = run(echo("float64", "rows"), "--input", table, "--column=2", "--keep=n=1", *flags)
    assert rows == [{"n": '"a" b', "x": 1.234}]
    rows = run(echo("string", "rows"), "--input", table, "--format=lines", "--keep=line")
    assert rows == [{"line": 1, "x": "Report, 2024"}, {"line": 2, "x": '"a" b:1,234'}]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_random_tables_read_as_pythons_csv_writes_them(delimiter):
    chance = random.Random(5)
    letters = ['"', ",", ";", "\t", "\n", " ", "a", "b", "é", "東", "'"]
    cells = [
        ["".join(chance.choices(letters, k=chance.randrange(30))) for _ in "ab"]
        for _ in range(9000)
    ]
    rows = [{"id": f"{i:05}", "x": pair} for i, pair in enumerate(cells)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerows([["a", "id", "b"], *([r["x"][0], r["id"], r["x"][1]] for r in rows)])
    given = ["--input", "-", "--column", "a", "--column", "b", "--keep", "id"]
    assert run(echo("string", "rows", 2), *given, stdin=text.getvalue().encode()) == rows


def test_columns_that_nobody_named():
    target = echo("int32", "rows", 2, "n")
    run(target, "--input", saved(np.arange(12).reshape(2, 2, 3)), "--output", "out.csv")
    assert arrays(target, "--input", "out.csv")["x"].tolist() == np.load("in.npy").tolist()
    done = sluice("run", target, "--input", file("a.csv", ",id,p,q\n0,a,1,2\n"), "--keep", "id")
    assert done.stdout == '{"id":"a","x":[[1],[2]]}\n' and "takes 'p' to 'q'" in done.stderr
    assert "holds numbers, not the names" in refusal(target, "--input", file("a.csv", "1,2\n3,4"))
    assert values(run(target, "--input", "a.csv", "--no-header")) == [[[1], [2]], [[3], [4]]]
    done = sluice("run", echo("string", "rows"), "--input", file("a.csv", 'Frage\n""\n\nb\n'))
    assert done.stdout == '{"x":""}\n{"x":"b"}\n' and "takes 'Frage' of the header" in done.stderr


NUMBERS = {
    "float32": {
        "+1e-3": 0.001,
        '" 12 "': 12,
        "NaN": None,
        "-inf": None,
        "1e39": "does not fit in float32",
        "1e999": "does not fit",
        "": "is empty",
        "n/a": "'n/a' is not a plain number",
        "0x10": "is not a plain number",
        "\u22121": "is not a plain number",
        '"1,5"': "while the decimal mark is '.'; --decimal sets that",
        '"1,234.5"': "is not a plain number",
    },
    "int64": {
        "9223372036854775807": 2**63 - 1,
        "007": 7,
        "12.0": 12,
        "1e3": 1000,
        "9223372036854775808": "does not fit",
        "1.23457E+18": "does not fit",
        "0.5": "does not fit",
    },
    "bool": {"TRUE": True, "0": False, "2": "does not fit", "yes": "is not true, false, 0 or 1"},
}


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numbers_are_exact_or_bad(dtype):
    table = "n,x\n" + "".join(f"1,{cell}\n" for cell in NUMBERS[dtype])
    rows, _ = outcome(echo(dtype, "rows"), "--input", file("a.csv", table))
    for line, (got, want) in enumerate(zip(values(rows), NUMBERS[dtype].values(), strict=True), 2):
        if isinstance(want, str):
            assert got.startswith(f"a.csv, line {line}: column 'x': ") and want in got
        else:
            assert got == want


def test_with_semicolons_a_decimal_mark_has_to_show_itself():
    table = file("a.csv", "n;x\n1;2.000\n1;1,234\n1;0,125\n1;1,234\n1;2.000\n")
    got = values(outcome(echo("float64", "rows"), "--input", table)[0])
    assert all("a decimal or a thousands mark" in error for error in got[:2])
    assert got[2:4] == [0.125, 1.234] and "while the decimal mark is ','" in got[4]


def test_broken_records_cost_only_their_own_rows():
    lines = [b"id,x", b'1,"two\nlines"', b'2,"open', b"3,c", b'4,"d"', b"5,e,f", b"6", b"7,caf\xe9"]
    lines += [b'8,"h"h', b'9,"open', b"10,j"]
    given = ["--input", file("a.csv", b"\n".join(lines)), "--keep", "id"]
    rows, _ = outcome(echo("string", "rows"), *given)
    assert [row["id"] for row in rows] == ["1", "2", "3", "4", "5", None, "7", "8", "9", "10"]
    want = ["two\nlines", "line 4: a quote is opened and not closed", "c", "d"]
    want += ["line 7: it has 3 cells, but line 1 has 2", "line 8: it has 1 cell"]
    want += ["line 9: column 'x': byte 4 (0xe9) is not valid UTF-8", "line 10: text follows"]
    want += ["line 11: a quote is opened", "j"]
    for got, start_of in zip(values(rows), want, strict=True):
        assert got.removeprefix("a.csv, ").startswith(start_of)


@once
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_rows_past_the_limit_are_bad(name):
    long = "a" * (17 << 20)
    rest = f'x\n{long}\n"\n' + f"{long[: 1 << 20]}\n" * 17 if name == "a.csv" else f'"{long}"\n"\n'
    given = ["--input", file(name, rest + '"end"'), "--output", "out.jsonl"]
    log = refusal(echo("bytes", "rows"), *given, status=1)
    assert "longer than the limit of 16 MiB" in log and "2 of them were bad" in log
    assert Path("out.jsonl").read_text().endswith('{"x":"ZW5k"}\n')


def test_json_rows_have_their_own_shapes_and_faults():
    lines = {
        '{"ids":[1,2,3],"mask":[[true],[true],[false]]}': [1, 2, 3],
        '{"ids":[9223372036854775807],"mask":[1]}': [2**63 - 1],
        '{"ids":[],"mask":[]}': [],
        '{"ids":[1,2],"mask":[1]}': "mask",
        '{"ids":[1,[2]],"mask":[1,1]}': "field 'ids': its lists differ in length or depth",
        '{"ids":[[1]],"mask":[1]}': "it is a row of int64 [any, 1, 1], but input 'ids' is",
        '{"ids":["1"],"mask":[1]}': "expected a number, found the string '1'",
        '{"ids":[null],"mask":[1]}': "expected a number, found null",
        '{"ids":[1.5],"mask":[1]}': "1.5 does not fit in int64",
        '{"ids":[1],"ids":[2],"mask":[1]}': "2 fields are named 'ids'",
        '{"id":[1],"mask":[1]}': "there is no field 'ids', which --column can change; it has 'id'",
        '{"ids":[1],"mask":[1],}': "not valid JSON at byte 23",
        '{"ids":[1],"mask":[1]} {}': "expected the end of the line",
        '{"ids":[4.0,5],"mask":[0,1]}': [4, 5],
    }
    target = pipeline({"ids": ("int64", ["rows", "n"]), "mask": ("bool", ["rows", "n", 1])})
    rows, _ = outcome(target, "--input", file("a.jsonl", "\n".join(lines)))
    for line, (got, want) in enumerate(zip(values(rows, "ids"), lines.values(), strict=True), 1):
        assert got == want or (got.startswith(f"a.jsonl, line {line}: ") and want in got)


def test_a_line_may_be_the_value_itself():
    rows = run(echo("int8", "rows", 2), "--input", file("a.ndjson", "[1,2]\n[3,4]"))
    assert values(rows) == [[1, 2], [3, 4]]


@once
def test_an_optional_input_is_fed_where_the_file_has_it():
    tiny_bert("bert")
    texts = [f"text={file('a.txt', 'a b')}", f"text_pair={file('b.txt', 'c')}"]
    alone, paired = run("bert", "--input", "a.txt"), run("bert", "--input", *texts)
    assert alone != paired
    assert run("bert", "--input", file("a.csv", "text,other\na b,c")) == alone
    assert run("bert", "--input", "a.csv", "--column", "text_pair=other") == paired
    assert run("bert", "--input", file("a.csv", "TEXT_PAIR,text\nc,a b")) == paired
    lines = '{"text":"a b"}\n{"text":"a b","text_pair":"c"}\n{"text":"a b","text_pair":null}'
    got = values(run("bert", "--input", file("a.jsonl", lines)), "embedding")
    np.testing.assert_allclose(got, values(alone + paired + alone, "embedding"), atol=1e-5)


def test_ids_reach_every_kind_of_output_unchanged():
    ids = ['"007"', "12345678901234567890", "1.10", "-7", '"=1+1"', '{"a": [1]}', "null"]
    lines = "".join(f'{{"x":{n},"id":{text}}}\n' for n, text in enumerate(ids))
    given = [echo("int8", "rows"), "--input", file("a.jsonl", lines), "--keep", "id"]
    printed = sluice("run", *given).stdout
    assert printed == "".join(f'{{"id":{text},"x":{n}}}\n' for n, text in enumerate(ids))
    texts = ["007", "12345678901234567890", "1.10", "-7", "=1+1", '{"a": [1]}', ""]
    assert arrays(*given)["id"].tolist() == texts
    run(*given, "--output", "out.csv")
    with open("out.csv") as table:
        assert [row["id"] for row in csv.DictReader(table)] == [*texts[:4], "'=1+1", *texts[5:]]


def test_ids_stay_with_their_rows_beside_a_filter():
    nodes = {"kept": {"op": "filter", "inputs": ["x", "x"]}}
    given = ["--input", file("a.csv", "id,x\na,1\nb,0"), "--keep", "id"]
    target = pipeline({"x": ("bool", ["rows"])}, nodes=nodes, outputs={"k": "kept", "x": "x"})
    rows = run(target, *given)
    assert [row for row in rows if "k" in row] == [{"k": True}]
    assert [row for row in rows if "x" in row] == [{"id": "a", "x": True}, {"id": "b", "x": False}]
    target = pipeline({"x": ("bool", ["rows"])}, nodes=nodes, outputs={"k": "kept"})
    assert "--keep needs an output with one row for each" in refusal(target, *given)


def test_each_record_is_answered_before_the_next_comes():
    with start(echo("string", "rows"), "--input", "-", "--format", "csv") as process:
        process.stdin.write(b"n,x\r\n")
        for record, want in [(b'1,"a\r\nb"\r', "a\nb"), (b"\n2,c\r\n", "c")]:
            process.stdin.write(record)
            assert select.select([process.stdout], [], [], PATIENCE_S)[0]
            assert json.loads(process.stdout.readline()) == {"x": want}
        process.communicate(timeout=PATIENCE_S)


def test_columns_are_constants():
    file("t.csv", "\ufeffID;Label;w1;w2\r\n007;a;0,5;1\r\n\r\n008;b;1,5;2\r\n")
    constants = {
        "label": {"file": "t.csv"},
        "ids": {"file": "t.csv", "column": "id"},
        "w": {"file": "t.csv", "column": ["w1", "w2"], "dtype": "float32"},
        "n": {"file": file("t.jsonl", '{"a":4}\n{"a":5}'), "column": "a", "dtype": "int32"},
        "raw": {"file": file("t", "x\n1:2"), "format": "csv", "column": 2, "delimiter": ":"}
        | {"header": False, "skip_lines": 1},
    }
    target = pipeline({"x": ("int8", [])}, constants=constants, outputs={c: c for c in constants})
    want = {"label": ["a", "b"], "ids": ["007", "008"], "w": [[0.5, 1], [1.5, 2]], "n": [4, 5]}
    assert run(target, "--input", saved(1)) == [want | {"raw": ["2"]}]

    constants = {
        "a": {"file": "t.csv", "column": "label", "dtype": "int64"},
        "b": {"file": "t.csv"},
        "c": {"file": "in.npy", "column": "a"},
        "d": {"file": file("empty.csv", "d\n")},
    }
    log = sluice("check", pipeline({"x": ("int8", [])}, constants=constants)).stderr
    assert "t.csv, line 2: column 'Label': 'a' is not a plain number" in log
    assert "there is no column 'b'; say with 'column' which to read" in log
    assert "'column' is only for .csv files" in log and "empty.csv has no rows" in log
