"""Random graphs give NumPy's answers when fused, unfused, and with a stage for every node.

SLUICE_GRAPHS sets how many graphs are drawn, and SLUICE_SEED the first one's seed. To repeat one:
SLUICE_SEED=17 SLUICE_GRAPHS=1 pytest tests/fusion/test_random_graphs.py
"""

import os

import numpy as np
import pytest
from bounded import FLOATS, assert_right
from drafts import REQUESTS
from motifs import draw

from harness import Server
from plans import MODES, explain

USUAL_COUNT = 200
PER_SERVER = 50
FIRST = int(os.environ.get("SLUICE_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SLUICE_GRAPHS", USUAL_COUNT)))
RULES = {
    "identity",
    "gelu",
    "layer_norm+bias",
    "matmul+bias",
    "matmul+activation",
    "matmul+residual",
}


def with_nans(graph):
    """A neighbour in the batch that must not spill into the others' answers."""
    floats = {value.name for value in graph.inputs if value.dtype in FLOATS}
    return {n: np.full_like(x, np.nan) if n in floats else x for n, x in graph.request(0).items()}


def with_bad_index(graph):
    """A request that must fail alone, or None. Work on an empty tensor may be skipped."""
    if any(value.cases[1].x.size == 0 for node in graph.nodes for value in node.outputs):
        return None
    for node in graph.nodes:
        looks_up = node.op in ("gather", "lookup_table") and node.inputs[1] in graph.inputs
        if looks_up and graph.is_live(node):
            request = graph.request(1)
            request[node.inputs[1].name].flat[-1] = 10**9
            return request
    return None


def check(graph, client):
    """Sends all requests before it reads a reply, so that they can share batches."""
    requests = {index: graph.request(index) for index in range(REQUESTS)}
    requests |= {"NaN": with_nans(graph), "bad": with_bad_index(graph)}
    order = (0, "NaN", 1, "bad", *range(2, REQUESTS))
    sent = {client.send_infer(requests[key], graph.name): key for key in order if requests[key]}
    replies = {sent[reply.id]: reply for reply in [client.receive() for _ in sent]}
    if bad := replies.pop("bad", None):
        assert bad.error and bad.error["code"] == "invalid_input", "a bad index was let through"
    for key, reply in replies.items():
        assert not reply.error, f"request {key}: {reply.error}"
    for request in range(REQUESTS):
        got = replies[request].arrays()
        for index, value in enumerate(graph.outputs):
            try:
                assert_right(got[graph.output_name(index)], value.cases[request], value.dtype)
            except AssertionError as wrong:
                raise AssertionError(f"request {request}, value {value.name}: {wrong}") from None


@pytest.mark.parametrize("first", SEEDS[::PER_SERVER])
def test_every_mode_agrees_with_numpy(tmp_path, first):
    graphs = [draw(seed) for seed in range(first, min(first + PER_SERVER, SEEDS.stop))]
    paths = [graph.write(tmp_path) for graph in graphs]
    for mode, flags in MODES.items():
        with Server(*paths, *flags) as server:
            client = server.connect()
            for graph, path in zip(graphs, paths, strict=True):
                try:
                    check(graph, client)
                except (AssertionError, EOFError, OSError) as failure:
                    sizes = f"rows {graph.rows}, tokens {graph.tokens}"
                    pytest.fail(
                        f"seed {graph.seed}, {mode}: {failure}\n{path}, {sizes}\n{graph.text()}",
                        pytrace=False,
                    )


def test_the_usual_graphs_set_off_every_rule(tmp_path):
    unseen = set(RULES)
    for seed in range(USUAL_COUNT):
        report = explain(draw(seed).write(tmp_path))
        unseen -= {fusion["rule"] for fusion in report["fusions"]}
        if not unseen:
            break
    assert not unseen
