"""Random forked graphs with state, on rings of capacity 1, against their sequential result.

Set SLUICE_SEEDS to try more graphs."""

import os
import threading

import numpy as np
import pytest
from streaming import ROWS, cut, integer, windows_of, write

from harness import Server

GRAPHS_PER_SERVER = 8
SEEDS = range(int(os.environ.get("SLUICE_SEEDS", 2)))
POISON = 99  # an index past the table, which fails its message
STREAMS = 4


class Draft:
    """A pipeline, with a function of a whole stream's values for each value."""

    def __init__(self, rng):
        self.rng = rng
        self.nodes, self.state, self.groups = {}, {}, {}
        self.spaces = {"x": 0}  # of the values that other nodes may read
        self.steps = []

    def pick(self, space=None):
        names = [name for name, own in self.spaces.items() if space in (None, own)]
        return names[-1] if self.rng.random() < 0.4 else str(self.rng.choice(names))

    def group(self):
        name = f"g{len(self.groups)}"
        self.groups[name] = {
            "queue": {"capacity": 1 if self.rng.random() < 0.7 else 8},
            "replicas": int(self.rng.integers(1, 4)),
            "batch": {"max_rows": int(self.rng.choice([2, 3, 64, 256]))},
        }
        return name

    def add(self, op, inputs, compute, space=None, **attributes):
        name = f"n{len(self.nodes)}"
        self.nodes[name] = {"op": op, "inputs": inputs, "group": self.group(), **attributes}
        self.steps.append((name, inputs, compute))
        if space is not None:
            self.spaces[name] = space
        return name

    def arithmetic(self):
        a = self.pick()
        op, compute = [("add", np.add), ("sub", np.subtract)][self.rng.integers(2)]
        self.add(op, [a, self.pick(self.spaces[a])], compute, self.spaces[a])

    def condition(self, space):
        return self.add("less", [self.pick(space), "four"], np.less)

    def filter(self):
        a = self.pick()
        keep = self.condition(self.spaces[a])
        self.add("filter", [a, keep], lambda x, keep: x[keep], keep)

    def branch(self):
        a = self.pick()
        choice = self.condition(self.spaces[a])
        route = self.add("route", [a, choice], lambda x, c: x[c], choice)
        self.steps.append((f"{route}.else", [a, choice], lambda x, c: x[~c]))
        self.spaces[f"{route}.else"] = f"not {choice}"
        for _ in range(self.rng.integers(3)):
            self.rng.choice([self.arithmetic, self.accumulate])()

        def merge(c, then, otherwise):
            merged = np.empty(len(c), np.int64)
            merged[c], merged[~c] = then, otherwise
            return merged

        branches = [self.pick(choice), self.pick(f"not {choice}")]
        self.add("merge", [choice, *branches], merge, self.spaces[a])

    def window(self):
        size, hop = map(int, self.rng.integers(1, 4, 2))
        how = {"size": size, "hop": hop, "pad_left": int(self.rng.integers(size))}
        how["on_end"] = str(self.rng.choice(["pad", "discard"]))
        windows = self.add("window", [self.pick()], lambda x: windows_of(x, **how)[0], **how)
        self.add("reduce_sum", [windows], lambda w: w.sum(1), windows, axes=[1], keepdims=False)

    def accumulate(self):
        a, state = self.pick(), f"s{len(self.state)}"
        self.steps.append((state, [a], lambda x: np.cumsum(x) - x + 1))
        total = self.add("add", [state, a], np.add, self.spaces[a])
        self.state[state] = {**ROWS, "initial": 1, "next": total}
        self.spaces[state] = self.spaces[a]

    def finish(self, folder, name):
        moves = [self.arithmetic, self.filter, self.branch, self.window, self.accumulate]
        for _ in range(self.rng.integers(2, 8)):
            self.rng.choice(moves)()
        self.outputs = sorted({self.pick() for _ in range(4)})
        # It reads the newest value that it can, so that it fails late.
        last = [name for name, space in self.spaces.items() if space == 0][-1]
        index = self.add("add", [self.add("sub", [last, last], np.subtract), "x"], np.add)
        self.outputs.append(self.add("gather", ["table", index], np.take))
        return write(
            folder,
            name,
            constants={"four": integer(4), "table": integer(list(range(10, 20)))},
            state=self.state,
            nodes=self.nodes,
            outputs={name: name for name in self.outputs},
            groups=self.groups,
        )

    def run(self, x):
        values = {"x": x, "four": 4, "table": np.arange(10, 20)}
        for name, inputs, compute in self.steps:
            values[name] = compute(*[values[each] for each in inputs])
        return values


def check(client, name, draft, rng):
    wholes = [rng.integers(0, 10, rng.integers(40)) for _ in range(STREAMS)]
    queues = [[(piece, False) for piece in cut(rng, whole, 8)] for whole in wholes]
    for queue in queues:
        for _ in range(rng.integers(3)):
            poisoned = rng.permutation([*rng.integers(0, 10, rng.integers(8)), POISON])
            queue.insert(rng.integers(len(queue)), (poisoned, True))
    order = rng.permutation([key for key, queue in enumerate(queues) for _ in queue]).tolist()
    sent = [(key, *queues[key].pop(0), not queues[key]) for key in order]
    first_id = client.last_id + 1

    def send_all():
        for key, x, _, is_last in sent:
            client.send_infer({"x": x}, name, stream=key, end=is_last)

    sender = threading.Thread(target=send_all)
    sender.start()
    answers = [[] for _ in wholes]
    for reply in [client.receive() for _ in sent]:
        key, _, poisoned, _ = sent[reply.id - first_id]
        if poisoned:
            assert reply.error["code"] == "invalid_input"
        else:
            answers[key].append(reply.arrays())
    sender.join()
    for whole, got in zip(wholes, answers, strict=True):
        want = draft.run(whole)
        for output in draft.outputs:
            joined = np.concatenate([each[output] for each in got])
            np.testing.assert_array_equal(joined, want[output], f"{name}: {output}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", ["fused", "stage per node", "one worker"])
def test_forked_graphs_match_the_sequential_result(tmp_path, mode, seed):
    flags = {
        "fused": [],
        "stage per node": ["--stage-per-node"],
        "one worker": ["--cores", min(os.sched_getaffinity(0))],
    }[mode]
    rng = np.random.default_rng([seed, len(mode)])
    drafts = {f"p{i}": Draft(rng) for i in range(GRAPHS_PER_SERVER)}
    files = [draft.finish(tmp_path, name) for name, draft in drafts.items()]
    with Server(*files, *flags) as server:
        client = server.connect()
        for name, draft in drafts.items():
            check(client, name, draft, rng)
            check(client, name, draft, rng)
        for each in client.call("stats")["pipelines"].values():
            assert (each["in_flight"], each["streams"], each["dropped"]) == (0, 0, 0)
