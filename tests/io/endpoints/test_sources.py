"""`sources` and `sinks` under `serve`, `check` and `explain`. The texts are model-written."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest

from harness import BINARY, PATIENCE_S, ROOT, SANITIZER_REPORT, Client, Server, sluice, until

sys.path.insert(0, str(ROOT / "tests" / "streams"))
sys.path.insert(0, str(ROOT / "tests" / "io" / "files"))
from sounds import noise, wav
from streaming import ROWS, counters, integer, windows_of, write

TEXT = {"dtype": "string", "shape": ["rows"]}
STDIN, STDOUT = {"in": {"kind": "stdin"}}, {"out": {"kind": "stdout"}}
TOTAL = {"total": {"dtype": "int64", "shape": ["rows"], "next": "sum"}}
(EXAMPLE,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/sources.md").read_text(), re.S)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def file(path, **more):
    return {"kind": "file", "path": path, **more}


def pipeline(name="p", **sections):
    """By default it copies lines from standard input to standard output."""
    usual = {"inputs": {"x": TEXT}, "outputs": {"y": "x"}, "sources": STDIN, "sinks": STDOUT}
    return write(Path(), name, **usual | sections)


def numbers(x, **sections):
    np.save("in.npy", x)
    return pipeline(**{"inputs": {"x": ROWS}, "sources": {"in": file("in.npy")}} | sections)


def column(text, name="y"):
    return [json.loads(line)[name] for line in text.splitlines()]


def serve(*targets, stdin=b"", status=0):
    done = sluice("serve", *targets, "--listen", "off", stdin=stdin)
    assert done.returncode == status, done.stderr
    return done


class Piped(subprocess.Popen):
    """A server whose standard input and output are the test's pipes."""

    def __init__(self, *args):
        with open("log", "wb") as log:
            command = [BINARY, "serve", *args, "--listen", "127.0.0.1:0"]
            super().__init__(command, 0, None, subprocess.PIPE, subprocess.PIPE, log)
        self.client = Client(self.logged(r"listening on (.+)\n")[1])

    def __exit__(self, *failure):
        self.kill()
        self.client.close()
        super().__exit__(*failure)

    def logged(self, pattern, times=1):
        until(lambda: len(re.findall(pattern, Path("log").read_text())) >= times)
        return re.search(pattern, Path("log").read_text())

    def line(self):
        assert select.select([self.stdout], [], [], PATIENCE_S)[0]
        return json.loads(self.stdout.readline())

    def fill(self):
        """Writes numbered lines until the server takes no more, and returns how many."""
        count = 0
        while select.select([], [self.stdin], [], 0.5)[1]:
            self.stdin.write(b"".join(b"%063d\n" % (count + i) for i in range(64)))
            count += 64
            assert count < 1_000_000, "it reads without bound"
        return count

    def ends(self, status=0):
        self.client.close()
        log = (self.wait(PATIENCE_S), Path("log").read_text())[1]
        assert self.returncode == status and not SANITIZER_REPORT.search(log), log
        return log


def test_the_manuals_example():
    Path("power.yaml").write_text(EXAMPLE)
    x = noise(5000)
    Path("speech.wav").write_bytes(wav(x))
    frames, offsets = windows_of(x / 32768, 1600, 1600)
    out = serve("power.yaml").stdout
    assert column(out, "offset") == offsets.tolist()
    np.testing.assert_allclose(column(out, "power"), (frames**2).mean(1), rtol=1e-5)
    header, *lines = Path("power.csv").read_text().splitlines()
    assert header == '"power"' and list(map(float, lines)) == column(out, "power")


@pytest.mark.parametrize("pace", ["natural", "full"])
def test_only_the_natural_pace_leaves_most_of_a_long_recording_unread(pace):
    Path("long").write_bytes(wav(noise(36_000), rate=10))  # an hour
    target = pipeline(
        inputs={"x": {"dtype": "int16", "shape": ["rows"]}},
        sources={"tape": {"kind": "wav", "path": "long", "pace": pace}},
    )
    if pace == "full":
        assert column(serve(target).stdout) == noise(36_000).tolist()
        return
    with Piped(target) as server:
        assert [server.line()["y"] for _ in range(3)] == noise(36_000)[:3].tolist()
        assert counters(server.client)["rows"] < 36_000
        server.terminate()
        server.ends()


