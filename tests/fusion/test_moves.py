"""The rules for nodes that move data: each fires, has a near miss, and changes no answer."""

import json

import numpy as np
import pytest

from harness import RpcError, Server, sluice
from models import node, onnx_model
from plans import explain, nodes, ops

RNG = np.random.default_rng(3)
TYPES = ["float32", "float16", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]


def op(name, *inputs, **attributes):
    return {"op": name, "inputs": list(inputs), **attributes}


def cut(start, end, axis, step=1, **more):
    return op("slice", "x", starts=[start], ends=[end], axes=[axis], steps=[step], **more)


def write(folder, graph, shape, dtype="float32", outputs="y", constants=None, name="p"):
    groups = {n["group"]: {"replicas": 1} for n in graph.values() if "group" in n}
    config = {
        "version": 1,
        "inputs": {"x": {"dtype": dtype, "shape": list(shape)}},
        "constants": {k: {"value": v, "dtype": dtype} for k, v in (constants or {}).items()},
        "nodes": graph,
        "outputs": {f"out{i}": value for i, value in enumerate(outputs.split())},
        "groups": groups,
    }
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({key: value for key, value in config.items() if value}))
    return path


def sample(shape, dtype="float32", rows=4):
    shape = [rows if size == "rows" else size for size in shape]
    if dtype == "string":
        return RNG.integers(1000, size=shape).astype(str).astype(object)
    return (
        (RNG.normal(size=shape) * 9 + (30 if dtype == "uint8" else 0))
        .astype(np.int64)
        .astype(dtype)
    )


def outcome(client, x, pipeline=""):
    try:
        return client.infer({"x": x}, pipeline)
    except RpcError as error:
        return error.code


def assert_fusing_changes_nothing(requests):
    """`requests` maps each config to its inputs. Returns the outcomes in that order."""
    with Server(*requests) as fused, Server(*requests, "--no-fuse") as plain:
        clients, outcomes = (fused.connect(), plain.connect()), []
        for config, inputs in requests.items():
            for x in inputs:
                got, want = (outcome(client, x, config.stem) for client in clients)
                np.testing.assert_equal(got, want, err_msg=config.read_text())
                if isinstance(want, dict):
                    assert [(a.shape, a.dtype) for a in got.values()] == [
                        (a.shape, a.dtype) for a in want.values()
                    ]
                outcomes.append(got)
        return outcomes


SHAPE = ["rows", 3, 8]
CONSTANTS = {"two": 2, "two_again": 2, "three": 3, "row": [1, -2], "column": [[1], [2], [3]]}
HEADS = {"s": op("split", "x", axis=2, parts=4)}
PARTS = ["s.0", "s.1", "s.2", "s.3"]
TO_BATCH = {**HEADS, "y": op("concat", *PARTS, axis=0)}
ON_ROWS = {"s": op("split", "x", axis=0, parts=4)}
SWAP = op("transpose", "x", perm=[0, 2, 1])


def with_step(step, **more):
    return {**HEADS, "e": step, "y": op("concat", "s.0", "e", axis=1), **more}


def case(graph, left, rule, miss=None, outputs="y", shape=SHAPE):
    """The operators that are left, and a rule that fires, or that misses for that reason."""
    return graph, left.split(), rule, miss, outputs, shape


