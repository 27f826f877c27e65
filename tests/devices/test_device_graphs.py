"""The random graphs of tests/fusion, on each device, fused and unfused.

They are held to the same NumPy answers and error bounds as the CPU is there. SLUICE_SEED and
SLUICE_GRAPHS choose others: SLUICE_SEED=17 SLUICE_GRAPHS=1 repeats one.
"""

import json
import os
import sys

import accelerators
import pytest

from harness import ROOT, Server

sys.path.append(str(ROOT / "tests" / "fusion"))
from motifs import draw
from test_random_graphs import check

FIRST = int(os.environ.get("SLUICE_SEED", 1000))
SEEDS = range(FIRST, FIRST + int(os.environ.get("SLUICE_GRAPHS", 10)))


def placed_graph(seed, device):
    """A group's device is never overruled by cost. An ONNX model has no groups."""
    graph = draw(seed)
    graph.groups.setdefault("rest", {})
    for group in graph.groups.values():
        group["device"] = device.name
    graph.nodes = [node._replace(group=node.group or "rest") for node in graph.nodes]
    return graph


def write(graph, folder):
    path = graph.write(folder)
    if not graph.onnx:
        return path
    inputs = {value.name: value for value in graph.inputs}
    wrapper = {
        "inputs": {
            n: {"dtype": v.dtype, "shape": graph.declared_shape(v)} for n, v in inputs.items()
        },
        "nodes": {"m": {"op": "onnx", "path": path.name, "inputs": [*inputs], "group": "rest"}},
        "outputs": {value.name: f"m.{index}" for index, value in enumerate(graph.outputs)},
        "groups": graph.groups,
    }
    path.with_suffix(".yaml").write_text(json.dumps(wrapper))
    return path.with_suffix(".yaml")


def problems_of(graphs, paths, device, flags, nans):
    with Server(*paths, *flags, env=device.env) as server:
        for graph, path in zip(graphs, paths, strict=True):
            try:
                found = check(graph, server.connect())
                assert found == nans.setdefault(graph.seed, found), "the CPU has other NaNs"
            except AssertionError as failure:
                yield f"seed {graph.seed} on {device} {' '.join(flags)}, {path}: {failure}"
    accelerators.assert_no_fault(server)


@pytest.mark.once
def test_random_graphs_agree_with_the_cpu(tmp_path_factory, device):
    problems, nans = [], {}
    for each, modes in (accelerators.CPU, [()]), (device, [(), ("--no-fuse",)]):
        folder = tmp_path_factory.mktemp("graphs")
        graphs = [placed_graph(seed, each) for seed in SEEDS]
        paths = [write(graph, folder) for graph in graphs]
        for flags in modes:
            problems += problems_of(graphs, paths, each, flags, nans)
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    plans = (accelerators.explain(path, "--no-fuse", env=device.env) for path in paths)
    assert any(len(accelerators.placed(plan, device.name)) > 2 for plan in plans)