@pytest.mark.parametrize("count", [0, 1, 50_000])
def test_lines_keep_their_order_and_the_server_ends_with_them(count):
    lines = [f"line {i}" for i in range(count)]
    done = serve(pipeline(), stdin="\r\n".join(lines).encode())
    assert column(done.stdout) == lines
    assert f"source 'in' ended: {count} row(s) answered, 0 skipped" in done.stderr


def test_each_source_is_a_stream_and_sinks_choose():
    x = {"a": np.arange(30_000), "b": -np.arange(20_000)}
    for name, values in x.items():
        np.save(name, values)
    target = pipeline(
        inputs={"x": ROWS},
        state=TOTAL,
        nodes={"sum": {"op": "add", "inputs": ["total", "x"]}},
        outputs={"x": "x", "y": "sum"},
        sources={name: file(f"{name}.npy") for name in x},
        sinks={
            "a": file("a.log", sources="a"),
            "b": file("b.txt", sources=["b"], outputs="y", format="csv"),
            **STDOUT,
        },
    )
    assert sorted(column(serve(target).stdout, "x")) == sorted([*x["a"], *x["b"]])
    assert column(Path("a.log").read_text()) == np.cumsum(x["a"]).tolist()
    assert Path("b.txt").read_text().split() == ['"y"', *map(str, np.cumsum(x["b"]))]


def test_appending():
    for word in (b"old", b"one"):
        serve(pipeline(sinks={"out": file("out.csv")}), stdin=word)
    with open("out.csv", "a") as out:
        out.write("cut")
    serve(pipeline(sinks={"out": file("out.csv", append=True)}), stdin=b"two")
    assert Path("out.csv").read_text() == '"y"\n"one"\ncut\n"two"\n'


def test_rows_that_depend_on_each_other_go_alone():
    nodes = {"sums": {"op": "cum_sum", "input": "x", "axis": 0}}
    target = numbers(np.arange(500), nodes=nodes, outputs={"y": "sums"})
    assert column(serve(target).stdout) == list(range(500))


def test_bad_lines_are_skipped():
    done = serve(pipeline(), stdin=b"a\r\n\xff\r\nb\n" + b"x" * (17 << 20) + b"\nc\n\0")
    assert column(done.stdout) == ["a", "b", "c"]
    assert re.findall(r"skips a row: standard input, line (\d)", done.stderr) == ["2", "4", "6"]
    assert "every row was bad" in serve(pipeline(), stdin=b"\xff\n", status=1).stderr


def test_files_stay_in_step_past_a_bad_line():
    Path("a.txt").write_bytes(b"1\n\xff\n3\n4\n")
    Path("b.txt").write_bytes(b"1\n2\n\xff\n4\n")
    sources = {"in": file({"x": "a.txt", "z": "b.txt"})}
    target = pipeline(inputs={"x": TEXT, "z": TEXT}, outputs={"y": "x", "z": "z"}, sources=sources)
    out = serve(target).stdout
    assert column(out) == column(out, "z") == ["1", "4"]


def test_bad_numbers_cost_neither_other_rows_nor_the_state():
    x = np.arange(20_000.0) % 3
    x[[0, 7001]], x[[5, 15_000]] = 9, 0.5
    nodes = {
        "entry": {"op": "gather", "inputs": ["table", "x"]},
        "sum": {"op": "add", "inputs": ["total", "entry"]},
    }
    constants = {"table": integer([0, 1, 2])}
    done = serve(numbers(x, constants=constants, state=TOTAL, nodes=nodes, outputs={"y": "sum"}))
    bad = [0, 5, 7001, 15_000]
    assert column(done.stdout) == np.cumsum(np.delete(x, bad)).tolist()
    assert sorted(map(int, re.findall(r"in.npy, row (\d+): ", done.stderr))) == bad


