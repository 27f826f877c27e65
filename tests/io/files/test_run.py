"""`sluice run` against NumPy. The sample texts are model-written."""

from __future__ import annotations

import base64
import csv
import io
import json
import os
import resource
import select
import signal
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from file_runs import arrays, assert_same, echo, pipeline, refusal, run, saved, start, written
from numpy.typing import NDArray

from harness import PATIENCE_S, sluice
from models import VOCABULARY, tiny_bert

NUMBERS = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]
TEXTS = ["plain", "", 'say "hi", twice', "naïve 東京 🙂", "tab\tback\\slash"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def sample(dtype: str, *shape: int) -> NDArray[Any]:
    values = np.random.default_rng(1).uniform(0 if dtype == "uint8" else -99, 99, shape)
    return np.asarray(values > 0 if dtype == "bool" else values).astype(dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_type_in_either_order(dtype: str) -> None:
    x = sample(dtype, 2500, 3, 2)
    target = echo(dtype, "rows", 3, 2)
    assert_same(arrays(target, "--input", saved(x))["x"], x)
    foreign = np.asfortranarray(x.astype(x.dtype.newbyteorder(">")))
    rows = run(target, "--input", saved(foreign))
    assert_same(np.array([row["x"] for row in rows], dtype), x)


@pytest.mark.parametrize(("version", "order"), [((1, 0), "C"), ((2, 0), "F"), ((3, 0), "C")])
def test_versions_through_a_pipe(version: tuple[int, int], order: Any) -> None:
    x, data = sample("float32", 3000, 40), io.BytesIO()
    np.lib.format.write_array(data, np.asarray(x, order=order), version)
    target = echo("float32", "rows", 40)
    assert_same(arrays(target, "--input", "-", stdin=data.getvalue())["x"], x)
    assert "truncated" in refusal(target, "--input", "-", stdin=data.getvalue()[:-1])
    assert "more data follows" in refusal(target, "--input", "-", stdin=data.getvalue() * 2)


@pytest.mark.parametrize("shape", [(), (0, 3), (4, 0), (2, 3)])
def test_scalar_empty_and_fixed_shapes(shape: tuple[int, ...]) -> None:
    x = sample("int32", *shape)
    target = echo("int32", *(("rows", shape[1]) if 0 in shape else shape))
    assert_same(arrays(target, "--input", saved(x))["x"], x)
    want = x.tolist() if 0 in shape else [x.tolist()]
    assert [row["x"] for row in run(target, "--input", "in.npy")] == want


def test_string_and_bytes_arrays() -> None:
    texts = np.array(["a"] * 1500 + TEXTS)
    got = arrays(echo("string", "rows"), "--input", saved(texts.astype(">U20")))
    assert_same(got["x"], texts)
    blobs = np.array([b"", b"\xff", b"a\0b", b"four", b"five!"])
    assert_same(arrays(echo("bytes", "rows"), "--input", saved(blobs))["x"], blobs)
    rows = run("pipeline.yaml", "--input", "in.npy")
    assert [base64.b64decode(row["x"]) for row in rows] == blobs.tolist()
    assert "row 1: input 'x': the bytes are not" in refusal(
        echo("string", "rows"), "--input", "in.npy", status=1
    )


def test_several_rows_for_a_model_of_one() -> None:
    log = refusal(echo("float32", 1, 3), "--input", saved(np.zeros((2, 3), "float32")))
    assert "is float32 [1, 3]; to take several rows, it needs a free first axis" in log


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}], object), "pickled"),
        (np.zeros((2, 3), "complex64"), "type '<c8' is not supported"),
        (np.zeros(2, [("a", "f4")]), "named fields"),
        (np.zeros((2, 4), "float32"), "holds float32 [2, 4], but input 'x' is float32 [any, 3]"),
        (np.array([["a", "b", "c"]]), "holds string [1, 3]"),
    ],
)
def test_wrong_arrays(array: NDArray[Any], message: str) -> None:
    assert message in refusal(echo("float32", "rows", 3), "--input", saved(array))


