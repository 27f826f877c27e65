"""The OpenCL back end between Sluice and the driver: transfers, faults, the cache and limits.

The bridges' answers are checked by the conformance suite, one folder up.
"""

import json
import os
import re
import select
import signal
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import accelerators
import numpy as np
import pytest

from harness import BINARY, RpcError, Server, sluice

ENTRIES, WIDTH, ITEMS, BEST = 50, 24, 700, 5
REPORT_BYTES = 16
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.normal(size=(ENTRIES, WIDTH)).astype(np.float32)
WEIGHT = RANDOM.normal(size=(WIDTH, ITEMS)).astype(np.float32)
IDS = np.array([3, 49, 0, 17, 3, 8, 21])

LOOKUP = {"rows": {"op": "lookup_table", "inputs": ["table", "ids"]}}
RANKING = LOOKUP | {
    "scores": {"op": "matmul", "inputs": ["rows", "weight"]},
    "odds": {"op": "softmax", "input": "scores"},
    "best": {"op": "top_k", "input": "odds", "k": BEST},
}


def pipeline(folder, nodes, outputs, **constants):
    for name, array in (constants | {"ids": IDS}).items():
        np.save(folder / f"{name}.npy", array)
    config = {
        "version": 1,
        "inputs": {"ids": {"dtype": "int64", "shape": ["rows"]}},
        "constants": {name: {"file": f"{name}.npy"} for name in constants},
        "nodes": {name: node | {"group": "all"} for name, node in nodes.items()},
        "outputs": outputs,
        "groups": {"all": {"device": "opencl:0", "replicas": 2}},
    }
    (folder / "pipeline.yaml").write_text(json.dumps(config))
    return folder / "pipeline.yaml"


def ranking(folder, dtype=np.float32):
    outputs = {"odds": "best.values", "items": "best.indices"}
    return pipeline(
        folder, RANKING, outputs, table=TABLE.astype(dtype), weight=WEIGHT.astype(dtype)
    )


def assert_ranked(got, tolerance=1e-5):
    scores = np.exp(TABLE[IDS].astype(np.float64) @ WEIGHT)
    odds = scores / scores.sum(1, keepdims=True)
    np.testing.assert_allclose(got["odds"], -np.sort(-odds)[:, :BEST], atol=tolerance)
    np.testing.assert_allclose(
        np.take_along_axis(odds, got["items"], 1), got["odds"], atol=tolerance
    )


@pytest.fixture
def lookup(tmp_path):
    return pipeline(tmp_path, LOOKUP, {"y": "rows"}, table=TABLE)


@pytest.mark.once
def test_weights_cross_once_and_a_batch_moves_only_its_inputs_and_outputs(driver, tmp_path):
    with Server(ranking(tmp_path), env=driver.env) as server:
        loading = driver.calls()
        assert loading["resident"].count(TABLE.nbytes) == 1
        assert loading["resident"].count(WEIGHT.nbytes) == 1
        client = server.connect()
        created = []
        for _ in range(6):
            got = client.infer({"ids": IDS})
            assert_ranked(got)
            batch = driver.calls()
            assert batch["upload"] == [IDS.nbytes]
            assert batch["download"] == [got["odds"].nbytes, got["items"].nbytes, REPORT_BYTES]
            assert len(batch["callback"]) == 1
            assert not batch["wait"] + batch["resident"] + batch["source"] + batch["binary"]
            created.append(bool(batch["buffer"]))
        assert sum(created) <= 2, "each replica keeps its buffers"


FAULTS = {
    "allocation": r"clCreateBuffer gave CL_MEM_OBJECT_ALLOCATION_FAILURE \(-4\)",
    "launch": r"node 'rows': clEnqueueNDRangeKernel gave CL_OUT_OF_RESOURCES \(-5\)",
    "flush": r"clFlush gave CL_OUT_OF_HOST_MEMORY \(-6\)",
    "kernel": r"while running: take gave CL_OUT_OF_RESOURCES \(-5\)",
    "download": r"while running: a download gave .* \(-\d+\)",
}


def assert_faults(client, mode):
    with pytest.raises(RpcError, match="device opencl:0 failed: .*" + FAULTS[mode]) as caught:
        client.infer({"ids": IDS})
    assert caught.value.code == "unavailable"


def assert_looks_up(client):
    np.testing.assert_array_equal(client.infer({"ids": IDS})["y"], TABLE[IDS])


def health(client):
    (stage,) = client.call("stats")["stages"]["pipeline"]
    assert stage["device"] == "opencl:0"
    return stage["device_faults"], stage["replaced"]


def metric(server, name):
    with urllib.request.urlopen(f"{server.url}/metrics") as reply:
        (value,) = re.findall(rf"^sluice_stage_{name}{{.*}} (\d+)$", reply.read().decode(), re.M)
    return int(value)