@pytest.mark.parametrize(("failures", "total"), [(15, 3), (16, 1)])
def test_sixteen_failures_in_a_row_start_the_state_anew(failures, total):
    nodes = {
        "entry": {"op": "gather", "inputs": ["table", "x"]},
        "sum": {"op": "add", "inputs": ["total", "entry"]},
    }
    x, constants = np.array([2, *[9] * failures, 1]), {"table": integer([0, 1, 2])}
    done = serve(numbers(x, constants=constants, state=TOTAL, nodes=nodes, outputs={"y": "sum"}))
    assert column(done.stdout) == [2, total]
    assert ("goes on with a fresh state" in done.stderr) == (failures == 16)


def test_tables_and_folders():
    Path("a.txt").write_text("Export\nfrage:p:q\nwo:1,5:2\nbad\nwie:3:4\n")
    Path("b.jsonl").write_text('{"x": "was", "z": [5, 6]}')
    table = {"column": {"x": "Frage", "z": ["p", "q"]}, "delimiter": ":", "decimal": ","}
    target = pipeline(
        inputs={"x": TEXT, "z": {"dtype": "float32", "shape": ["rows", 2]}},
        outputs={"y": "x", "z": "z"},
        sources={"a": file("a.txt", skip_lines=1, **table), "b": file("b.jsonl")},
    )
    done = serve(target)
    rows = sorted(zip(column(done.stdout), column(done.stdout, "z"), strict=True))
    assert rows == [("was", [5, 6]), ("wie", [3, 4]), ("wo", [1.5, 2])]
    assert "source 'a' skips a row: a.txt, line 4: it has 1 cell" in done.stderr
    piped = pipeline(sources={"in": {"kind": "stdin", "column": 2, "header": False}})
    assert column(serve(piped, stdin=b"1,a\n2,b").stdout) == ["a", "b"]

    Path("in").mkdir(), Path("in/a.png").write_text("a"), Path("in/notes").write_text("mine")
    folder = {"inputs": {"x": TEXT | {"dtype": "bytes"}}, "sources": {"in": file("in")}}
    assert column(serve(pipeline(**folder)).stdout) == ["YQ=="]
    log = sluice("check", pipeline(**folder, sinks={"out": file("in/notes")})).stderr
    assert "in/notes is in the folder that source 'in' reads" in log


def test_a_source_that_fails_leaves_the_others():
    sources = {"in": file("in.npy"), "noise": {"kind": "stdin"}}
    done = serve(numbers(np.arange(9), sources=sources), stdin=b"no array", status=1)
    assert column(done.stdout) == list(range(9)) and "source 'noise': standard input" in done.stderr


def test_a_full_disk_stops_the_source():
    with Piped(pipeline(sinks={"full": file("/dev/full"), **STDOUT})) as server:
        server.stdin.write(b"a\n")
        assert server.line() == {"y": "a"}
        assert "sink 'full': cannot write /dev/full: No space" in server.ends(1)


def test_a_silent_source_holds_up_neither_requests_nor_a_drain():
    with Piped(pipeline()) as server:
        assert server.client.infer({"x": ["called"]})["y"].tolist() == ["called"]
        server.stdin.write(b"fed\nunfinis")
        assert server.line() == {"y": "fed"}
        server.terminate()
        server.ends()
        assert server.stdout.read() == b""


def test_a_blocked_sink_holds_back_its_source_and_a_drain_loses_nothing():
    with Piped(pipeline()) as server:
        with open(f"/proc/{server.pid}/fd/0", "rb") as unread:
            count = server.fill()
            assert server.client.infer({"x": ["called"]})["y"].tolist() == ["called"]
            server.client.close()
            server.terminate()
            server.logged("draining")
            written = column(server.stdout.read())
            server.ends()
            server.stdin.close()
            lines = written + unread.read().decode().split()
        assert written and list(map(int, lines)) == list(range(count))


@pytest.mark.parametrize("second_signal", [False, True])
def test_a_drain_gives_up_on_a_blocked_sink(second_signal):
    with Piped(pipeline(), "--drain-timeout", "1h" if second_signal else "50ms") as server:
        server.fill()
        server.terminate()
        if second_signal:
            server.logged("draining")
            server.terminate()
        assert re.search(r"source 'in': gave up; at most \d+ row", server.ends(1))
        written = list(map(int, column(server.stdout.read())))
        assert written == list(range(len(written)))


