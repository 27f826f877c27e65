"""State per stream: its rows, its life, and what failures and losses do to it."""

import json

import numpy as np
import pytest
from streaming import ROWS, counters, cut, integer, ints, outcomes, wait_for, write

from harness import RpcError, Server, sluice

SUM = {
    "state": {"total": {**ROWS, "initial": 0, "next": "sum"}},
    "nodes": {"sum": {"op": "add", "inputs": ["total", "x"]}},
    "outputs": {"y": "sum"},
}


def summing(folder, more_nodes=None, outputs=None, **sections):
    nodes, outputs = SUM["nodes"] | (more_nodes or {}), SUM["outputs"] | (outputs or {})
    return write(folder, state=SUM["state"], nodes=nodes, outputs=outputs, **sections)


def test_streams_have_their_own_state(tmp_path):
    with Server(summing(tmp_path)) as server:
        a, b = server.connect(), server.connect()
        assert a.infer(ints(1, 2, 3), stream="s")["y"].tolist() == [1, 3, 6]
        assert a.infer(ints(10), stream="t")["y"].tolist() == [10]
        assert b.infer(ints(100), stream="s")["y"].tolist() == [100]
        assert a.infer(ints(5, 5))["y"].tolist() == [5, 10]
        assert a.infer(ints(), stream="s")["y"].tolist() == []
        assert counters(a)["streams"] == 3
        assert a.infer(ints(4), stream="s", end=True)["y"].tolist() == [10]
        assert counters(a)["streams"] == 2
        assert a.infer(ints(4), stream="s")["y"].tolist() == [4]
        a.close()
        wait_for(b, streams=1)


def test_streams_share_a_batch_with_the_rows_on_any_axis(tmp_path):
    path = write(
        tmp_path,
        inputs={"x": {"dtype": "float32", "shape": ["rows", 3]}},
        state={
            "m": {
                "dtype": "float32",
                "shape": [2, "rows", 3],
                "initial": [[[1]], [[2]]],
                "next": "n",
            }
        },
        nodes={
            "half": {"op": "scale", "input": "m", "factor": 0.5, "group": "cell"},
            "n": {"op": "add", "inputs": ["half", "x"]},
        },
        outputs={"after": "n", "before": "m"},
        groups={"cell": {"batch": {"max_rows": 320, "wait": "1h"}}},
    )
    (stage,) = json.loads(sluice("explain", path, "--json").stdout)["stages"]
    assert (stage["kind"], stage["states"]) == ("scan", ["m"])
    rng = np.random.default_rng(0)
    lengths = [1, 9] * 32  # one full batch, so that it does not wait
    sent = [rng.random((n, 3), np.float32) for n in lengths]
    with Server(path) as server:
        client = server.connect()
        for i, x in enumerate(sent):
            client.send_infer({"x": x}, stream=i)
        for reply in [client.receive() for _ in sent]:
            states = [np.array([[1] * 3, [2] * 3], np.float32)]
            for row in sent[reply.id - 1]:
                states.append(states[-1] / 2 + row)
            np.testing.assert_allclose(reply.arrays()["after"], np.stack(states[1:], 1), 1e-6)
            np.testing.assert_allclose(reply.arrays()["before"], np.stack(states[:-1], 1), 1e-6)
        assert counters(client)["batches"] == 1


def test_states_may_delay_count_and_feed_each_other(tmp_path):
    path = write(
        tmp_path,
        constants={"one": integer(1)},
        state={
            "last": {**ROWS, "initial": -1, "next": "x"},
            "a": {**ROWS, "next": "b"},
            "b": {**ROWS, "initial": 1, "next": "c"},
            "seen": {**ROWS, "next": "count", "rows_of": "pairs"},
            "unread": {**ROWS, "next": "c"},
        },
        nodes={
            "change": {"op": "sub", "inputs": ["x", "last"]},
            "c": {"op": "add", "inputs": ["a", "b"]},
            "count": {"op": "add", "inputs": ["seen", "one"]},
            "pairs": {"op": "window", "input": "change", "size": 2},
        },
        outputs={"change": "change", "fibonacci": "a", "pairs": "count", "late": "unread"},
    )
    with Server(path) as server:
        client = server.connect()
        pieces = cut(np.random.default_rng(2), np.array([0, 2, 5, 9, 14, 20, 27]), 6)
        got = [client.infer({"x": piece}, stream=0) for piece in pieces]
        joined = {name: np.concatenate([g[name] for g in got]).tolist() for name in got[0]}
    assert joined == {
        "change": [1, 2, 3, 4, 5, 6, 7],
        "fibonacci": [0, 1, 1, 2, 3, 5, 8],
        "pairs": [1, 2, 3],
        "late": [0, 1, 2, 3, 5, 8, 13],
    }