@pytest.mark.parametrize(
    ("source", "wanted", "good", "bad"),
    [
        ("float64", "float32", [0.1, -np.inf, np.nan], 1e39),
        ("int64", "int32", [-(2**31), 2**31 - 1], 2**31),
        ("uint64", "int64", [0, 2**63 - 1], 2**63),
        ("uint32", "float32", [0, 2**24], 2**24 + 1),
        ("float64", "int64", [-3, 2.0**62], 2.0**63),
        ("float32", "int8", [-128, 5], 0.5),
        ("int32", "bool", [0, 1], 2),
    ],
)
def test_conversion(source: str, wanted: str, good: list[Any], bad: Any) -> None:
    target, x = echo(wanted, "rows"), np.array(good, source)
    assert_same(arrays(target, "--input", saved(x))["x"], x.astype(wanted))
    log = refusal(target, "--input", saved(np.array([*good, bad], source)), status=1)
    assert f"in.npy, row {len(good)}: " in log and "does not fit" in log


def test_json_numbers_are_numpys_shortest() -> None:
    x = np.random.default_rng(2).integers(0, 2**32, 20000, np.uint32).view(np.float32)
    x[:2] = np.inf, np.nan
    got = [row["x"] for row in run(echo("float32", "rows"), "--input", saved(x))]
    assert got == [float(str(value)) if np.isfinite(value) else None for value in x]


def test_lines_as_windows_saves_them() -> None:
    data = "\ufeff" + "\r\n".join(TEXTS)
    rows = run(echo("string", "rows"), "--input", "-", stdin=data.encode())
    assert [row["x"] for row in rows] == TEXTS


def test_csv() -> None:
    formulas = ["=1+1", "+x", "-x", '@"x"']
    x = sample("float32", 9, 2, 1)
    target = pipeline({"=t": ("string", ["rows"]), "x": ("float32", ["rows", 2, 1])})
    given = ["--input", f"=t={written(TEXTS + formulas)}", "--input", f"x={saved(x)}"]
    run(target, *given, "--output", "out.csv")
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["'=t", "x[0][0]", "x[1][0]"]
    assert [row[0] for row in rows] == TEXTS + [f"'{text}" for text in formulas]
    assert_same(np.array([row[1:] for row in rows], np.float32), x[:, :, 0])


def test_inputs_in_step_and_without_rows() -> None:
    target = pipeline({"t": ("string", ["rows"]), "n": ("int64", ["rows"]), "k": ("int64", [2])})
    given = ["--input", "t=in.txt", "--input", f"n={saved(np.arange(5000))}"]
    given += [f"k={saved([7, 8], 'k.npy')}"]
    written([str(i) for i in range(5000)])
    assert run(target, *given) == [{"t": str(i), "n": i, "k": [7, 8]} for i in range(5000)]
    assert arrays(target, *given)["k"].tolist() == [7, 8]
    written(["a"] * 4999)
    assert "in.txt has 4999 rows, but in.npy has 5000" in refusal(target, *given)
    written(["a"] * 5001)
    assert "in.npy has 5000 rows, but in.txt has" in refusal(target, *given)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["in.txt"], "write --input NAME=in.txt; the inputs are: a, b"),
        (["a=in.txt"], "input 'b' (string [any]) is missing"),
        (["c=in.txt"], "there is no input 'c'"),
        (["a=in.txt", "a=in.txt"], "given twice"),
        (["a=-", "b=-"], "only one input can read standard input"),
        (["a=in.txt", "b=gone.txt"], "gone.txt: No such file"),
        (["a=in.txt", "b=."], ". is a folder, but input 'b' is string"),
    ],
)
def test_wrong_usage(words: list[str], message: str) -> None:
    written(TEXTS)
    target = pipeline({"a": ("string", ["rows"]), "b": ("string", ["rows"])})
    assert message in refusal(target, *(part for word in words for part in ("--input", word)))