# TSan reports the layer's own thread, whose file numbers libuv reuses.
@pytest.mark.once
def test_one_worker_fills_both_streams_and_no_thread_waits_for_them(driver, lookup):
    with Server(lookup, "--cores", min(os.sched_getaffinity(0)), env=driver.env) as server:
        client = server.connect()
        driver.calls()
        driver.behave("slow")
        sent = {}
        for ids in IDS[:3], IDS[3:]:
            sent[client.send_infer({"ids": ids})] = ids
            driver.wait_for("callback", len(sent))
        assert not driver.calls()["wait"]
        assert health(server.connect()) == (0, False)
        assert not select.select([client.socket], [], [], 0)[0], "the device has not finished"
        driver.behave()
        for reply in [client.receive() for _ in sent]:
            np.testing.assert_array_equal(reply.arrays()["y"], TABLE[sent[reply.id]])


# TSan reports PoCL's order of locks once an event has really failed.
@pytest.mark.once
def test_a_fault_fails_its_batch_and_the_device_takes_the_next(driver, lookup):
    with Server(lookup, env=driver.env) as server:
        client = server.connect()
        for mode in FAULTS:
            driver.behave(mode)
            assert_faults(client, mode)
            driver.behave()
            driver.calls()
            assert_looks_up(client)
            assert driver.calls()["launch"], mode
        driver.behave("callback")
        assert_looks_up(client)
        for _ in range(3):
            with pytest.raises(RpcError, match=f"invalid_input: node 'rows': .*{ENTRIES}"):
                client.infer({"ids": np.array([0, ENTRIES])})
        assert health(client) == (len(FAULTS), False)
    assert "runs on the CPU" not in server.log


@pytest.mark.parametrize("mode", ["launch", pytest.param("download", marks=pytest.mark.once)])
def test_the_cpu_answers_after_three_faults_in_a_row(driver, lookup, mode):
    with Server(lookup, "--http", "127.0.0.1:0", env=driver.env) as server:
        client = server.connect()
        assert metric(server, "device_replaced") == 0
        driver.behave(mode)
        for _ in range(3):
            assert_faults(client, mode)
        server.wait_for_log("opencl:0 has failed 3 batches in a row; the stage runs on the CPU")
        driver.calls()
        assert_looks_up(client)
        assert not driver.calls()
        assert health(client) == (3, True)
        assert metric(server, "device_faults_total") == 3
        assert metric(server, "device_replaced") == 1

        driver.behave()
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("reloaded")
        driver.calls()
        assert_looks_up(client)
        assert driver.calls()["launch"]


@pytest.mark.once
def test_every_request_is_answered_when_the_device_breaks_under_load(driver, lookup):
    with Server(lookup, env=driver.env) as server:
        client = server.connect()
        sent = {}
        for index in range(200):
            if index == 100:
                driver.behave("kernel")
            ids = np.arange(index, index + 100) % ENTRIES
            sent[client.send_infer({"ids": ids})] = ids
        replies = [client.receive() for _ in sent]
        assert {reply.id for reply in replies} == set(sent)
        assert {reply.error["code"] for reply in replies if reply.error} == {"unavailable"}
        for reply in (reply for reply in replies if not reply.error):
            np.testing.assert_array_equal(reply.arrays()["y"], TABLE[sent[reply.id]])
        assert health(client)[1]


@pytest.mark.once
def test_a_tensor_past_the_largest_buffer_is_too_large(driver, tmp_path):
    driver.behave("small")
    target = pipeline(tmp_path, LOOKUP, {"y": "rows"}, table=np.ones((1, 100_000), np.float32))
    with Server(target, env=driver.env) as server:
        client = server.connect()
        with pytest.raises(RpcError, match=r"too_large: .*\[3, 100000\] is too large for opencl:0"):
            client.infer({"ids": np.zeros(3, np.int64)})
        assert client.infer({"ids": np.zeros(2, np.int64)})["y"].sum() == 200_000


def look_up_once(target, env):
    ids = target.with_name("ids.npy")
    done = sluice("run", target, "--input", ids, "--output", "-", env=env)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line)["y"] for line in done.stdout.splitlines()]
    np.testing.assert_array_equal(np.float32(rows), TABLE[IDS])
    return done.stderr