def test_each_round_of_an_inlined_file_has_its_own_state(tmp_path):
    write(tmp_path, "inner", **SUM | {"outputs": {"x": "sum"}})
    nodes = {
        "pairs": {"op": "window", "input": "x", "size": 2},
        "first": {"op": "reduce_sum", "input": "pairs", "axes": [1], "keepdims": False},
        "sums": {"op": "pipeline", "path": "inner.yaml", "input": "first", "repeat": 2},
    }
    with Server(write(tmp_path, nodes=nodes, outputs={"y": "sums"})) as server:
        client = server.connect()
        client.send_infer(ints(0, 1, 0), stream=0)
        client.send_infer(ints(1, 0, 1), stream=0)
        assert outcomes(client, 2) == [[1], [3, 6]]


def test_a_cycle_may_branch(tmp_path):
    path = write(
        tmp_path,
        constants={"ten": integer(10)},
        state={"total": {**ROWS, "next": "next"}},
        nodes={
            "low": {"op": "less", "inputs": ["total", "ten"]},
            "sum": {"op": "add", "inputs": ["total", "x"]},
            "ways": {"op": "route", "inputs": ["sum", "low"]},
            "wrapped": {"op": "sub", "inputs": ["ways.else", "ten"]},
            "next": {"op": "merge", "inputs": ["low", "ways.then", "wrapped"]},
        },
        outputs={"y": "next"},
    )
    with Server(path) as server:
        assert server.connect().infer(ints(6, 6, 1, 9, 0))["y"].tolist() == [6, 12, 3, 12, 2]


def test_a_cycle_that_ties_rows_takes_one_stream_at_a_time(tmp_path):
    nodes = {
        "sum": {"op": "add", "inputs": ["total", "x"]},
        "across": {"op": "cum_sum", "inputs": ["sum", "zero"]},
    }
    state = {"total": {**ROWS, "next": "across"}}
    path = write(
        tmp_path, constants={"zero": integer(0)}, state=state, nodes=nodes, outputs={"y": "across"}
    )
    with Server(path) as server:
        client = server.connect()
        for key in range(30):
            client.send_infer(ints(1, 2, 3), stream=key)
        assert outcomes(client, 30) == [[1, 3, 6]] * 30


def test_a_failed_message_leaves_the_state_as_it_was(tmp_path):
    """It fails after the state's stage, when later messages have passed that too."""
    check = {
        "zero": {"op": "sub", "inputs": ["sum", "sum"]},
        "index": {"op": "add", "inputs": ["zero", "x"]},
        "check": {"op": "gather", "inputs": ["table", "index"]},
    }
    path = summing(tmp_path, check, {"z": "check"}, constants={"table": integer([0] * 10)})
    with Server(path) as server:
        client = server.connect()
        for inputs in (ints(1), ints(2, 50), ints(3), {"x": "text"}, ints(70), ints(4, 5)):
            client.send_infer(inputs, stream="s")
        wrong = "invalid_input"
        assert outcomes(client, 6) == [[1], wrong, [4], wrong, wrong, [8, 13]]


def gated(folder, **sections):
    """Sums; a row of 1000 or more then waits for ever, once one such has passed."""
    nodes = {
        "large": {"op": "greater_or_equal", "inputs": ["x", "thousand"]},
        "slow": {"op": "filter", "inputs": ["sum", "large"]},
        "gate": {"op": "rate_limit", "input": "slow", "rate": 1e-4, "burst": 1},
    }
    return summing(folder, nodes, {"z": "gate"}, constants={"thousand": integer(1000)}, **sections)