def test_tied_rows_are_one_request() -> None:
    x = sample("float32", 3000, 2) / 50
    nodes = {"y": {"op": "softmax", "input": "x", "axis": 0}}
    target = pipeline({"x": ("float32", ["rows", 2])}, nodes=nodes, outputs={"y": "y"})
    got = [row["y"] for row in run(target, "--input", saved(x))]
    np.testing.assert_allclose(got, np.exp(x) / np.exp(x).sum(0), rtol=1e-4)


def test_rows_on_another_axis() -> None:
    x = sample("float32", 3000, 2)
    nodes = {"y": {"op": "transpose", "input": "x", "perm": [1, 0]}}
    target = pipeline({"x": ("float32", ["rows", 2])}, nodes=nodes, outputs={"a/b": "y"})
    assert_same(arrays(target, "--input", saved(x))["a_b"], x.T)
    assert_same(np.array([row["a/b"] for row in run(target, "--input", "in.npy")], np.float32), x)


def token_ids(**group: Any) -> str:
    tiny_bert("bert")
    nodes = {
        "t": {"op": "tokenize", "input": "x", "tokenizer": "bert/tokenizer.json", "group": "g"}
    }
    return pipeline(
        {"x": ("string", ["rows"])},
        nodes=nodes,
        outputs={"ids": "t.input_ids"},
        groups={"g": group},
    )


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out"])
def test_a_run_that_cannot_go_on_spoils_nothing(output: str) -> None:
    def files() -> dict[Path, bytes]:
        return {p: p.read_bytes() for p in Path().rglob("*") if p.is_file()}

    target = echo("int64", "rows")
    cut = Path(saved(np.arange(50_000))).read_bytes()[:-1]
    assert "truncated" in refusal(target, "--input", "-", "--output", output, stdin=cut)
    assert not Path(output).exists()
    run(target, "--input", "in.npy", "--output", output)
    before = files()
    refusal(target, "--input", "-", "--output", output, stdin=cut)
    assert files() == before


@pytest.mark.parametrize("when_full", ["reject", "drop_oldest"])
def test_a_shedding_queue_loses_no_rows(when_full: str) -> None:
    target = token_ids(queue={"capacity": 1, "when_full": when_full})
    rows = run(target, "--input", written(["a " * (i % 7) for i in range(2000)]))
    assert [len(row["ids"]) for row in rows] == [i % 7 + 2 for i in range(2000)]


def test_outputs_spare_inputs_and_each_other() -> None:
    target = echo("int64", "rows")
    os.link(saved([1, 2], "x.npy"), "link.jsonl")
    for output in (".", "link.jsonl"):
        assert "would be overwritten" in refusal(target, "--input", "x.npy", "--output", output)
    assert np.load("x.npy").tolist() == [1, 2]
    target = pipeline({"x": ("int64", ["rows"])}, outputs={"a/b": "x", "a_b": "x"})
    assert "would both be written" in refusal(target, "--input", "x.npy", "--output", "out")
    assert not Path("out").exists()


def test_outputs_spare_what_the_pipeline_is_made_of() -> None:
    tiny_bert("bert")
    Path("labels.csv").write_text("label\na\n")
    target = pipeline(
        {"x": ("string", ["rows"])},
        constants={"w": {"file": saved([1], "w.npy")}, "label": {"file": "labels.csv"}},
        nodes={"m": {"op": "model", "path": "bert", "input": "x"}},
        outputs={"w": "m.embedding"},
    )
    links = {"a.csv": target, "b.csv": next(Path("bert").rglob("*.onnx"))}
    for link, file in {**links, "c.csv": "bert/tokenizer.json"}.items():
        os.symlink(file, link)
    for output in (".", "labels.csv", "a.csv", "b.csv", "c.csv"):
        log = refusal(target, "--input", written(["a"]), "--output", output)
        assert "is part of the pipeline and would be overwritten" in log