CASES = {
    "rejoined": case({**HEADS, "y": op("concat", *PARTS, axis=-1)}, "", "rejoin"),
    "rejoined, a piece read": case(
        {**HEADS, "y": op("concat", *PARTS, axis=2)}, "split", "rejoin", outputs="y s.1"
    ),
    "rejoined slices": case(
        {"a": cut(0, 3, 2), "b": cut(-5, 99, 2), "y": op("concat", "a", "b", axis=2)}, "", "rejoin"
    ),
    "restacked": case(
        {f"a{i}": cut(i, i + 1, 1, drop_axes=[1]) for i in range(3)}
        | {"y": op("stack", "a0", "a1", "a2", axis=1)},
        "",
        "rejoin",
    ),
    "rejoined halves of the rows": case(
        {"s": op("split", "x", axis=0, parts=2), "y": op("concat", "s.0", "s.1", axis=0)},
        "",
        "rejoin",
    ),
    "rejoined, two groups": case(
        {**HEADS, "y": op("concat", *PARTS, axis=2, group="g")}, "split concat", "rejoin", "groups"
    ),
    "rejoined rows": case(
        {**ON_ROWS, "y": op("concat", *PARTS, axis=0)}, "regroup", "split+concat"
    ),
    "heads into the batch": case(TO_BATCH, "regroup", "split+concat"),
    "heads into the batch and back": case(
        {
            **TO_BATCH,
            "m": op("softmax", "y"),
            "t": op("split", "m", axis=0, parts=4),
            "z": op("concat", "t.0", "t.1", "t.2", "t.3", axis=2),
        },
        "regroup softmax regroup",
        "split+concat",
        outputs="z",
    ),
    "rows into heads": case(
        {**ON_ROWS, "y": op("concat", *PARTS, axis=2)}, "regroup", "split+concat"
    ),
    "heads, a piece read": case(TO_BATCH, "split regroup", "split+concat", outputs="y s.2"),
    "stacked backwards": case(
        {**HEADS, "y": op("stack", *reversed(PARTS), axis=-1)}, "regroup", "split+concat"
    ),
    "uneven and repeated": case(
        {
            "s": op("split", "x", axis=2, sizes=[1, 0, 4, 3]),
            "y": op("concat", "s.3", "s.1", "s.0", "s.3", axis=2),
        },
        "regroup",
        "split+concat",
    ),
    "slices with steps": case(
        {"a": cut(0, 8, 2, 2), "b": cut(7, -99, 2, -2), "y": op("concat", "a", "b", axis=1)},
        "regroup",
        "split+concat",
    ),
    "slices of the rows": case(
        {"a": cut(1, 3, 0), "b": cut(0, 1, 0), "y": op("concat", "a", "b", axis=0)},
        "slice slice concat",
        "split+concat",
        "vary with the request",
    ),
    "an operator on each": case(
        {
            **HEADS,
            "a": op("gelu", "s.0"),
            "b": op("sub", "row", "s.1"),
            "c": op("scale", "s.2", factor=0.3, bias=1, bias_after=False),
            "d": op("clip", "s.3", "two", "three"),
            "y": op("concat", "d", "b", "c", "a", axis=0),
        },
        "regroup",
        "split+concat",
    ),
    "operator, result read": case(
        with_step(op("exp", "s.1")), "split exp concat", "split+concat", "also read", outputs="y e"
    ),
    "operator with a column": case(
        with_step(op("mul", "s.1", "column")), "split mul concat", "split+concat", "per column"
    ),
    "transposes cancel": case(
        {"t": SWAP, "y": op("transpose", "t", perm=[0, -1, 1])}, "", "transposes"
    ),
    "transposes merge": case({"t": SWAP, "y": op("transpose", "t")}, "transpose", "transposes"),
    "transposes, first read": case(
        {"t": SWAP, "y": op("transpose", "t", perm=[0, 2, 1])},
        "transpose",
        "transposes",
        outputs="y t",
    ),
    "transpose in place": case({"y": op("transpose", "x", perm=[0, 1, 2])}, "", "transposes"),
    "transpose of ones": case({"y": SWAP}, "", "transposes", shape=["rows", 1, 1]),
    "transposes, two groups": case(
        {"t": SWAP, "y": op("transpose", "t", group="g")},
        "transpose transpose",
        "transposes",
        "groups",
    ),
    "reshapes merge": case(
        {
            "a": op("reshape", "x", shape=[-1, 6, 4]),
            "b": op("unsqueeze", "a", axes=[1]),
            "y": op("reshape", "b", shape=[0, 0, 0, 2, 2]),
        },
        "reshape",
        "reshapes",
    ),
    "reshapes cancel": case(
        {"a": op("flatten", "x", axis=2), "y": op("reshape", "a", shape=[-1, 3, 8])}, "", "reshapes"
    ),
    "reshapes that may fail": case(
        {"a": op("reshape", "x", shape=[-1, 16]), "y": op("reshape", "a", shape=[-1, 4])},
        "reshape reshape",
        "reshapes",
        "some sizes",
    ),
    "reshapes that keep the rows": case(
        {
            "a": op("flatten", "x", axis=2),
            "n": op("neg", "a"),
            "b": op("reshape", "n", shape=[-1]),
            "y": op("reshape", "b", shape=[-1, 12]),
        },
        "flatten neg reshape reshape",
        "reshapes",
        "holds the rows",
    ),
    "stack": case(
        {
            "n": op("neg", "x"),
            "a": op("unsqueeze", "x", axes=[-3]),
            "b": op("unsqueeze", "n", axes=[1]),
            "y": op("concat", "a", "b", axis=1),
        },
        "neg stack",
        "unsqueeze+concat",
    ),
    "stack on another axis": case(
        {"a": op("unsqueeze", "x", axes=[1]), "y": op("concat", "a", "a", axis=2)},
        "unsqueeze concat",
        "unsqueeze+concat",
        "other than the joined",
    ),
    "duplicates": case(
        {
            "a": op("mul", "x", "two"),
            "b": op("mul", "x", "two_again"),
            "y": op("top_k", "a", k=2),
            "z": op("top_k", "b", k=2),
        },
        "mul top_k",
        "duplicate",
        outputs="y.values z.values z.indices",
    ),
    "duplicates, two groups": case(
        {"y": op("neg", "x"), "z": op("neg", "x", group="g")},
        "neg neg",
        "duplicate",
        "groups",
        outputs="y z",
    ),
}


