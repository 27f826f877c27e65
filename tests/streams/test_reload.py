"""SIGHUP: what is served before, during and after a reload."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from streaming import ROWS, counters, integer, ints, outcomes, wait_for, write

from harness import BINARY, PATIENCE_S, Client, RpcError, Server, until

DRAINED = "the old plans have drained"


def times(folder, factor, file="p", **sections):
    """y = x * factor"""
    return write(
        folder,
        file,
        constants={"k": integer(factor)},
        nodes={"y": {"op": "mul", "inputs": ["x", "k"]}},
        outputs={"y": "y"},
        **sections,
    )


def summing(folder, start, given="x", file="p"):
    """y = start + the sum of the stream so far"""
    return write(
        folder,
        file,
        inputs={given: ROWS},
        state={"total": {**ROWS, "initial": start, "next": "y"}},
        nodes={"y": {"op": "add", "inputs": ["total", given]}},
        outputs={"y": "y"},
    )


def named(path, name):
    path.write_text(f"name: {name}\n{path.read_text()}")
    return path


def wait_for_lines(server, text, count):
    server.wait_for_log(rf"(?s)\A(((?!{text}).)*({text})){{{count}}}")


def reload(server):
    """Returns once it has succeeded or failed."""
    ended = server.log.count("reloaded in") + server.log.count("reload failed")
    server.process.send_signal(signal.SIGHUP)
    wait_for_lines(server, "reloaded in|reload failed", ended + 1)


def answer(client, *values, **options):
    return client.infer(ints(*values), **options)["y"].tolist()


def refusal(client, inputs, **options):
    with pytest.raises(RpcError) as caught:
        client.infer(inputs, **options)
    return caught.value


def make_pipe(path):
    """Whoever loads the file from now on waits until the test has written it."""
    path.unlink()
    os.mkfifo(path)


def test_a_connection_and_the_counters_carry_on(tmp_path):
    with Server(times(tmp_path, 2)) as server:
        client = server.connect()
        assert answer(client, 1, 2) == [2, 4]
        refusal(client, {"z": [1]})
        times(tmp_path, 3)
        reload(server)
        assert answer(client, 1) == [3]
        server.wait_for_log(DRAINED)
        wanted = {"accepted": 3, "answered": 2, "failed": 1, "rows": 3, "batches": 2}
        assert (wanted | {"reloads": 1, "old_plans": 0}).items() <= counters(client).items()
    assert "accepted 3: 2 answered, 1 failed" in server.log


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: path.write_text(path.read_text().replace("mul", "mull")), "b.yaml:12:9: "),
        (Path.unlink, "b.yaml: No such file"),
        (lambda path: named(path, "a"), "another target is named 'a'"),
        (
            lambda path: path.write_text(
                path.read_text().replace("op: mul", "op: mul\n    group: g")
                + "groups: {g: {cores: 1023}}"
            ),
            "pipeline 'b': group 'g': core 1023 is not among",
        ),
    ],
    ids=["misspelt", "missing", "one name twice", "no such core"],
)
def test_one_bad_target_leaves_all_as_they_were(tmp_path, spoil, why):
    with Server(times(tmp_path, 2, "a"), times(tmp_path, 3, "b")) as server:
        client = server.connect()
        times(tmp_path, 20, "a")
        spoil(times(tmp_path, 30, "b"))
        reload(server)
        assert why in server.log and "the reload failed, so nothing has changed" in server.log
        assert [answer(client, 1, pipeline=name) for name in "ab"] == [[2], [3]]
        assert client.call("stats")["pipelines"]["a"]["reloads"] == 0
        times(tmp_path, 30, "b")
        reload(server)
        assert [answer(client, 1, pipeline=name) for name in "ab"] == [[20], [30]]


@pytest.mark.parametrize("key", ["s", b"s", -7])
def test_an_open_stream_finishes_on_its_own_plan(tmp_path, key):
    with Server(summing(tmp_path, 0)) as server:
        client, other = server.connect(), server.connect()
        assert answer(client, 1, 2, stream=key) == [1, 3]
        summing(tmp_path, 100, given="z")
        reload(server)
        assert list(client.call("describe")["pipelines"]["p"]["inputs"]) == ["z"]
        assert answer(client, 4, timeout_ms=1e6, outputs=["y"], stream=key) == [7]
        # So many plain values are parsed on a worker.
        assert client.infer({"x": [1] * 3000}, stream=key)["y"][-1] == 3007
        assert client.infer({"z": [1]}, stream="new")["y"].tolist() == [101]
        assert other.infer({"z": [2]}, stream=key)["y"].tolist() == [102]
        assert "option 'stream'" in refusal(client, {"z": [1]}, stream=[1]).message
        assert {"streams": 3, "old_plans": 1}.items() <= counters(client).items()
        client.send_infer(ints(3), stream=key, end=True)
        client.send_infer({"z": [5]}, stream=key)
        assert outcomes(client, 2) == [[3010], [105]]
        server.wait_for_log(DRAINED)
        assert {"streams": 3, "old_plans": 0}.items() <= counters(client).items()


def test_streams_keep_their_plans_over_several_reloads(tmp_path):
    with Server(summing(tmp_path, 0)) as server:
        clients = [server.connect() for _ in range(3)]
        for version, client in enumerate(clients):
            assert answer(client, 1, stream="s") == [100 * version + 1]
            summing(tmp_path, 100 * version + 100)
            reload(server)
        assert [answer(client, 1, stream="s") for client in clients] == [[2], [102], [202]]
        assert counters(clients[0])["old_plans"] == 3
        clients[1].close()
        wait_for(clients[0], old_plans=2, streams=2, answered=6)
        assert [answer(client, 1, stream="s") for client in clients[::2]] == [[3], [203]]


@pytest.mark.parametrize(
    ("change", "given", "anew"),
    [
        (lambda folder: summing(folder, 100), "x", [101]),
        (lambda folder: summing(folder, 100, given="z"), "z", [101]),
        (lambda folder: named(summing(folder, 100), "q"), "x", [101]),
        (lambda folder: times(folder, 5), "x", [5]),
    ],
    ids=["alike", "other inputs", "renamed", "without state"],
)
def test_the_drain_timeout_resets_a_stream_and_it_is_told(tmp_path, change, given, anew):
    with Server(summing(tmp_path, 0), "--drain-timeout", "50ms") as server:
        client = server.connect()
        assert answer(client, 1, stream="s") == [1]
        change(tmp_path)
        reload(server)
        server.wait_for_log(DRAINED)
        assert "reset 1 stream(s)" in server.log and counters(client)["streams"] == 0
        told = refusal(client, ints(1), stream="s")
        assert told.code == "stream_reset" and "reload" in told.message
        assert client.infer({given: [1]}, stream="s")["y"].tolist() == anew


def test_requests_outlast_the_drain_timeout(tmp_path):
    held = {"sum": {"op": "add", "inputs": ["total", "x"], "group": "g"}}
    path = write(
        tmp_path,
        state={"total": {**ROWS, "initial": 0, "next": "sum"}},
        nodes={"slow": {"op": "rate_limit", "input": "sum", "rate": 2, "burst": 1}, **held},
        outputs={"y": "slow"},
    )
    with Server(path, "--drain-timeout", "0s") as server:
        client = server.connect()
        for _ in range(3):
            client.send_infer(ints(1), stream="s")
        wait_for(server.connect(), accepted=3)
        times(tmp_path, 7)
        reload(server)
        assert outcomes(client, 3) == [[1], [2], [3]]
        server.wait_for_log(DRAINED)
        assert refusal(client, ints(1), stream="s").code == "stream_reset"


def test_a_renamed_pipeline_keeps_its_counters_and_its_streams(tmp_path):
    with Server(summing(tmp_path, 0), times(tmp_path, 2, "other")) as server:
        client = server.connect()
        assert answer(client, 1, pipeline="p", stream="s") == [1]
        named(summing(tmp_path, 100), "q")
        reload(server)
        assert answer(client, 1, pipeline="p", stream="s") == [2]
        assert answer(client, 1, pipeline="q", stream="s") == [3]
        assert answer(client, 1, pipeline="q", stream="t") == [101]
        assert answer(client, 1, pipeline="other", stream="s") == [2]
        assert refusal(client, ints(1), pipeline="p", stream="u").code == "not_found"
        stats = client.call("stats")["pipelines"]
        assert {name: each["answered"] for name, each in stats.items()} == {"q": 4, "other": 1}


def test_counters_follow_a_name_to_another_target(tmp_path):
    with Server(times(tmp_path, 2, "a"), times(tmp_path, 3, "b")) as server:
        client = server.connect()
        assert answer(client, 1, 1, pipeline="a") == [2, 2]
        named(times(tmp_path, 2, "a"), "c")
        named(times(tmp_path, 3, "b"), "a")
        reload(server)
        assert answer(client, 1, pipeline="a") == [3]
        stats = client.call("stats")["pipelines"]
        assert {name: each["rows"] for name, each in stats.items()} == {"a": 3, "c": 0}


def test_it_serves_while_it_loads_and_later_signals_cause_one_more_reload(tmp_path):
    path = times(tmp_path, 2)
    texts = [times(tmp_path, factor, "next").read_text() for factor in (3, 4)]
    with Server(path) as server:
        make_pipe(path)
        server.process.send_signal(signal.SIGHUP)
        with path.open("w") as pipe:
            for count in (1, 2):
                server.process.send_signal(signal.SIGHUP)
                wait_for_lines(server, "another reload will follow", count)
            client = server.connect()
            assert answer(client, 1) == [2]
            pipe.write(texts[0])
        server.wait_for_log("reloaded in")
        assert answer(client, 1) == [3]
        path.write_text(texts[1])
        wait_for_lines(server, "reloaded in", 2)
        assert answer(client, 1) == [4]
    assert server.log.count("sluice: reloading") == 2


def test_sigterm_does_not_wait_for_a_reload(tmp_path):
    path = times(tmp_path, 2)
    with Server(path) as server:
        assert answer(server.connect(), 1) == [2]
        make_pipe(path)
        server.process.send_signal(signal.SIGHUP)
        pipe = path.open("w")
    pipe.close()
    assert "giving up the reload" in server.log and "accepted 1: 1 answered" in server.log


def test_nothing_is_switched_while_the_server_shuts_down(tmp_path):
    path = write(
        tmp_path,
        nodes={"y": {"op": "neg", "input": "x", "group": "g"}},
        outputs={"y": "y"},
        groups={"g": {"batch": {"wait": "1000s"}}},
    )
    server = Server(path)
    client = server.connect()
    client.send_infer(ints(1))
    wait_for(client, in_flight=1)
    make_pipe(path)
    server.process.send_signal(signal.SIGHUP)
    with path.open("w") as pipe:
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("draining")
        pipe.write(times(tmp_path, 3, "next").read_text())
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log("not reloading")
    server.stop()
    assert "reloaded" not in server.log


def test_a_signal_during_start_up_causes_a_reload_after_it(tmp_path):
    path, address = tmp_path / "pipe.yaml", f"unix:{tmp_path}/socket"
    os.mkfifo(path)
    command = [BINARY, "serve", path, "--listen", address, "--http", "off"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with path.open("w") as pipe:
                process.send_signal(signal.SIGHUP)
                times(tmp_path, 3).rename(path)
                pipe.write(times(tmp_path, 2).read_text())
            assert any("reloaded in" in line for line in process.stderr)
            with Client(address) as client:
                assert answer(client, 1) == [3]
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) == 0


@pytest.mark.parametrize("flags", [(), ("--stage-per-node",)])
def test_many_reloads_under_load_lose_nothing(tmp_path, flags):
    stop = threading.Event()

    def keep_streaming(client, rows):
        """Each stream is answered by one version, and no later one by an older."""
        sent = version = 0
        while not stop.is_set():
            for message in range(6):
                client.send_infer({"x": [1] * rows}, stream="s", end=message == 5)
            sums = np.concatenate(outcomes(client, 6))
            assert sums[0] - 1 >= version
            version = sums[0] - 1
            assert np.array_equal(sums, version + 1 + np.arange(6 * rows))
            sent += 6
        return sent

    with Server(summing(tmp_path, 0), *flags) as server, ThreadPoolExecutor() as pool:
        senders = [pool.submit(keep_streaming, server.connect(), rows) for rows in (1, 7, 2100)]
        try:
            for version in range(1, 41):
                summing(tmp_path, version)
                reload(server)
        finally:
            stop.set()
        sent = sum(sender.result() for sender in senders)
        wait_for(server.connect(), accepted=sent, answered=sent, reloads=40, old_plans=0)


@pytest.mark.parametrize("columns", [2048, 8192])  # the larger would be kept for reuse
def test_old_weights_are_given_back(tmp_path, columns):
    weights = np.ones((1024, columns), np.float32)
    np.save(tmp_path / "w.npy", weights)
    path = write(
        tmp_path,
        inputs={"x": {"dtype": "float32", "shape": ["rows", 1024]}},
        constants={"w": {"file": "w.npy"}},
        nodes={"y": {"op": "matmul", "inputs": ["x", "w"]}},
        outputs={"y": "y"},
    )
    # ASan would hold on to freed memory.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
    with Server(path, env={"ASAN_OPTIONS": options}) as server, server.connect() as client:

        def resident_bytes():
            assert client.infer({"x": weights[:1, :1024]})["y"][0, 0] == 1024
            return client.call("stats")["process"]["resident_bytes"]

        at_first = resident_bytes()
        for count in range(1, 13):
            reload(server)
            wait_for_lines(server, DRAINED, count)
        until(lambda: resident_bytes() < at_first + 0.75 * weights.nbytes)
