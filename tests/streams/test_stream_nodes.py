"""window, filter, route, merge and rate_limit."""

import json

import numpy as np
import pytest
from streaming import counters, cut, integer, ints, outcomes, wait_for, windows_of, write

from harness import RpcError, Server, sluice

WINDOWS = [
    {"size": 4, "hop": 4},
    {"size": 5, "hop": 2, "pad_left": 3},
    {"size": 2, "hop": 5},
    {"size": 1, "hop": 1, "on_end": "pad"},
    {"size": 6, "hop": 4, "pad_left": 2, "on_end": "pad"},
    {"size": 3, "hop": 7, "pad_left": 2, "on_end": "pad"},
]
BOTH_PORTS = {"w": "w", "at": "w.offset"}


def test_windows_cross_message_borders(tmp_path):
    inputs = {"x": {"dtype": "float32", "shape": ["rows", "channels"]}}
    files = [
        write(
            tmp_path,
            f"w{i}",
            inputs=inputs,
            nodes={"w": {"op": "window", "input": "x", **window}},
            outputs=BOTH_PORTS,
        )
        for i, window in enumerate(WINDOWS)
    ]
    rng = np.random.default_rng(0)
    with Server(*files) as server:
        client = server.connect()
        for i, window in enumerate(WINDOWS):
            for length in range(24):
                x = rng.random((length, 2), np.float32)
                got = [client.infer({"x": piece}, f"w{i}", stream=1) for piece in cut(rng, x, 5)]
                got.append(client.infer({"x": [] if length else x}, f"w{i}", stream=1, end=True))
                alone = client.infer({"x": x}, f"w{i}")
                for name, want in zip(BOTH_PORTS, windows_of(x, **window), strict=True):
                    np.testing.assert_array_equal(np.concatenate([g[name] for g in got]), want)
                    np.testing.assert_array_equal(alone[name], want)


def test_windows_of_texts_and_of_changing_rows(tmp_path):
    path = write(
        tmp_path,
        inputs={"x": {"dtype": "string", "shape": ["rows", "n"]}},
        nodes={"w": {"op": "window", "input": "x", "size": 3, "hop": 2, "pad_left": 1}},
        outputs={"w": "w"},
    )
    with Server(path) as server:
        client = server.connect()
        for rows in ([["a"]], [["x", "y"]], [["b"], ["c"]], [["d"]]):
            client.send_infer({"x": rows}, stream="s")
        assert outcomes(client, 4) == [
            [],
            "invalid_input",
            [[[""], ["a"], ["b"]]],
            [[["b"], ["c"], ["d"]]],
        ]


def test_pcm_samples_may_be_int16(tmp_path):
    path = write(
        tmp_path,
        inputs={"x": {"dtype": "float32", "shape": ["rows"], "pcm": True}},
        outputs={"y": "x"},
    )
    with Server(path) as server:
        client = server.connect()
        assert client.infer({"x": np.array([-32768, 16384], np.int16)})["y"].tolist() == [-1, 0.5]
        assert client.infer({"x": [0.25]})["y"].tolist() == [0.25]
        assert client.call("describe")["pipelines"]["p"]["inputs"]["x"]["pcm"]
        with pytest.raises(RpcError, match="is int32, expected float32"):
            client.infer({"x": np.array([1], np.int32)})


SMALL = {"small": {"op": "less", "inputs": ["x", "ten"]}}
CASCADE = {
    **SMALL,
    "split": {"op": "route", "inputs": ["x", "small"]},
    "cheap": {"op": "neg", "input": "split.then"},
    "costly": {"op": "gather", "inputs": ["table", "split.else"]},
    "both": {"op": "merge", "inputs": {"condition": "small", "then": "cheap", "else": "costly"}},
    "kept": {"op": "filter", "inputs": ["both", "small"]},
    "twice": {"op": "add", "inputs": ["kept", "cheap"]},
}
CONSTANTS = {"ten": integer(10), "table": integer([100 + i for i in range(20)])}


@pytest.mark.parametrize("flags", [(), ("--stage-per-node",)])
def test_rows_branch_and_rejoin_in_order(tmp_path, flags):
    path = write(tmp_path, constants=CONSTANTS, nodes=CASCADE, outputs={"y": "both", "z": "twice"})
    rng = np.random.default_rng(1)
    sent = [rng.integers(0, 20, n) for n in (0, 1, 1, 2, 7, 10_000)]
    sent += [np.array([1, 2]), np.array([11, 12])]
    with Server(path, *flags) as server:
        client = server.connect()
        ids = {client.send_infer({"x": x}): x for x in sent}
        bad = client.send_infer(ints(1, 25))
        for reply in [client.receive() for _ in range(len(sent) + 1)]:
            if reply.id == bad:
                assert "costly" in reply.error["message"]
                continue
            x, got = ids[reply.id], reply.arrays()
            np.testing.assert_array_equal(got["y"], np.where(x < 10, -x, x + 100))
            np.testing.assert_array_equal(got["z"], -2 * x[x < 10])


