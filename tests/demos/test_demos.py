"""`demos/run`: each demo for a few seconds, and `search` on a tiny model."""

import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

import pytest

from devices import accelerators
from harness import BINARY, PATIENCE_S, ROOT
from models import tiny_bert
from pictures import picture, saved, tiny_classifier

pytestmark = pytest.mark.once

RUN = ROOT / "demos" / "run"
FUSIONS = {
    "split-concat": "split+concat",
    "transpose-mul": "transpose+mul",
    "softmax-top-k": "softmax+top_k",
}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tiny_bert(tmp_path_factory.mktemp("demo") / "tiny bert")


class Demo:
    """In a process group of its own, like a shell's job."""

    def __init__(self, *arguments: object, program=(RUN,), terminal=False, **variables: object):
        ours, theirs = pty.openpty() if terminal else os.pipe()
        port = [] if "--port" in arguments else ["--port", "0"]
        variables = {**os.environ, "SLUICE_BINARY": BINARY, **variables}
        self.process = subprocess.Popen(
            [*program, *map(str, arguments), *port],
            env={name: str(value) for name, value in variables.items()},
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self.lines = os.fdopen(ours, errors="replace")
        self.output = ""
        self._watchdog = threading.Timer(PATIENCE_S, self.signal_all, [signal.SIGKILL])
        self._watchdog.daemon = True
        self._watchdog.start()

    def signal_all(self, number: int) -> None:
        os.killpg(self.process.pid, number)

    def wait_for(self, pattern: str) -> re.Match[str]:
        while not (found := re.search(pattern, self.output, re.M)):
            line = self.lines.readline()
            assert line, self.output
            self.output += line
        return found

    def get(self, route: str, body: object = None) -> Any:
        url = self.wait_for(r"^Dashboard: (http://127\.0\.0\.1:\d+/)$")[1]
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(url + route, data, {"Content-Type": "application/json"})
        with DIRECT.open(request, timeout=PATIENCE_S) as reply:
            return json.load(reply)

    def watch(self) -> list[Any]:
        """Its stats, again and again until the server has gone."""
        readings = [self.get("stats")]
        with suppress(OSError, HTTPException):
            while self.process.poll() is None:
                time.sleep(0.1)
                readings.append(self.get("stats"))
        return readings

    def finish(self, status: int = 0) -> str:
        with suppress(OSError, ValueError), self.lines:  # a terminal's end, or a closed pipe
            for line in self.lines:
                self.output += line
        self.process.wait()
        self._watchdog.cancel()
        assert self.process.returncode == status, self.output
        assert "Traceback" not in self.output
        with pytest.raises(ProcessLookupError):  # its server and its loads have gone too
            self.signal_all(0)
        return self.output


def numbers(pattern: str, output: str) -> list[float]:
    """Those that stand for each # of the pattern."""
    found = re.search(pattern.replace("#", r"([\d,.]+)"), output, re.M)
    assert found, output
    return [float(word.replace(",", "")) for word in found.groups()]


def test_search(model: Path) -> None:
    demo = Demo("--model", model, "--seconds", 0.9, SLUICE_TOKEN="not for the demo's server")
    sentence = (ROOT / "demos" / "sentences.txt").read_text().splitlines()[7]
    question = {"name": "question", "datatype": "BYTES", "shape": [1], "data": [sentence]}
    lines, _ = demo.get("v2/models/search/infer", {"inputs": [question]})["outputs"]
    assert lines["data"][0] == sentence
    counts = demo.watch()[-1]["pipelines"]["search"]
    assert counts["answered"] > 5 and counts["tokens"] > 0 and counts["failed"] == 0
    output = demo.finish()
    assert len(re.findall(r"^ +-?\d\.\d\d  \S", output, re.M)) == 12
    assert len(set(re.findall(r"^ +[\d.]+ s +(\d+) ", output, re.M))) == 4  # sizes of load
    count, seconds, rate = numbers(r"^# sentences in # s: # sentences/s$", output)
    assert count > 0 and seconds >= 0.9 and rate == pytest.approx(count / seconds, rel=0.1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("own.txt", "\ufefffirst one\r\n\r\nthe \x1b[2Jsecond\r\nthird of three"),
        ("own.csv", '\ufefftext,n\r\nfirst one,1\r\nthe \x1b[2Jsecond,2\r\n"third of\r\nthree",3'),
        ("semicolons.csv", "N; Text \n1; first one\n2; second, with a comma\n3; third of three"),
    ],
)
def test_a_text_of_the_corpus_finds_itself(
    model: Path, tmp_path: Path, name: str, content: str
) -> None:
    (tmp_path / name).write_bytes(content.encode())
    if name == "own.csv":  # and the model may be any pipeline that embeds
        written = subprocess.check_output([BINARY, "explain", model, "--yaml"])
        (model := tmp_path / "embed.yaml").write_bytes(written)
    options = ["--corpus", tmp_path / name, "--ask", "third of three", "--seconds", 0.05]
    output = Demo("search", "--model", model, *options).finish()
    assert "Embedding 3 sentences" in output
    assert "\nthird of three\n   1.00  third of three\n" in output
    assert "  first one\n" in output
    assert "\x1b" not in output