def write_case(folder, name):
    graph, _, _, _, outputs, shape = CASES[name]
    operands = {value for n in graph.values() for value in n["inputs"]}
    constants = {key: value for key, value in CONSTANTS.items() if key in operands}
    stem = "".join(c if c.isalnum() else "_" for c in name)
    return write(folder, graph, shape, outputs=outputs, constants=constants, name=stem)


@pytest.mark.parametrize("name", CASES)
def test_rule(tmp_path, name):
    _, left, rule, miss, _, _ = CASES[name]
    report = explain(write_case(tmp_path, name))
    assert ops(report) == left
    assert (rule in {fusion["rule"] for fusion in report["fusions"]}) == (miss is None)
    reasons = [given["reason"] for given in report["near_misses"] if given["rule"] == rule]
    assert any(miss in reason for reason in reasons) if miss else not reasons


def test_no_case_changes_an_answer_or_an_error(tmp_path):
    outcomes = assert_fusing_changes_nothing(
        {
            write_case(tmp_path, name): [sample(shape, rows=rows) for rows in (0, 1, 4, 5, 7, 8)]
            for name, (*_, shape) in CASES.items()
        }
    )
    assert "invalid_input" in [o for o in outcomes if isinstance(o, str)]


def random_regrouping(dtype):
    """A graph, its constants and the input's shape. The larger ones are cut into many blocks."""
    shape = [int(size) for size in RNG.integers(1, 6, size=RNG.integers(1, 5))]
    shape[RNG.integers(len(shape))] *= int(RNG.choice([1, 7, 2500]))
    axis, parts = int(RNG.integers(len(shape))), int(RNG.integers(2, 5))
    joiner = str(RNG.choice(["concat", "stack"]))
    joined = int(RNG.integers(len(shape) + (joiner == "stack")))
    uneven = joiner == "concat" and joined == axis
    sizes = [
        int(RNG.integers(1, 2 * shape[axis] + 1)) if uneven else shape[axis] for _ in range(parts)
    ]
    graph, constants, pieces = {"s": op("split", "x", axis=axis, sizes=sizes)}, {}, []
    with_steps = dtype not in ("bool", "string") and RNG.random() < 0.6
    for i, part in enumerate([parts - 1, *RNG.integers(parts, size=RNG.integers(1, 5))]):
        pieces.append(f"s.{part}")
        if with_steps and RNG.random() < 0.7:
            width = sizes[part] if axis == len(shape) - 1 else shape[-1]
            constants[f"c{i}"] = (
                [i + 1, *RNG.integers(1, 9, size=width - 1).tolist()] if i % 2 else i + 1
            )
            operands = RNG.permutation([pieces[-1], f"c{i}"]).tolist()
            graph[f"e{i}"] = op(str(RNG.choice(["add", "sub", "mul", "max"])), *operands)
            pieces[-1] = f"e{i}"
    shape[axis] = sum(sizes)
    return graph | {"y": op(joiner, *pieces, axis=joined)}, constants, shape


def test_random_regroupings_on_every_type(tmp_path):
    requests = {}
    for i, dtype in enumerate([*TYPES, "string"] * 3):
        graph, constants, shape = random_regrouping(dtype)
        config = write(tmp_path, graph, shape, dtype, constants=constants, name=f"p{i}")
        assert ops(explain(config)) == ["regroup"], config.read_text()
        requests[config] = [sample(shape, dtype)]
    assert all(isinstance(o, dict) for o in assert_fusing_changes_nothing(requests))


def test_heads_move_into_the_batch_from_a_strided_source(tmp_path):
    graph = {"t": SWAP, "s": op("split", "t", axis=2, parts=4), "y": TO_BATCH["y"]}
    x = sample([37, 64, 50])
    (got,) = assert_fusing_changes_nothing({write(tmp_path, graph, ["rows", 64, 50]): [x]})
    np.testing.assert_array_equal(got["out0"], np.concatenate(np.split(x.swapaxes(1, 2), 4, 2)))