@pytest.mark.once
def test_programs_are_cached_and_compiled_again_only_when_unusable(driver, lookup, tmp_path):
    env = driver.env | {"XDG_CACHE_HOME": tmp_path / "caches"}
    folder = tmp_path / "caches" / "sluice" / "opencl"

    def compiled(mode=""):
        driver.behave(mode)
        assert "warning" not in look_up_once(lookup, env)
        calls = driver.calls()
        return len(calls["source"]), len(calls["binary"])

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: look_up_once(lookup, env), range(2)))
    driver.calls()
    files = sorted(folder.iterdir())
    assert [file.name.partition("-")[0] for file in files] == [
        "copy",
        "find_id",
        "take",
        "transpose",
    ]
    assert compiled() == (0, 4)

    flipped = bytearray(files[0].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    files[0].write_bytes(flipped)
    files[1].write_bytes(files[1].read_bytes()[:-1])
    files[2].write_bytes(files[3].read_bytes())
    assert compiled() == (3, 1)
    assert compiled("binaries") == (4, 4)
    assert compiled("upgraded") == (4, 0)
    assert sorted(folder.iterdir()) == files


@pytest.mark.once
def test_a_cache_that_cannot_be_written_earns_one_warning(opencl, lookup):
    log = look_up_once(lookup, {"XDG_CACHE_HOME": lookup})
    assert log.count("Not a directory; OpenCL kernels are compiled at every start") == 1


def test_a_kernel_that_does_not_compile_is_an_error_at_start(driver, lookup, tmp_path):
    driver.behave("compiler")
    done = sluice("explain", lookup, env=driver.env | {"XDG_CACHE_HOME": tmp_path / "caches"})
    assert done.returncode != 0
    assert "kernel copy: clBuildProgram gave CL_BUILD_PROGRAM_FAILURE (-11): " in done.stderr


def test_a_device_that_fails_in_a_reload_leaves_the_old_plan(driver, lookup, tmp_path):
    with Server(lookup, env=driver.env) as server:
        client = server.connect()
        np.save(tmp_path / "table.npy", TABLE + 1)
        driver.behave("allocation")
        server.process.send_signal(signal.SIGHUP)
        server.wait_for_log("clCreateBuffer gave CL_MEM_OBJECT_ALLOCATION_FAILURE")
        server.wait_for_log("the reload failed")
        driver.behave()
        assert_looks_up(client)
        assert health(client) == (0, False)


def test_without_a_platform_the_error_says_what_to_install(opencl, lookup, tmp_path):
    (tmp_path / "vendors").mkdir()
    done = sluice("explain", lookup, env={"OCL_ICD_VENDORS": tmp_path / "vendors"})
    assert done.returncode == 2
    assert "there is no device 'opencl:0': no OpenCL platform in " in done.stderr
    assert "pocl-opencl-icd" in done.stderr


@pytest.mark.once
def test_the_libraries_are_not_linked(opencl):
    linked = subprocess.check_output(["readelf", "--dynamic", BINARY], text=True)
    assert "libuv" in linked
    assert "OpenCL" not in linked
    assert "clblast" not in linked


def needs_pocl():
    (first,) = [each for each in accelerators.report()["devices"] if each["name"] == "opencl:0"]
    if "Portable" not in first["driver"]:
        pytest.skip("NOT TESTED: the first OpenCL device is not PoCL's")


@pytest.mark.once
def test_a_device_with_tiny_work_groups_multiplies_without_clblast(driver, tmp_path):
    needs_pocl()
    nodes = {name: RANKING[name] for name in ("rows", "scores")}
    target = pipeline(tmp_path, nodes, {"y": "scores"}, table=TABLE, weight=WEIGHT)
    with Server(target, env=driver.env | {"POCL_MAX_WORK_GROUP_SIZE": 7}) as server:
        got = server.connect().infer({"ids": IDS})
    np.testing.assert_allclose(got["y"], TABLE[IDS] @ WEIGHT, atol=1e-4)
    assert set(driver.calls()["launch"]) == {4}


@pytest.mark.once
def test_a_gpu_gets_large_work_groups(driver, tmp_path):
    needs_pocl()
    driver.behave("gpu")
    with Server(ranking(tmp_path, np.float16), env=driver.env) as server:
        assert_ranked(server.connect().infer({"ids": IDS}), tolerance=1e-2)
    assert set(driver.calls()["launch"]) == {256}


@pytest.mark.once
def test_the_drivers_threads_keep_to_the_affinity_and_take_no_signals(opencl, lookup):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        server = Server(lookup)
    finally:
        os.sched_setaffinity(0, allowed)
    with server:
        assert_looks_up(server.connect())
        threads = {
            int(each.name): each for each in Path(f"/proc/{server.process.pid}/task").iterdir()
        }
        assert all(os.sched_getaffinity(thread) == {min(allowed)} for thread in threads)
        unblocked = f"SigBlk:\t{0:016}"
        listening = [
            each for each in threads if unblocked in (threads[each] / "status").read_text()
        ]
        assert listening == [server.process.pid]
