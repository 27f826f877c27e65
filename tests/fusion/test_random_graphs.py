"""Random graphs give NumPy's answers when fused, unfused, and with a stage for every node.

The three are held to one reference, so they agree with each other to the bit wherever its error
bound is 0, and within twice that bound elsewhere. bounded.py derives the bounds.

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
    "duplicate",
    "reshapes",
    "transposes",
    "rejoin",
    "split+concat",
    "unsqueeze+concat",
    "transpose+matmul",
    "matmul+scale",
    "gelu",
    "layer_norm+bias",
    "matmul+bias",
    "matmul+activation",
    "matmul+residual",
    "softmax+top_k",
    "lookup_table+add",
    "lookup_table+layer_norm",
    "add+layer_norm",
    "elementwise",
    "transpose+mul",
}


def with_nans(graph):
    """Its NaNs must not spill into its neighbours in a batch, nor be lost by a fused node."""
    random, request = np.random.default_rng(graph.seed), graph.request(2)
    share = random.choice([0.03, 0.3, 1])
    for x in (request[value.name] for value in graph.inputs if value.dtype in FLOATS):
        x[random.random(x.shape) < share] = np.nan
    return request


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
    """Sends all requests before it reads a reply, so that they can share batches. Returns where
    the answer to the one with NaNs has them, which only the other modes can judge."""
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
    return {name: (x != x).tobytes() for name, x in replies["NaN"].arrays().items()}


@pytest.mark.parametrize("first", SEEDS[::PER_SERVER])
def test_every_mode_agrees_with_numpy(tmp_path, first):
    graphs = [draw(seed) for seed in range(first, min(first + PER_SERVER, SEEDS.stop))]
    paths = [graph.write(tmp_path) for graph in graphs]
    nans = {}
    for mode, flags in MODES.items():
        with Server(*paths, *flags) as server:
            # The check at load would switch a faulty rule off, and so hide it from this test.
            assert "self-check" not in server.log, server.log
            client = server.connect()
            for graph, path in zip(graphs, paths, strict=True):
                try:
                    found = check(graph, client)
                    assert found == nans.setdefault(graph.seed, found), "fused has other NaNs"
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