def test_named_pipes_are_waited_for_and_other_pipelines_go_on():
    os.mkfifo("in"), os.mkfifo("out")
    fed = pipeline(sources={"in": file("in")}, sinks={"out": file("out")})
    with Server(fed, write(Path(), "called", outputs={"y": "x"})) as server:
        Path("in").write_text("a\nb\n")
        assert column(Path("out").read_text()) == ["a", "b"]
        assert server.connect().infer({"x": [7]}, "called")["y"].tolist() == [7]


def test_subscribers_see_a_sources_results():
    with Piped(pipeline(sinks={})) as server:
        server.client.call("subscribe", "")
        server.stdin.write(b"a\nb\nc\n")
        server.stdin.close()
        with server.client.socket.makefile("rb", buffering=0) as messages:
            results = [result for _, _, (result,) in msgpack.Unpacker(messages)]
        assert [text for r in results for text in r["outputs"]["y"]["data"]] == ["a", "b", "c"]
        assert {r["stream"] for r in results} == {"in"}
        server.ends()


def stamped(version, **sections):
    constants = {"version": integer(version)}
    usual = {"constants": constants, "outputs": {"y": "x", "version": "version"}}
    return pipeline(**usual | sections)


@pytest.mark.parametrize("ordered", [False, True])
def test_reloads_lose_no_row(ordered):
    nodes = {"w": {"op": "window", "input": "x", "size": 1}}
    more = {"nodes": nodes, "outputs": {"y": "w", "version": "version"}} if ordered else {}
    more["sinks"] = {"out": file("out.jsonl")}
    with Piped(stamped(0, **more), "--drain-timeout", "1ms") as server:
        count = 0
        for version in (1, 2, 3):
            stamped(version, **more)
            server.send_signal(signal.SIGHUP)
            while Path("log").read_text().count("old plans have drained") < version:
                server.stdin.write(b"".join(b"%d\n" % (count + i) for i in range(500)))
                count += 500
        server.stdin.write(b"%d\n" % count)
        server.stdin.close()
        server.ends()
    out = Path("out.jsonl").read_text()
    assert np.array(column(out), int).ravel().tolist() == list(range(count + 1))
    assert column(out, "version")[-1] == 3


def test_a_source_that_outlasts_a_reloads_drain_starts_anew():
    more = {
        "nodes": {"w": {"op": "window", "input": "x", "size": 2, "hop": 1}},
        "outputs": {"y": "w", "version": "version"},
    }
    with Piped(stamped(0, **more), "--drain-timeout", "1ms") as server:
        server.stdin.write(b"a\nb\n")
        assert server.line() == {"y": ["a", "b"], "version": 0}
        stamped(1, **more)
        server.send_signal(signal.SIGHUP)
        server.logged("old plans have drained")
        server.stdin.write(b"c\nd\n")
        assert server.line() == {"y": ["c", "d"], "version": 1}
        server.stdin.close()
        assert "fresh state" in server.ends()


def test_a_stream_keeps_its_state_on_the_old_plan():
    more = {
        "nodes": {"w": {"op": "window", "input": "x", "size": 2, "hop": 1}},
        "outputs": {"y": "w", "version": "version"},
    }
    with Piped(stamped(0, **more), "--drain-timeout", "1h") as server:
        server.stdin.write(b"a\nb\n")
        assert server.line() == {"y": ["a", "b"], "version": 0}
        stamped(1, **more)
        server.send_signal(signal.SIGHUP)
        server.logged("reloaded in")
        server.stdin.write(b"c\n")
        assert server.line() == {"y": ["b", "c"], "version": 0}
        server.stdin.close()
        server.ends()


def test_reloads_that_take_a_restart():
    changes = {
        "sources": {"other": {"kind": "stdin"}},
        "sinks": {"out": {"kind": "stdout", "format": "csv"}},
        "inputs": {"x": ROWS},
        "outputs": {"z": "x"},
    }
    with Piped(stamped(0)) as server:
        for section, changed in changes.items():
            stamped(1, **{section: changed})
            server.send_signal(signal.SIGHUP)
            server.logged(f"nothing has changed: .* a restart to change its {section}")
        server.stdin.write(b"a\n")
        assert server.line() == {"y": "a", "version": 0}
        server.stdin.close()
        server.ends()


