"""What callers see of a device beside its arithmetic: errors, batch mates, limits and reloads."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import accelerators
import msgpack
import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness import RpcError, Server, to_wire

RANDOM = np.random.default_rng(0)
WIDTH, ENTRIES = 8, 10
CONSTANTS = {
    "table": {"value": RANDOM.normal(size=(ENTRIES, WIDTH)).tolist(), "dtype": "float32"},
    "w": {"value": RANDOM.normal(size=(WIDTH, WIDTH)).tolist(), "dtype": "float32"},
    "gain": {"value": [1.5] * WIDTH, "dtype": "float32"},
}
# Requests that arrive together are sure to share a batch.
TOGETHER = {"batch": {"wait": "5ms", "max_rows": 64}}


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": shape, **more}


def node(op, inputs, group="device", **attributes):
    return {"op": op, "inputs": inputs.split(), "group": group, **attributes}


X = tensor("float32", "rows", WIDTH)
IDS = {name: tensor("int64", "rows") for name in ("word", "index", "term", "half")}
# Each gives the nodes that are named by one letter.
PIPELINES = {
    "lookups": {
        "inputs": {**IDS, "narrow": tensor("int32", "rows"), "real": tensor("float32", "rows")},
        "nodes": {
            "a": node("lookup_table", "table word", padding_index=-1),
            "b": node("gather", "table index"),
            "c": node("lookup_table", "table narrow"),
            "first": node("lookup_table", "table term"),
            "other": node("gather", "w word"),
            "d": node("add", "first other"),
            "twice": node("add", "half half"),
            "e": node("lookup_table", "table twice"),
            "whole": node("cast", "real", to="int32"),
            "f": node("gather", "table whole"),
        },
    },
    "quotient": {
        "inputs": {"x": tensor("int32", "rows"), "by": tensor("int32", "rows")},
        "nodes": {"y": node("div", "x by")},
        "may_decline": True,
    },
    "layer": {
        "inputs": {"x": X},
        "nodes": {
            "mixed": node("matmul", "x w"),
            "bent": node("gelu", "mixed"),
            "summed": node("add", "bent x"),
            "y": node("layer_norm", "summed gain"),
            "p": node("softmax", "y"),
        },
    },
    "shapes": {
        "inputs": {
            "x": tensor("float32", "rows", "width"),
            "other": tensor("float32", "rows", "other_width"),
            "third": tensor("float32", "rows", "third_width"),
        },
        "nodes": {
            "a": node("add", "x other"),
            "b": node("matmul", "third w"),
            "c": node("reshape", "x", shape=[0, -1, 2]),
            "d": node("top_k", "x", k=3),
        },
    },
    "outer": {
        "inputs": {"x": tensor("float32", "rows", "size")},
        "nodes": {
            "column": node("unsqueeze", "x", axes=[2]),
            "row": node("unsqueeze", "x", axes=[1]),
            "square": node("mul", "column row"),
            "odds": node("softmax", "square"),
            "y": node("matmul", "odds column"),
        },
    },
    "optional": {
        "inputs": {"x": X, "bias": tensor("float32", WIDTH, optional=True)},
        "nodes": {"bent": node("tanh", "x"), "y": node("layer_norm", "bent gain bias")},
        "may_decline": True,
    },
    "fork": {
        "inputs": {"x": X},
        "nodes": {
            "m": node("matmul", "x w"),
            "inside": node("softmax", "m"),
            "outside": node("tanh", "m", "host"),
            "late": node("mul", "inside outside"),
            "y": node("add", "late m"),
        },
    },
    "stream": {
        "inputs": {"x": X},
        "state": {"memory": {**X, "initial": 0.5, "next": "y"}},
        "nodes": {
            "recalled": node("matmul", "memory w"),
            "summed": node("add", "recalled x"),
            "y": node("tanh", "summed"),
        },
    },
}


def write(folder, name, device_name, settings=TOGETHER):
    sections = {key: value for key, value in PIPELINES[name].items() if key != "may_decline"}
    outputs = {each: each for each in sections["nodes"] if len(each) == 1}
    groups = {"device": {"device": device_name, **settings}, "host": {"device": "cpu"}}
    used = {each["group"] for each in sections["nodes"].values()}
    groups = {group: groups[group] for group in used}
    path = folder / f"{name}.yaml"
    path.write_text(
        json.dumps(sections | {"constants": CONSTANTS, "outputs": outputs, "groups": groups})
    )
    return path


def serve_all(folders, device):
    folder = folders.mktemp("pipelines")
    paths = [write(folder, name, device.name) for name in PIPELINES]
    with Server(*paths, "--memory", "256MiB", env=device.env) as server:
        yield server
    accelerators.assert_no_fault(server)


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    yield from serve_all(tmp_path_factory, accelerators.CPU)


@pytest.fixture(scope="module")
def served(tmp_path_factory, device):
    yield from serve_all(tmp_path_factory, device)


def together(server, pipeline, requests):
    """The replies, in the order of the requests, which go out in one write."""
    client = server.connect()
    messages = ([0, index, "infer", [pipeline, inputs]] for index, inputs in enumerate(requests))
    client.socket.sendall(b"".join(msgpack.packb(each, default=to_wire) for each in messages))
    return sorted((client.receive() for _ in requests), key=lambda reply: reply.id)


def assert_close(got, want):
    assert got.keys() == want.keys()
    for name in want:
        assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-4, strict=True, err_msg=name)


def assert_like_the_cpu(served, cpu, pipeline, requests):
    """Returns which requests failed."""
    got, want = together(served, pipeline, requests), together(cpu, pipeline, requests)
    assert [reply.error for reply in got] == [reply.error for reply in want]
    for ours, theirs in zip(got, want, strict=True):
        if not theirs.error:
            assert_close(ours.arrays(), theirs.arrays())
    return [bool(reply.error) for reply in got]


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.mark.once
def test_these_pipelines_run_on_the_device(tmp_path, device):
    for name, pipeline in PIPELINES.items():
        plan = accelerators.explain(write(tmp_path, name, device.name), env=device.env)
        for each in accelerators.left_behind(plan):
            if each["name"] != "outside" and each["op"] not in ("recall", "remember"):
                excusable = pipeline.get("may_decline") or each["name"] in ("twice", "whole")
                assert excusable and each.get("declined"), (name, each)
        assert accelerators.placed(plan, device.name) or name == "quotient"


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("word", [ENTRIES, -2, 2**32 + 1, 2**32 - 1, -(2**63)]),
        ("index", [ENTRIES, -ENTRIES - 1, 2**32 + 1, 2**63 - 1]),
        ("narrow", [ENTRIES, -1, 2**31 - 1, -(2**31)]),
        ("term", [ENTRIES, -1, 2**32 + 1]),
        ("half", [ENTRIES // 2, -1, 2**31]),
        ("real", [ENTRIES, -ENTRIES - 1, 1e9]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_id_out_of_range_fails_only_its_own_request(served, cpu, name, bad):
    def request(last):
        declared = PIPELINES["lookups"]["inputs"]
        inputs = {key: RANDOM.integers(0, 5, 2).astype(declared[key]["dtype"]) for key in declared}
        inputs[name][-1] = last
        return inputs

    requests = [request(last) for each in bad for last in (1, each)] + [request(4)]
    failed = assert_like_the_cpu(served, cpu, "lookups", requests)
    assert failed == [False, True] * len(bad) + [False]


def test_a_division_by_zero_fails_only_its_own_request(served, cpu):
    # Three rows, so that static shapes add some, which must not divide by zero themselves.
    requests = [{"x": np.int32([7, -7, 1]), "by": np.int32([2, by, 1])} for by in (2, 0, -1)]
    assert assert_like_the_cpu(served, cpu, "quotient", requests) == [False, True, False]


def test_one_requests_nan_changes_no_other_answer(served, cpu):
    def batches():
        return served.connect().call("stats")["pipelines"]["layer"]["batches"]

    requests = [{"x": normal(rows, WIDTH)} for rows in (1, 2, 1, 1, 2)]
    requests[1]["x"][:], requests[3]["x"][0, 2] = np.nan, np.inf
    before = batches()
    assert not any(assert_like_the_cpu(served, cpu, "layer", requests))
    assert batches() - before < len(requests)
    # Nor that of a later and smaller batch, in the same buffers.
    together(served, "layer", [{"x": np.full((8, WIDTH), np.nan, np.float32)}])
    assert not any(assert_like_the_cpu(served, cpu, "layer", requests[::2]))


def test_wrong_shapes_get_the_cpus_errors(served, cpu):
    widths = [
        (4, 4, 8),
        (4, 3, 8),
        (4, 1, 8),
        (4, 4, 7),
        (5, 5, 8),
        (2, 2, 8),
        (0, 0, 8),
        (6, 6, 8),
    ]
    names = PIPELINES["shapes"]["inputs"]
    requests = [{n: normal(2, w) for n, w in zip(names, each, strict=True)} for each in widths]
    failed = assert_like_the_cpu(served, cpu, "shapes", requests)
    assert failed == [False, True, False, True, True, True, True, False]


def test_a_batch_past_the_memory_limit_is_too_large(served, cpu):
    with pytest.raises(RpcError) as refusal:
        served.connect().infer({"x": normal(1, 9000)}, "outer")  # 324 MB in between
    assert refusal.value.code == "too_large"
    assert not any(assert_like_the_cpu(served, cpu, "outer", [{"x": normal(2, 30)}]))


def test_an_optional_input_may_come_and_go(served, cpu):
    requests = [{"x": normal(2, WIDTH)} for _ in range(4)]
    requests[1]["bias"], requests[3]["bias"] = normal(WIDTH), normal(WIDTH)
    assert not any(assert_like_the_cpu(served, cpu, "optional", requests))


def test_a_value_is_read_inside_and_outside_the_stage(served, cpu):
    requests = [{"x": normal(rows, WIDTH)} for rows in (3, 0, 1, 70)]
    assert not any(assert_like_the_cpu(served, cpu, "fork", requests))


def test_streams_keep_their_own_state(served, cpu):
    messages = [(key, normal(rows, WIDTH)) for rows in (2, 0, 1) for key in "abc"]

    def answers(server):
        client = server.connect()
        sent = [client.send_infer({"x": x}, "stream", stream=key) for key, x in messages]
        return {f"{reply.id}": reply.arrays()["y"] for reply in [client.receive() for _ in sent]}

    assert_close(answers(served), answers(cpu))


def flood(client, x, want):
    """Keeps requests in flight until the server ends the connection, and counts the answers."""
    answered = 0
    try:
        for _ in range(8):
            client.send_infer({"x": x})
        while True:
            reply = client.receive()
            if reply.error:
                assert "shutting down" in reply.error["message"], reply.error
                continue
            assert_close(reply.arrays(), want)
            answered += 1
            client.send_infer({"x": x})
    except EOFError:
        return answered


def test_reloads_and_a_shutdown_under_load_lose_nothing(tmp_path, device, cpu):
    path = write(tmp_path, "layer", device.name, {"replicas": 2, "batch": {"max_rows": 4}})
    inputs = [normal(rows, WIDTH) for rows in (1, 7)]
    wanted = [cpu.connect().infer({"x": x}, "layer") for x in inputs]
    with ThreadPoolExecutor() as pool, Server(path, env=device.env) as server:
        clients = [server.connect() for _ in inputs]
        for client, x in zip(clients, inputs, strict=True):
            client.infer({"x": x})
        floods = pool.map(flood, clients, inputs, wanted)
        for count in 1, 2:
            server.process.send_signal(signal.SIGHUP)
            server.wait_for_log(rf"(?s)(the old plans have drained.*){{{count}}}")
        server.process.send_signal(signal.SIGTERM)
        answered = sum(floods) + len(clients)
        server.wait()
    accelerators.assert_no_fault(server)
    assert f": {answered} answered, 0 failed" in server.log  # late requests count as dropped