@pytest.fixture
def no_hub(tmp_path: Path) -> Iterator[dict[str, object]]:
    """The variables for a cache in `tmp_path`, and for a hub at a port that refuses."""
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        yield {"HF_ENDPOINT": hub, "HF_HUB_CACHE": tmp_path, "HF_HUB_OFFLINE": 0, "no_proxy": "*"}


def test_a_cached_model_needs_no_hub(
    model: Path, tmp_path: Path, no_hub: dict[str, object]
) -> None:
    """The cache is huggingface_hub's: a snapshot, and a record of the files that do not exist."""
    cache, commit = tmp_path / "models--own--tiny", "0" * 40
    shutil.copytree(model, cache / "snapshots" / commit)
    (cache / "refs").mkdir()
    (cache / "refs" / "main").write_text(commit)
    (absent := cache / ".no_exist" / commit).mkdir(parents=True)
    (absent / "1_Pooling").mkdir()
    optional = "sentence_bert_config config_sentence_transformers modules 1_Pooling/config"
    for name in [*(f"{stem}.json" for stem in optional.split()), "model.onnx"]:
        (absent / name).touch()
    output = Demo("--model", "hf:own/tiny", "--seconds", 0.05, **no_hub).finish()
    assert "Serving hf:own/tiny on" in output


def test_fusion_stands_in_for_a_hub_out_of_reach(no_hub: dict[str, object]) -> None:
    demo = Demo("--seconds", 1, **no_hub)
    plans = {plan["name"]: plan for plan in demo.get("plans")["pipelines"]}
    counts = demo.watch()[-1]["pipelines"]
    output = demo.finish()
    assert "--model FOLDER\nRunning the fusion demo instead" in output
    assert len(plans) == 6
    for name, rule in FUSIONS.items():
        twin = f"{name}-unfused"
        assert plans[name]["unfused_twin"] == twin
        fused, plain = (plans[each]["stages"][0]["nodes"] for each in (name, twin))
        assert [node["rule"] for node in fused if node["rule"]] == [rule]
        written = [each for node in fused for each in node["fused"] or [node["name"]]]
        assert [node["name"] for node in plain] == written
        assert all(counts[each]["rows"] and not counts[each]["failed"] for each in (name, twin))
        with_it, without, ratio = numbers(f"^{name} +# +# +# ", output)
        assert ratio == pytest.approx(with_it / without, abs=0.02)


def test_voice(tmp_path: Path) -> None:
    """In a copy of the tree, so that it has to fetch the model."""
    for folder in "configs", "demos":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    program = sys.executable, tmp_path / "demos", "voice"
    demo = Demo("--seconds", 1.5, program=program, PYTHONPATH=f"{ROOT / 'scripts'}:{tmp_path}")
    if demo.wait_for("^(error: could not get.*)|^Dashboard")[1]:
        pytest.skip(f"NOT TESTED: {demo.finish(1)}")
    counts = [stats["pipelines"]["voice"] for stats in demo.watch()]
    output = demo.finish()
    assert "The sound is synthesised" in output
    assert len({each["streams"] for each in counts} - {0}) > 2
    assert counts[-1]["failed"] == 0
    heard = "".join(re.findall(r"[▁-█]{15}$", output, re.M))
    assert len(heard) == 6 * 15
    assert heard.count("█") > 20 and heard.count("▁") > 20  # phrases, and pauses
    assert numbers(r"^# s of sound in # s", output)[0] > 5  # more than the stream that it shows