@pytest.mark.parametrize("output", ["out.jsonl", "out"])
def test_no_room_to_write(output: str) -> None:
    def limit() -> None:
        # TSan writes a 512 KiB file of its own at start.
        resource.setrlimit(resource.RLIMIT_FSIZE, (600000, 600000))

    given = [echo("int64", "rows"), "--input", saved(np.arange(100000)), "--output", output]
    with start(*given, preexec_fn=limit) as process:
        assert b"cannot write out" in process.communicate(timeout=PATIENCE_S)[1]
    assert process.returncode == 1
    assert not list(Path().glob("out*"))


def test_closed_pipe() -> None:
    reader, writer = os.pipe()
    os.close(reader)
    with start(echo("string", "rows"), "--input", "-", stdout=writer) as process:
        os.close(writer)
        assert b"cannot write standard output" in process.communicate(b"a\n", PATIENCE_S)[1]
    assert process.returncode == 1


def test_each_line_is_answered_before_the_next_comes() -> None:
    with start(echo("string", "rows"), "--input", "-") as process:
        assert process.stdin and process.stdout
        for text in TEXTS:
            process.stdin.write(f"{text}\r\n".encode())
            assert select.select([process.stdout], [], [], PATIENCE_S)[0]
            assert json.loads(process.stdout.readline()) == {"x": text}
        assert b"5 rows in" in process.communicate(timeout=PATIENCE_S)[1]
    assert process.returncode == 0


def test_an_interrupted_run_leaves_nothing() -> None:
    with start(echo("string", "rows"), "--input", "-", "--output", "out") as process:
        assert process.stdin
        process.stdin.write(b"more than a pipe holds\n" * 50000)
        assert list(Path("out").iterdir())
        process.terminate()
        assert process.wait(PATIENCE_S) == -signal.SIGTERM
    assert not Path("out").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_the_earlier_output(how: signal.Signals) -> None:
    Path("out.jsonl").write_text("earlier")
    with start(echo("string", "rows"), "--input", "-", "--output", "out.jsonl") as process:
        assert process.stdin
        process.stdin.write(b"more than a pipe holds\n" * 50000)
        assert list(Path().glob("out.jsonl.*.part"))
        process.send_signal(how)
        assert process.wait(PATIENCE_S) == -how
    assert Path("out.jsonl").read_text() == "earlier"
    assert len(list(Path().glob("*.part"))) == (how == signal.SIGKILL)


def test_reading_stops_while_nobody_takes_the_results() -> None:
    with start(
        echo("string", "rows"), "--input", "-", "--cores", str(min(os.sched_getaffinity(0)))
    ) as process:
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        sent = 0
        while sent < 64 << 20 and select.select([], [process.stdin], [], 0.3)[1]:
            sent += os.write(process.stdin.fileno(), (b"x" * 255 + b"\n") * 16)
        process.kill()
    assert sent < 16 << 20


def test_token_ids_keep_their_own_lengths() -> None:
    texts = ["a " * (i % 7) for i in range(300)]
    want = [[VOCABULARY.index(t) for t in f"[CLS] {text}[SEP]".split()] for text in texts]
    given = [token_ids(), "--input", written(texts)]
    assert [row["ids"] for row in run(*given)] == want
    assert arrays(*given)["ids"].tolist() == [ids + [0] * (8 - len(ids)) for ids in want]
    assert "CSV has fixed columns" in refusal(*given, "--output", "out.csv")


def test_a_model_folder_keeps_order_and_counts_cuts() -> None:
    tiny_bert("bert")
    texts = ["a " * 500, "", "the cat", "a b c d e f g"]
    alone = [run("bert", "--input", written([text]))[0]["embedding"] for text in texts]
    done = sluice("run", "bert", "--input", written(texts * 300), "--output", "out")
    assert "1200 rows in" in done.stderr and "300 texts were cut" in done.stderr
    np.testing.assert_allclose(np.load("out/embedding.npy"), alone * 300, atol=1e-5)
    assert arrays("bert", "--input", written([]))["embedding"].shape == (0, len(alone[0]))
