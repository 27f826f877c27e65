"""A group's `fuse`."""

import numpy as np
import yaml

from harness import Server, sluice
from models import tiny_bert
from plans import explain, ops

HALVES = """
inputs: {x: {dtype: float32, shape: [rows, 8]}}
nodes:
  a: {op: neg, input: x, group: plain}
  b: {op: abs, input: a, group: plain}
  c: {op: sqrt, input: b, group: fused}
  d: {op: neg, input: c, group: fused}
outputs: {y: d}
groups: {plain: {fuse: false}, fused: {fuse: true}}
"""


def test_it_holds_for_that_group_alone(tmp_path):
    (path := tmp_path / "halves.yaml").write_text(HALVES)
    report = explain(path)
    assert ops(report) == ["neg", "abs", "elementwise"]
    miss = {"rule": "elementwise", "node": "b", "reason": "its group has `fuse: false`"}
    assert miss in report["near_misses"]
    assert ops(explain(path, "--no-fuse")) == ["neg", "abs", "sqrt", "neg"]
    printed = yaml.safe_load(sluice("explain", path, "--yaml").stdout)
    assert printed["groups"] == {"plain": {"fuse": False}, "fused": {"fuse": True}}

    path.write_text(HALVES.replace("false", "never"))
    done = sluice("check", path)
    assert done.returncode == 2
    assert "halves.yaml:9:24: group 'plain': 'fuse'" in done.stderr


def test_a_whole_model_runs_as_with_the_flag(tmp_path):
    model = tiny_bert(tmp_path / "bert")
    config = {
        "inputs": {"text": {"dtype": "string", "shape": ["rows"]}},
        "nodes": {"m": {"op": "model", "path": "bert", "input": "text", "group": "all"}},
        "outputs": {"embedding": "m.embedding"},
        "groups": {"all": {"fuse": False}},
    }
    (twin := tmp_path / "twin.yaml").write_text(yaml.safe_dump(config))
    report = explain(twin)
    assert report["fusions"] == []
    assert ops(report) == ops(explain(model, "--no-fuse"))
    with Server(model, twin) as server:
        client, inputs = server.connect(), {"text": ["one", "and a longer one"]}
        fused, plain = (client.infer(inputs, name)["embedding"] for name in ("bert", "twin"))
    np.testing.assert_allclose(plain, fused, atol=1e-5)