def test_devices() -> None:
    name = accelerators.first("opencl")
    (device,) = (each for each in accelerators.report()["devices"] if each["name"] == name)
    demo = Demo("devices", "--device", name, "--seconds", 1, **accelerators.environment())
    readings = demo.watch()
    output = demo.finish()
    assert ("the CPU standing in" in output) == (device["hardware"] == "CPU")
    first, last = (stats["stages"]["neighbours"] for stats in (readings[0], readings[-1]))
    assert [stage["device"] for stage in last] == ["cpu", name, "cpu"]
    assert last[1]["device_us"] > first[1]["device_us"] and last[1]["device_faults"] == 0
    assert numbers(rf"^# rows in # s through look_up \(cpu\) > compare \({name}\)", output)[0] > 0


def test_devices_prefers_real_hardware(tmp_path: Path) -> None:
    """With a mock of `sluice` that lists an NPU and serves nothing."""
    kinds = {"cpu": "CPU", "opencl:0": "CPU", "openvino:NPU": "NPU"}
    listed = [{"name": n, "hardware": h, "model": "m", "driver": "d"} for n, h in kinds.items()]
    (mock := tmp_path / "sluice").write_text(f"""#!/bin/sh
case "$*" in
devices) printf 'cpu\\nopencl:0\\n' ;;
'devices --json') echo '{json.dumps({"devices": listed})}' ;;
*) echo "asked for $DEVICE" >&2 && exit 2 ;;
esac
""")
    mock.chmod(0o755)
    output = Demo("devices", SLUICE_BINARY=mock).finish(2)
    assert "asked for openvino:NPU" in output and "standing in" not in output
    output = Demo("devices", "--device", "opencl:9", SLUICE_BINARY=mock).finish(2)
    assert "expected one of: opencl:0, openvino:NPU" in output


def test_images(tmp_path: Path) -> None:
    demo = Demo("images", "--model", tiny_classifier(tmp_path / "tiny"), "--seconds", 0.6)
    counts = demo.watch()[-1]["pipelines"]["images"]
    assert counts["answered"] > 6 and counts["failed"] == 0
    output = demo.finish()
    assert len(re.findall(r"^\w+\.jpg\n(?: +[\d.]+%  class \w\n){5}", output, re.M)) == 6
    assert numbers(r"^# pictures in # s", output)[0] > 0


def test_images_of_ones_own(tmp_path: Path) -> None:
    own = tmp_path / "my photos"
    (own / "2019").mkdir(parents=True)
    (own / "2019" / "Cat.PNG").write_bytes(saved(picture(30, 20), "PNG"))
    (own / "broken.jpg").write_bytes(saved(picture(30, 20))[:200])
    options = ["--model", tiny_classifier(tmp_path / "tiny"), "--seconds", 0.1]
    output = Demo("images", *options, "--pictures", own).finish()
    assert "\nCat.PNG\n" in output
    assert re.search(r"broken\.jpg is left out: .*cut short", output)
    assert "has no .jpg" in Demo("images", *options, "--pictures", tmp_path / "tiny").finish(2)


def test_cluster(model: Path) -> None:
    demo = Demo("cluster", "--model", model, "--seconds", 2)
    assert demo.watch()[-1]["nats"]["jobs_done"] > 0
    jobs, results, kills = numbers(r"^# jobs, # results; # worker", demo.finish())
    assert jobs == results > 0 and kills == 1


def printed(code: str, *arguments: object) -> str:
    """By Python code that imports the demos."""
    variables = {**os.environ, "PYTHONPATH": f"{ROOT / 'scripts'}:{ROOT}"}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.check_output(command, env=variables, text=True)


