"""What a client sees of a full queue. A rate limit that lets one row pass keeps it full."""

import pytest
from streaming import ints, wait_for, write

from harness import Server


@pytest.mark.parametrize(
    ("when_full", "loser", "code"),
    [
        ("block", "newest", "deadline"),
        ("reject", "newest", "overloaded"),
        ("drop_oldest", "oldest", "dropped"),
    ],
)
def test_the_policy_decides_who_loses(tmp_path, when_full, loser, code):
    path = write(
        tmp_path,
        nodes={"y": {"op": "rate_limit", "input": "x", "rate": 0.001, "burst": 1, "group": "g"}},
        outputs={"y": "y"},
        groups={"g": {"queue": {"capacity": 2, "when_full": when_full}}},
    )
    with Server(path) as server:
        client, watcher = server.connect(), server.connect()
        client.infer(ints(0))
        ids = {"oldest": client.send_infer(ints(1))}
        client.send_infer(ints(2))
        wait_for(watcher, in_flight=2)
        ids["newest"] = client.send_infer(ints(3), timeout_ms=20 if when_full == "block" else None)
        reply = client.receive()
        assert (reply.id, reply.error["code"]) == (ids[loser], code)
        wait_for(watcher, in_flight=2, dropped=1)
        client.reset()
        wait_for(watcher, in_flight=0, dropped=3, answered=1)