@pytest.mark.parametrize("shape", [[3, 4 * 70000], [70, 60, 4 * 128]])
def test_large_pieces_cross_many_blocks(tmp_path, shape):
    """The second result is large enough to be written past the caches."""
    x, row = sample(shape), RNG.normal(size=shape[-1] // 4).astype(np.float32)
    graph = [
        node("Split", "x", "a b c d", axis=-1),
        node("Sub", "row b", "e"),
        node("Concat", "d e a c", "y", axis=0),
        node("Concat", "c a d", "z", axis=-1),
    ]
    model = onnx_model(
        tmp_path / "m.onnx", graph, {"x": ("float32", shape)}, ["y", "z"], {"row": row}
    )
    assert ops(explain(model)) == ["regroup", "regroup"]
    with Server(model) as server:
        got = server.connect().infer({"x": x})
    a, b, c, d = np.split(x, 4, -1)
    np.testing.assert_array_equal(got["y"], np.concatenate([d, row - b, a, c]))
    np.testing.assert_array_equal(got["z"], np.concatenate([c, a, d], -1))


def test_a_piece_still_refuses_to_divide_by_zero(tmp_path):
    config = write(
        tmp_path, with_step(op("div", "two", "s.1")), SHAPE, "int32", constants={"two": 2}
    )
    assert ops(explain(config)) == ["regroup"]
    with Server(config) as server, pytest.raises(RpcError, match="division by zero"):
        server.connect().infer({"x": np.zeros((900, 3, 8), np.int32)})


@pytest.mark.parametrize(("axis", "rows"), [(0, "tied"), (1, "independent"), (2, "independent")])
def test_regrouping_keeps_rows_as_free_as_they_were(tmp_path, axis, rows):
    config = write(tmp_path, {**HEADS, "y": op("concat", "s.2", "s.0", axis=axis)}, SHAPE)
    for flags in ((), ("--no-fuse",)):
        assert explain(config, *flags)["stages"][0]["batch"]["rows"] == rows


def test_nodes_that_differ_in_a_constant_or_an_attribute_are_no_duplicates(tmp_path):
    graph = {
        "a": op("mul", "x", "two"),
        "b": op("mul", "x", "three"),
        "c": op("scale", "x", factor=2),
        "d": op("scale", "x", factor=3),
        "e": SWAP,
        "f": op("transpose", "x", perm=[1, 0, 2]),
    }
    config = write(tmp_path, graph, SHAPE, outputs="a b c d e f", constants={"two": 2, "three": 3})
    assert len(ops(explain(config))) == 6


def test_dead_nodes_are_dropped(tmp_path):
    graph = [node("Neg", "x", "y"), node("Exp", "x", "a"), node("Add", "a y", "b")]
    model = onnx_model(tmp_path / "m.onnx", graph, {"x": ("float32", SHAPE)}, ["y"])
    assert ops(explain(model)) == ops(explain(model, "--no-fuse")) == ["neg"]


def test_explain_says_which_nodes_are_views(tmp_path):
    graph = {
        "a": cut(0, 4, 2),
        "r": op("reshape", "a", shape=[-1, 4]),
        "y": op("cum_sum", "r", axis=1),
    }
    config = write(tmp_path, graph, SHAPE)
    assert [n["view"] for n in nodes(explain(config))] == ["strided", "if_contiguous", None]
    assert "a -> [rows, 3, 4], a view\n" in sluice("explain", config).stdout


def test_explain_lists_nodes_that_vanished(tmp_path):
    config = write_case(tmp_path, "rejoined")
    assert explain(config)["fusions"] == [{"rule": "rejoin", "nodes": ["s", "y"], "into": None}]
    assert "fused:\n  rejoin: s, y -> no new node\n" in sluice("explain", config).stdout
    assert 'label="rejoin:\\ns\\ny"' in sluice("explain", config, "--dot").stdout


def test_rules_can_be_left_out(tmp_path):
    config = write_case(tmp_path, "rejoined")
    without = ["--without-rule", "rejoin"]
    assert ops(explain(config, *without)) == ["regroup"]
    assert ops(explain(config, *without, "--without-rule=split+concat")) == ["split", "concat"]
    done = sluice("explain", config, "--no-fuse", "--without-rule", "rejion")
    assert done.returncode == 2 and "did you mean 'rejoin'" in done.stderr


def plan_large(folder, graph, output):
    return explain(onnx_model(folder / "m.onnx", graph, {"x0": ("float32", SHAPE)}, [output]))


def test_a_long_chain_is_listed_once(tmp_path):
    count = 5000
    graph = [
        node("Transpose", f"x{i}", f"x{i + 1}", perm=[0, 2, 1] if i % 2 else [1, 0, 2])
        for i in range(count)
    ]
    report = plan_large(tmp_path, graph, f"x{count}")
    assert ops(report) == ["transpose"]
    assert sum(len(fusion["nodes"]) for fusion in report["fusions"]) <= 2 * count


def test_deeply_nested_patterns_vanish(tmp_path):
    depth, down, up = 5000, [], []
    for i in range(depth):
        inner = f"y{i + 1}" if i + 1 < depth else f"x{depth}"
        down += [node("Transpose", f"x{i}", f"t{i}"), node("Split", f"t{i}", f"x{i + 1}", axis=1)]
        up += [node("Transpose", f"c{i}", f"y{i}"), node("Concat", inner, f"c{i}", axis=1)]
    assert ops(plan_large(tmp_path, down + up[::-1], "y0")) == []