def test_a_branch_is_batched_across_requests(tmp_path):
    path = write(tmp_path, constants=CONSTANTS, nodes=CASCADE, outputs={"y": "both"})
    stages = json.loads(sluice("explain", path, "--json").stdout)["stages"]
    (costly,) = [s for s in stages if "costly" in [node["name"] for node in s["nodes"]]]
    assert (costly["kind"], costly["batch"]["rows"]) == ("batched", "independent")


def test_mixing_two_kinds_of_rows_runs_each_request_alone(tmp_path):
    nodes = {**CASCADE, "sorted": {"op": "concat", "inputs": ["cheap", "costly"], "axis": 0}}
    path = write(tmp_path, constants=CONSTANTS, nodes=nodes, outputs={"y": "sorted"})
    assert "node 'sorted' ties its rows together" in sluice("explain", path).stdout
    with Server(path) as server:
        client = server.connect()
        for _ in range(20):
            client.send_infer(ints(11, 1, 12, 2))
        assert outcomes(client, 20) == [[-1, -2, 111, 112]] * 20


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"op": "window", "input": "x", "size": 0}, "'size' and 'hop' must be from 1"),
        ({"op": "window", "input": "x", "size": 4, "pad_left": 4}, "less than a window"),
        ({"op": "window", "input": "table", "size": 4}, "needs the rows on axis 0"),
        ({"op": "filter", "inputs": ["x", "x"]}, "'condition' is int64"),
        ({"op": "filter", "inputs": ["cheap", "small"]}, "one value for each row"),
        ({"op": "merge", "inputs": ["small", "costly", "cheap"]}, "'then' has shape [unless("),
        ({"op": "rate_limit", "input": "x", "rate": 0}, "'rate' must be"),
        ({"op": "rate_limit", "input": "x", "rate": 1, "burst": 0}, "'burst' must be"),
    ],
)
def test_wrong_nodes_are_refused(tmp_path, node, message):
    path = write(tmp_path, constants=CONSTANTS, nodes={**CASCADE, "n": node}, outputs={"y": "n"})
    done = sluice("check", path)
    assert done.returncode == 2
    assert message in done.stderr


def limited(folder, **settings):
    nodes = {
        "limit": {"op": "rate_limit", "input": "x", **settings},
        "same": {"op": "filter", "inputs": ["x", "limit.passed"]},
    }
    return write(folder, nodes=nodes, outputs={"y": "limit", "z": "same"})


HARDLY_EVER = 1e-4  # rows per second


def test_a_rate_limit_drops_the_rows_past_its_burst(tmp_path):
    with Server(limited(tmp_path, rate=HARDLY_EVER, burst=3, excess="drop")) as server:
        client = server.connect()
        got = [client.infer(ints(1, 2), stream=key) for key in "abc"]
        assert [g["y"].tolist() for g in got] == [[1, 2], [1], []]
        assert [g["z"].tolist() for g in got] == [[1, 2], [1], []]


def test_a_rate_limit_holds_rows_back_until_their_deadline(tmp_path):
    with Server(limited(tmp_path, rate=HARDLY_EVER, burst=3)) as server:
        client = server.connect()
        assert client.infer(ints(1, 2, 3))["y"].tolist() == [1, 2, 3]
        with pytest.raises(RpcError, match="deadline"):
            client.infer(ints(4), timeout_ms=30)
        assert client.infer(ints())["y"].tolist() == []


def test_held_rows_pass_in_the_end(tmp_path):
    with Server(limited(tmp_path, rate=5000, burst=1)) as server:
        client = server.connect()
        for i in range(10):
            client.send_infer(ints(*range(i, i + 70)), stream=i % 2)
        assert sorted(outcomes(client, 10)) == [list(range(i, i + 70)) for i in range(10)]


def test_a_stream_at_its_limit_holds_up_no_other(tmp_path):
    with Server(limited(tmp_path, rate=HARDLY_EVER, burst=1, per="stream")) as server:
        greedy, other = server.connect(), server.connect()
        for _ in range(700):  # more than the queue has places
            greedy.send_infer(ints(1), stream="s")
        assert outcomes(greedy, 1) == [[1]]
        wait_for(other, accepted=700)
        assert other.infer(ints(2), stream="s")["y"].tolist() == [2]
        assert counters(other)["in_flight"] == 699
        greedy.reset()
        wait_for(other, in_flight=0, streams=1)
