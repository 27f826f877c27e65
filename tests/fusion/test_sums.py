"""Sums of looked-up rows, and layer norms of sums."""

import numpy as np
import pytest

from harness import RpcError, Server
from models import node, onnx_model
from plans import assert_matches_onnx, explain, ops

RNG = np.random.default_rng(4)
WIDTH = 37
SHAPES = {
    "words": (50, WIDTH),
    "kinds": (2, WIDTH),
    "narrow": (50, 1),
    "deep": (50, 1, WIDTH),
    "gain": (WIDTH,),
    "bias": (1, WIDTH),
    "plane": (6, WIDTH),
}
INPUTS = {
    "ids": ("int64", ["rows", 6]),
    "types": ("int32", ["rows", 6]),
    "places": ("int64", [1, 6]),
    "one": ("int64", ["rows"]),
    "x": ("float32", ["rows", 6, WIDTH]),
    "z": ("float32", ["rows", 6, WIDTH]),
    "column": ("float32", ["rows", 6, 1]),
}
BERT = (
    "Gather words ids > w; Gather kinds types > k; Gather words places > p;"
    "Add w k > a; Add p a > s;"
)
LONG = "Gather words ids > s0;" + "".join(f"Add s{i} x > s{i + 1};" for i in range(8))
SUM = ["lookup_sum"]

# name: graph, outputs, operators left, the reason given for a near miss
CASES = {
    "three tables": (BERT, "s", SUM, None),
    "dense terms": (BERT + "Add s column > b; Add plane b > c; Add c x > y", "y", SUM, None),
    "one row twice": ("Gather words ids > w; Add w w > y", "y", SUM, None),
    "one of two is read": (BERT, "s w", ["gather", "lookup_sum"], None),
    "too many terms": (LONG, "s8", ["lookup_sum", "add"], "as many terms"),
    "rows are read": ("Gather words ids > w; Add w x > y", "y w", ["gather", "add"], "also read"),
    "narrow table": ("Gather narrow ids > w; Add w x > y", "y", ["gather", "add"], "wider"),
    "deep table": ("Gather deep one > w; Add w x > y", "y", ["gather", "add"], "two axes"),
    "normalised": (BERT + "Norm s gain bias > y", "y", SUM, None),
    "normalised, then added to": (
        BERT + "Norm s gain > n; Add n x > y",
        "y",
        ["lookup_sum", "add"],
        None,
    ),
    "sum is read": (BERT + "Norm s gain > y", "y s", ["lookup_sum", "layer_norm"], "also read"),
    "residual": ("Add x z > s; Norm s gain bias > y", "y", ["add_layer_norm"], None),
    "residual without bias": ("Add x z > s; Norm s gain > y", "y", ["add_layer_norm"], None),
    "broadcast": ("Add x plane > s; Norm s gain > y", "y", ["add", "layer_norm"], "may broadcast"),
    "two axes": (
        "Add x z > s; Norm2 s plane > y",
        "y",
        ["add", "layer_norm"],
        "more than the last",
    ),
}


def sample(names, rows):
    made = {}
    for name in names:
        dtype, shape = INPUTS[name]
        size = [rows if d == "rows" else d for d in shape]
        most = 2 if name == "types" else 50
        values = RNG.normal(size=size) if dtype == "float32" else RNG.integers(-most, most, size)
        made[name] = values.astype(dtype)
    return made | ({"places": np.arange(6)[None]} if "places" in names else {})


@pytest.mark.parametrize("name", CASES)
def test_sum(tmp_path, name):
    text, outputs, left, reason = CASES[name]
    made, words = [], text.replace(";", " ").split()
    for line in filter(None, text.split(";")):
        (op, *operands), result = line.split(">")[0].split(), line.split(">")[1]
        if op.startswith("Norm"):
            axis = -2 if op == "Norm2" else -1
            made.append(node("LayerNormalization", operands, result, axis=axis, epsilon=0.25))
        else:
            made.append(node(op, operands, result))
    inputs = {k: v for k, v in INPUTS.items() if k in words}
    constants = {k: RNG.normal(size=v).astype(np.float32) for k, v in SHAPES.items() if k in words}
    model = onnx_model(tmp_path / "m.onnx", made, inputs, outputs.split(), constants)
    report = explain(model)
    assert ops(report) == left
    given = [miss["reason"] for miss in report["near_misses"]]
    assert any(reason in text for text in given) if reason else not given
    assert all(stage["batch"]["rows"] == "independent" for stage in report["stages"])
    assert_matches_onnx(model, [sample(inputs, rows) for rows in (1, 3, 2, 400)])


def test_padding_and_bad_ids_are_as_unfused(tmp_path):
    table = RNG.normal(size=(5, 20)).astype(np.float32)
    np.save(tmp_path / "table.npy", table)
    config = tmp_path / "p.yaml"
    config.write_text("""
version: 1
inputs:
  a: {dtype: int64, shape: [rows]}
  b: {dtype: int32, shape: [rows]}
  c: {dtype: int64, shape: [rows]}
constants: {table: {file: table.npy}}
nodes:
  padded: {op: lookup_table, inputs: [table, a], padding_index: -1}
  plain: {op: lookup_table, inputs: [table, b]}
  picked: {op: gather, inputs: [table, c]}
  two: {op: add, inputs: [padded, plain]}
  y: {op: add, inputs: [two, picked]}
outputs: {y: y}
""")
    assert ops(explain(config)) == SUM

    def ask(client, a, b, c):
        return client.infer({"a": np.int64(a), "b": np.int32(b), "c": np.int64(c)})["y"]

    with Server(config) as fused, Server(config, "--no-fuse") as unfused:
        clients = fused.connect(), unfused.connect()
        for bad in ([5], [0], [0]), ([-2], [0], [0]), ([0], [-1], [0]), ([0], [0], [-6]):
            errors = []
            for client in clients:
                with pytest.raises(RpcError) as caught:
                    ask(client, *bad)
                errors.append(caught.value)
            assert errors[0].code == errors[1].code == "invalid_input"
            assert errors[0].message.endswith(errors[1].message)
        want = [table[1] + table[4], table[4] + table[0] + table[2]]
        np.testing.assert_array_equal(ask(clients[0], [-1, 4], [1, 0], [-1, 2]), want)