def test_a_lost_message_resets_the_stream_and_the_next_reply_says_so(tmp_path):
    with Server(gated(tmp_path)) as server:
        client = server.connect()
        client.infer(ints(1000))
        client.send_infer(ints(1), stream="s")
        client.send_infer(ints(1000), stream="s", timeout_ms=50)
        for value in (2, 3, 4):
            client.send_infer(ints(value), stream="s")
        assert outcomes(client, 5) == [[1], "deadline", "stream_reset", [3], [7]]

        with pytest.raises(RpcError, match="deadline"):
            client.infer(ints(1000), stream="s", timeout_ms=20)
        with pytest.raises(RpcError, match="stream_reset"):
            client.infer(ints(5), stream="s")
        assert client.infer(ints(6), stream="s")["y"].tolist() == [6]


def test_a_refused_message_resets_the_stream_too(tmp_path):
    with Server(gated(tmp_path), "--max-requests", 1) as server:
        client, blocker = server.connect(), server.connect()
        client.infer(ints(1000), stream="s")
        blocker.send_infer(ints(1000), timeout_ms=1e6)
        wait_for(client, in_flight=1)
        client.send_infer(ints(1), stream="s", timeout_ms=1e6)
        client.send_infer(ints(2), stream="s")
        client.send_infer(ints(3), stream="s")
        assert outcomes(client, 2) == ["overloaded", "stream_reset"]
        blocker.reset()
        assert outcomes(client, 1) == [[3]]


def test_an_idle_stream_is_freed(tmp_path):
    with Server(summing(tmp_path), "--stream-timeout", "20ms") as server:
        client = server.connect()
        client.infer(ints(1), stream="s")
        wait_for(client, streams=0)
        with pytest.raises(RpcError, match="stream_reset"):
            client.infer(ints(2), stream="s")
        assert client.infer(ints(3), stream="s")["y"].tolist() == [3]


def test_the_number_of_streams_is_limited(tmp_path):
    with Server(summing(tmp_path), "--max-streams", 2) as server:
        client = server.connect()
        client.infer(ints(1), stream="a")
        client.infer(ints(1), stream="b")
        with pytest.raises(RpcError, match=r"overloaded: 2 streams .* --max-streams"):
            client.infer(ints(1), stream="c")
        assert client.infer(ints(1), stream="a", end=True)["y"].tolist() == [2]
        assert client.infer(ints(1), stream="c")["y"].tolist() == [1]


def test_the_state_of_all_streams_is_limited(tmp_path):
    state = {"m": {"dtype": "float32", "shape": ["rows", 100_000], "next": "m"}}
    path = write(tmp_path, state=state, nodes={}, outputs={"y": "x"})
    with Server(path, "--memory", "16MiB") as server:
        client = server.connect()
        client.infer(ints(1), stream=0)
        client.infer(ints(1), stream=1)
        with pytest.raises(RpcError, match="overloaded: the state of all streams"):
            client.infer(ints(1), stream=2)


@pytest.mark.parametrize(
    ("change", "nodes", "message"),
    [
        ({"shape": [3]}, {}, "'rows' once"),
        ({"dtype": "string"}, {}, "a type of numbers"),
        ({"initial": [1, 2]}, {}, "'initial' is int64 [2]"),
        ({"next": "summ"}, {}, "did you mean 'sum'"),
        ({"shape": ["rows", 1 << 26]}, {}, "one stream's state may have"),
        ({"rows_of": "sum"}, {}, "a cycle"),
        (
            {"next": "n"},
            {"n": {"op": "cast", "input": "sum", "to": "float32"}},
            "'next' is float32",
        ),
        ({"next": "n"}, {"n": {"op": "rate_limit", "input": "sum", "rate": 1}}, "cannot hold"),
        (
            {"next": "m"},
            {
                "n": {"op": "neg", "input": "sum", "group": "a"},
                "m": {"op": "neg", "input": "n", "group": "b"},
            },
            "groups 'a' and 'b'",
        ),
    ],
)
def test_wrong_states_are_refused(tmp_path, change, nodes, message):
    state = {"total": SUM["state"]["total"] | change}
    done = sluice(
        "check", write(tmp_path, state=state, nodes=SUM["nodes"] | nodes, outputs=SUM["outputs"])
    )
    assert done.returncode == 2
    assert message in done.stderr