def test_overload() -> None:
    demo = Demo("overload", "--seconds", 3)
    readings = demo.watch()
    output = demo.finish()
    rings = [stats["stages"]["overload"][0] for stats in readings]
    assert any(ring["waiting"] >= ring["capacity"] - 2 for ring in rings)
    assert readings[-1]["errors"]["overload"].keys() == {"deadline", "overloaded"}
    _, answered, expired, refused = numbers(r"^In # s: # answered, # expired, # refused$", output)
    assert min(answered, expired, refused) > 0
    # A row shows the rings at one instant, at which they need not be full.
    assert re.search(r" 400% .* [#.]{6} ", output)
    assert re.search(r" (140|400)% .* #[#.]{5} ", output)


def test_a_rings_bar_shows_how_full_it_is() -> None:
    stats = {"stages": {"overload": [{"waiting": n, "capacity": 32} for n in (0, 16, 32, 40)]}}
    draw = f"from demos.overload import *; print(rings(Span({{}}, {stats})))"
    assert printed(draw) == "...... ###... ###### ######\n"


def test_on_a_terminal_it_runs_until_ctrl_c(model: Path) -> None:
    demo = Demo("--model", model, terminal=True)
    demo.wait_for(r"Ctrl-C stops it(?s:.*) ms\x1b\[K")
    demo.signal_all(signal.SIGINT)
    assert numbers("# sentences in ", demo.finish(130))[0] > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=["sigterm", "hang-up"])
def test_a_signal_to_the_demo_alone(model: Path, number: int, tmp_path: Path) -> None:
    demo = Demo("--model", model, "--seconds", "inf", TMPDIR=tmp_path)
    while demo.get("stats")["pipelines"]["search"]["answered"] < 100:  # until the load runs
        time.sleep(0.05)
    assert list(tmp_path.iterdir())
    demo.process.send_signal(number)
    assert " sentences in " in demo.finish(130)
    assert not list(tmp_path.iterdir())


def test_ctrl_c_while_it_loads(model: Path, tmp_path: Path) -> None:
    (corpus := tmp_path / "long.txt").write_text("\n".join(f"line {n}" for n in range(50_000)))
    demo = Demo("--model", model, "--corpus", corpus)
    demo.wait_for("^Embedding")
    time.sleep(0.05)
    demo.signal_all(signal.SIGINT)
    demo.finish(130)


def test_a_reader_that_leaves(model: Path) -> None:
    demo = Demo("--model", model, "--seconds", 1)
    demo.wait_for("sentences/s")
    demo.lines.close()
    demo.finish(128 + signal.SIGPIPE)


def test_a_server_that_dies(model: Path) -> None:
    demo = Demo("--model", model, "--seconds", 3)
    demo.wait_for("sentences/s")
    pid = demo.process.pid
    if not (children := Path(f"/proc/{pid}/task/{pid}/children")).exists():
        demo.finish()
        pytest.skip("NOT TESTED: this kernel does not list a process's children")
    os.kill(int(children.read_text().split()[0]), signal.SIGKILL)
    assert "the server ended with status -9" in demo.finish(1)


def test_a_port_that_is_taken() -> None:
    choose = "import sys; from demos.show import *; print(free_or_any(int(sys.argv[1])))"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert int(printed(choose, port)) == 0
        assert f"cannot listen on 127.0.0.1:{port}" in Demo("fusion", "--port", port).finish(1)
    assert int(printed(choose, port)) == port


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "expected one of: search images fusion voice devices overload"),
        (["--corpus", "missing.txt"], "cannot read missing.txt"),
        (["--corpus", os.devnull], "holds no text"),
        (["--seconds", "0"], "above 0"),
        (["voice", "--port", "65536"], "from 0 to 65535"),
        (["--model", "missing"], "the server did not start"),
        (["--model", "hf:nameless"], "hf:nameless"),
    ],
)
def test_wrong_usage(arguments: list[str], message: str) -> None:
    assert message in Demo(*arguments).finish(2)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("own.csv", "text\nwell, this is unquoted\n", "own.csv, line 2: more fields"),
        ("own.csv", "title\nn,text\n", "a column named 'text' in its first line, 'title'"),
        ("own.txt", "one\nt\0wo\n", "own.txt, line 2: a NUL byte"),
    ],
)
def test_a_corpus_that_would_be_misread(tmp_path: Path, name: str, content: str, message: str):
    (tmp_path / name).write_text(content)
    assert message in Demo("--corpus", tmp_path / name).finish(2)