HEAD = """inputs:
  x: {dtype: float32, shape: [rows], sample_rate: 16000}
outputs: {level: x}
"""
TAPE = "sources: {a: {kind: wav, path: good.wav}}\n"


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("sources: {a: {kind: stdn}}", "4:21: source 'a': unknown kind 'stdn'; did you mean 'std"),
        ("sources: {a: {path: f}}", "4:11: source 'a': 'kind' is missing"),
        ("sources: {a: stdin}", "4:14: source 'a': expected a map, found 'stdin'"),
        ("sources: {a: {kind: wav}}", "4:11: source 'a': 'path' is missing"),
        ("sources: {a: {kind: stdin, pace: full}}", "4:28: source 'a': unknown key 'pace'"),
        ("sources: {a: {kind: wav, path: f, pace: slow}}", "4:41: source 'a': unknown pace"),
        ("sources: {a: {kind: file, path: {q: f}}}", "4:34: source 'a': unknown input 'q'"),
        ("sources: {a: {kind: file, path: {}}}", "4:11: source 'a': input 'x' gets nothing"),
        ("sources: {a: {kind: file, path: '-'}}", "4:33: source 'a': '-' is no file here"),
        ("sources: {a: {kind: file, path: gone}}", "4:11: source 'a': gone: No such file"),
        ("sources: {a: {kind: wav, path: 8k.wav}}", "4:11: source 'a': 8k.wav is sampled at 8000"),
        ("sources: {a: {kind: stdin}, b: {kind: stdin}}", "4:29: source 'b': source 'a' reads st"),
        ("sinks: {b: {kind: stdout}}", "4:1: sinks write the results of 'sources', and there"),
        (TAPE + "sinks: {b: {kind: stdout, outputs: [levl]}}", "5:37: sink 'b': unknown output"),
        (TAPE + "sinks: {b: {kind: stdout, sources: c}}", "5:36: sink 'b': unknown source 'c'"),
        (TAPE + "sinks: {b: {kind: file, path: ./good.wav}}", "5:9: sink 'b': source 'a' reads"),
        (TAPE + "sinks: {b: {kind: file, path: p.yaml}}", "5:9: sink 'b': p.yaml is part of the"),
        (TAPE + "sinks: {b: {kind: file, path: no/f}}", "5:9: sink 'b': cannot write no/f: No"),
        (TAPE + "sinks: {b: {kind: file, path: f.npy}}", "5:9: sink 'b': f.npy: a sink writes"),
        (
            TAPE + "sinks: {b: {kind: file, path: f}, c: {kind: file, path: ./f}}",
            "5:35: sink 'c': sink 'b' writes ./f already",
        ),
    ],
)
def test_wrong_config(tail, message):
    Path("good.wav").write_bytes(wav(noise(10)))
    Path("8k.wav").write_bytes(wav(noise(10), 8000))
    Path("p.yaml").write_text(HEAD + tail)
    for done in (sluice("check", "p.yaml"), sluice("serve", "p.yaml", "--listen", "off")):
        assert done.returncode == 2 and done.stderr.startswith(f"p.yaml:{message}"), done.stderr
        assert done.stderr.count("\n") == 1
    assert Path("good.wav").read_bytes() == wav(noise(10)) and not Path("f").exists()


def test_explain_prints_them_for_any_folder_and_check_writes_nothing():
    Path("in.txt").write_text("a\n")
    target = pipeline(sources={"in": file({"x": "in.txt"})}, sinks={"out": file("out.jsonl")})
    assert sluice("check", target).stdout == "p.yaml: ok\n" and not Path("out.jsonl").exists()
    Path("elsewhere").mkdir()
    Path("elsewhere/p.yaml").write_text(sluice("explain", target, "--yaml").stdout)
    serve("elsewhere/p.yaml")
    assert column(Path("out.jsonl").read_text()) == ["a"]


def test_an_inlined_files_sources_are_ignored():
    inner = pipeline("inner", sources={"in": file("gone")}, sinks={"out": file("unused")})
    nodes = {"inner": {"op": "pipeline", "path": str(inner), "input": "x"}}
    assert column(serve(pipeline(nodes=nodes, outputs={"y": "inner.y"}), stdin=b"a").stdout) == [
        "a"
    ]
    assert not Path("unused").exists()
