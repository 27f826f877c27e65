"""The operators that move data, over the socket, against ONNX Runtime and NumPy.

Such an operator does the same whatever the elements are. So the reference moves the elements'
numbers once, and that gives the expected result in every type.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import yaml
from numpy.typing import NDArray

from harness import Client, RpcError, Server, sluice
from models import node, onnx_model

MAX, MIN = 2**63 - 1, -(2**63)
TYPES = [np.dtype(t) for t in ("float32", "float16", ml_dtypes.bfloat16, "float64", "bool", object)]
TYPES += [np.dtype(t) for t in ("int8", "int16", "int32", "int64", "uint8")]
# Whether shapes are symbolic, and whether parameters arrive only with the request.
MODES = ["fixed", "symbolic", "symbolic_late"]


class Case(NamedTuple):
    op: str
    shapes: list[tuple[int, ...]]  # of the data operands, which come first
    parameters: tuple[Any, ...]  # None where one is left out
    attributes: dict[str, Any]
    outputs: int

    def __str__(self) -> str:
        return f"{self.op}{self.shapes}{self.parameters}{self.attributes}"[:90]


def case(op: str, shapes: Any, *parameters: Any, outputs: int = 1, **attributes: Any) -> Case:
    return Case(
        op, shapes if isinstance(shapes, list) else [shapes], parameters, attributes, outputs
    )


def i32(values: Any) -> NDArray[Any]:
    return np.array(values, np.int32)


def indices(size: int, *shape: int) -> NDArray[Any]:
    return np.random.default_rng(size).integers(-size, size, shape)


MOVING = [
    case("Identity", (2, 3)),
    case("Identity", ()),
    case("Reshape", (2, 3, 4), [0, -1]),
    case("Reshape", (2, 3, 4), [4, 1, -1, 2]),
    case("Reshape", (1, 1), []),
    case("Reshape", (0, 3, 4), [-1, 6]),
    case("Reshape", (0, 3, 4), [3, 4, 0], allowzero=1),
    *(case("Flatten", (2, 3, 4), axis=axis) for axis in (0, 2, 3, -3)),
    case("Flatten", (2, 0, 4)),
    case("Squeeze", (1, 3, 1, 2)),
    case("Squeeze", (1, 3, 1, 2), [-2]),
    case("Unsqueeze", (3, 2), [-1, 0, 2]),
    case("Unsqueeze", (), [0]),
    case("Transpose", (2, 3, 4)),
    case("Transpose", (37, 70), perm=[1, 0]),
    case("Transpose", (2, 5, 3, 32), perm=[0, 2, 1, 3]),
    case("Transpose", (2, 0, 3), perm=[1, 2, 0]),
    case("Concat", [(2, 3)], axis=0),
    case("Concat", [(2, 3), (2, 3)], axis=0),
    case("Concat", [(2, 3, 2), (2, 0, 2), (2, 1, 2)], axis=-2),
    case("Concat", [(0, 3), (0, 1)], axis=1),
    case("Split", (2, 7), [3, 0, 4], axis=-1, outputs=3),
    case("Split", (7, 2), num_outputs=3, outputs=3),
    case("Split", (0, 4), axis=1, num_outputs=2, outputs=2),
    case("Slice", (4, 5), [1, -4], [3, MAX]),
    case("Slice", (4, 5, 6), i32([0, 1]), i32([9, -1]), i32([-1, 0]), i32([2, 1])),
    case("Slice", (4, 5), [-1, 9], [MIN, 0], None, [-1, -2]),
    case("Slice", (4, 5), [MIN], [MAX], [1], [MAX]),
    case("Slice", (4, 5), [3], [1], [1]),
    case("Slice", (4, 5), [4], [9]),
    case("Slice", (0, 5), [-1], [MIN], [1], [-1]),
    *(case("Gather", (3, 4, 5), indices(3, 2, 3), axis=axis) for axis in (0, 1, -1)),
    *(case("Gather", (3, 4, 5), -2, axis=axis) for axis in (0, 1, 2)),
    case("Gather", (9, 40), i32(indices(9, 300))),
    case("Gather", (3, 4), [], axis=1),
    case("Gather", (0, 4), [1], axis=1),
    *(case("GatherElements", (3, 4, 5), indices(3, 3, 2, 4), axis=axis) for axis in (0, 1, -1)),
    case("GatherElements", (3, 2), i32(indices(2, 3, 7)), axis=1),
    case("GatherElements", (3, 2), indices(2, 3, 0), axis=1),
    *(case("GatherND", (3, 4, 5), indices(3, 2, 6, depth)) for depth in (1, 2, 3)),
    case("GatherND", (3, 4, 5), indices(4, 3, 6, 1), batch_dims=1),
    case("GatherND", (3, 4, 5), indices(5, 3, 4, 1), batch_dims=2),
    case("GatherND", (3, 4), [2, -1]),
    case("Expand", (3, 1), [2, 1, 70]),
    case("Expand", (2, 1, 3), [4, 1]),
    case("Expand", (), [2, 2]),
    case("Expand", (1, 3), [0, 1]),
    case("Tile", (2, 3), [2, 3]),
    case("Tile", (2, 1, 2, 1, 1, 2, 1, 2), [2, 2, 1, 3, 1, 2, 1, 2]),
    case("Tile", (2, 3), [1, 0]),
    case("Trilu", (4, 4)),
    *(case("Trilu", (2, 3, 5), k, upper=up) for k in (-9, -1, 2, 9) for up in (0, 1)),
    case("Trilu", (2, 0, 3), 1),
    *(case("DepthToSpace", (2, 18, 2, 5), blocksize=3, mode=mode) for mode in ("DCR", "CRD")),
    case("DepthToSpace", (0, 4, 1, 1), blocksize=2),
    case("SpaceToDepth", (2, 3, 4, 6), blocksize=2),
]

DESCRIBING = [
    case("Shape", (2, 0, 4)),
    case("Shape", (2, 3, 4), start=-2, end=9),
    case("Shape", (2, 3, 4), start=2, end=1),
    case("Shape", ()),
    case("Size", (2, 3, 4)),
    case("Size", ()),
    case("ConstantOfShape", [], [2, 35]),
    case("ConstantOfShape", [], [], value=np.array([True])),
    case("ConstantOfShape", [], [3, 0], value=np.array([7], np.uint8)),
    case("ConstantOfShape", [], [3, 9], value=np.array([MIN])),
    case("ConstantOfShape", [], [40], value=np.array([-1.5], np.float16)),
    case("Range", [], 3, 10, 3),
    case("Range", [], 3, 3, 1),
    case("Range", [], *i32([10, 4, -2])),
    case("Range", [], *np.array([-30000, 30000, 9000], np.int16)),
    case("Range", [], *np.array([1, -1, -0.25], np.float32)),
    case("Range", [], 0.5, 3.0, 0.75),
    case("Range", [], 5.0, 1.0, 1.0),
]

# Where ONNX Runtime has no kernel or no answer; the results are element numbers, from 1.
BY_DEFINITION: list[tuple[Case, Any]] = [
    (case("Reshape", (0, 3, 8), [0, 0, -1, 2]), np.zeros((0, 3, 4, 2))),
    (case("Slice", (3,), [2], [MIN], [0], [MIN]), [3]),
    (case("Slice", (3,), [-9], [MIN], [0], [-1]), [1]),
    (case("Trilu", (2, 2), MAX, upper=0), [[1, 2], [3, 4]]),
    (case("Trilu", (2, 2), MIN, upper=0), [[0, 0], [0, 0]]),
    (
        case("SpaceToDepth", (1, 2, 2, 2), blocksize=2, mode="CRD"),
        np.arange(1, 9).reshape(1, 8, 1, 1),
    ),
    (case("Range", [], MIN, MAX, MAX), [MIN, -1, MAX - 1]),
    (case("Range", [], MAX, MIN, MIN), [MAX, -1]),
    (case("Range", [], *np.array([250, 255, 3], np.uint8)), [250, 253]),
    (case("Range", [], *np.array([1, 2, 0.5], np.float16)), [1, 1.5]),
]

REFUSED = [
    (
        case("Gather", (3, 4), [0, 4], axis=1),
        "index 4 is out of range for axis 1; expected -4 to 3",
    ),
    (case("Gather", (3, 4), -4), "index -4 is out of range for axis 0; expected -3 to 2"),
    (case("Gather", (3, 4), [MIN]), f"index {MIN} is out of range"),
    (case("Gather", (0, 4), [0]), "axis 0 is empty"),
    (case("GatherElements", (3, 4), i32([[3]])), "index 3 is out of range"),
    (case("GatherElements", (3, 4), [[0] * 5]), "exceed the data's"),
    (case("GatherND", (3, 4), [[0, 1], [2, 4]]), "index 4 is out of range for axis 1"),
    (case("GatherND", (3, 4), [[0, 0, 0]]), "each tuple"),
    (case("GatherND", (3, 4), [[0], [0]], batch_dims=1), "equal batch axes"),
    (case("Reshape", (2, 3), [4, -1]), "cannot reshape [2, 3] to [4, -1]"),
    (case("Reshape", (2, 3), [-1, -1]), "a single -1"),
    (case("Reshape", (2, 3), [2, 3, 0]), "no axis to copy"),
    (case("Reshape", (2, 3), [2**62 + 3, 4, 2**63 // 2]), "elements differ"),
    (case("Reshape", (1,), [1] * 9), "at most 8 numbers"),
    (case("Reshape", (0,), [0, 2**40, 2**40]), "too large"),
    (case("Squeeze", (2, 3), [1]), "cannot remove axis 1 of [2, 3]"),
    (case("Unsqueeze", (2, 3), [0, -4]), "names axis 0 twice"),
    (case("Unsqueeze", (2, 3), [3]), "axis 3 is out of range"),
    (case("Split", (6,), [2, 3], outputs=2), "adds up to 5, but axis 0 has size 6"),
    (case("Split", (6,), [7, -1], outputs=2), "no negative number"),
    (case("Split", (6,), [6], outputs=2), "a size for each output"),
    (case("Slice", (6,), [0], [1], [0], [0]), "'steps' holds 0"),
    (case("Slice", (6,), [0], [1, 1]), "expected equally many"),
    (case("Slice", (6,), [0, 0], [1, 1]), "axis 1 is out of range"),
    (case("Expand", (2, 3), [2]), "do not broadcast"),
    (case("Expand", (1,), [-1]), "no negative number"),
    (case("Expand", (1,), [2**32, 2**32]), "too large"),
    (case("Tile", (2, 3), [2]), "one for each axis"),
    (case("Tile", (4,), [2**62]), "too large"),
    (
        case("DepthToSpace", (1, 6, 1, 1), blocksize=2),
        "axis 1 of [1, 6, 1, 1] must be a multiple of 4",
    ),
    (
        case("SpaceToDepth", (1, 1, 2, 3), blocksize=2),
        "axis 3 of [1, 1, 2, 3] must be a multiple of 2",
    ),
    (case("OneHot", (2,), -1, [0, 1]), "no negative number"),
    (case("OneHot", (2,), [2, 2], [0, 1]), "'depth' has shape [2]; expected [1]"),
    (case("OneHot", (2,), 2, [1]), "'values' has shape [1]; expected [2]"),
    (case("OneHot", (2,), MAX, [0, 1]), "too large"),
    (case("ConstantOfShape", [], [2**32, 2**32]), "too large"),
    (case("Range", [], 0, 1, 0), "'delta' is 0"),
    (case("Range", [], MIN, MAX, 1), "too large"),
    (case("Range", [], 0.0, math.nan, 1.0), "expected a finite number"),
]

# The operators and attributes that only a pipeline file can name. `x` has shape [rows, 2, 3].
PIPELINE = """
version: 1
inputs:
  x: {dtype: float32, shape: [rows, 2, 3]}
  ids: {dtype: int32, shape: [rows, 2]}
constants:
  table: {value: [[1, 2], [3, 4], [5, 6]], dtype: float32}
  words: {file: words.txt}
nodes:
  turned: {op: transpose, input: x, perm: [0, -1, -2]}
  back: {op: transpose, input: turned, perm: [0, 2, 1]}
  first: {op: stack, inputs: [x, back], axis: 0}
  last: {op: stack, inputs: [x, x, back], axis: -1}
  dropped: {op: slice, input: x, axes: [1, 2], starts: [-1, 0], ends: [2, 1], drop_axes: [1]}
  thirds: {op: split, input: x, axis: 2, parts: 3}
  uneven: {op: split, input: x, axis: -1, sizes: [1, 2]}
  vectors: {op: lookup_table, inputs: [table, ids], padding_index: 1}
  names: {op: lookup_table, inputs: [words, ids], padding_index: 1}
outputs:
  first: first
  last: last
  dropped: dropped
  third: thirds.2
  rest: uneven.1
  vectors: vectors
  names: names
"""


def numbered(c: Case) -> list[NDArray[Any]]:
    """The data operands, each element holding its own number. 0 is left for blanks."""
    arrays, first = [], 1
    for shape in c.shapes:
        arrays.append(np.arange(first, first + math.prod(shape)).reshape(shape))
        first += math.prod(shape)
    return arrays


def as_type(numbers: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    numbers = np.asarray(numbers)
    if dtype.kind == "O":
        texts = [f"é{n}" if n else "" for n in numbers.ravel()]
        return np.array(texts, object).reshape(numbers.shape)
    return np.asarray(numbers % 3 == 1 if dtype.kind == "b" else numbers).astype(dtype)


def parameters(c: Case) -> dict[str, NDArray[Any]]:
    arrays = {f"p{i}": np.asarray(p) for i, p in enumerate(c.parameters) if p is not None}
    return {name: a if a.size else a.astype(np.int64) for name, a in arrays.items()}


def types_of(c: Case) -> list[np.dtype[Any]]:
    return TYPES if c.shapes else TYPES[:1]


def inputs_of(c: Case, mode: str, types: list[np.dtype[Any]]) -> dict[str, NDArray[Any]]:
    data = {f"x{i}_{t}": as_type(x, t) for t in types for i, x in enumerate(numbered(c))}
    return {**data, **parameters(c)} if "late" in mode else data or {"unread": np.zeros(1)}


def write_model(path: Path, c: Case, mode: str, types: list[np.dtype[Any]]) -> Path:
    """One node for each type."""
    given = ["" if p is None else f"p{i}" for i, p in enumerate(c.parameters)]
    nodes = [
        node(
            c.op,
            [f"x{i}_{t}" for i in range(len(c.shapes))] + given,
            [f"y{i}_{t}" for i in range(c.outputs)],
            **c.attributes,
        )
        for t in types
    ]
    inputs = {
        name: (x.dtype, [f"n{size}" if "symbolic" in mode else size for size in x.shape])
        for name, x in inputs_of(c, mode, types).items()
    }
    outputs = [name for n in nodes for name in n.output]
    return onnx_model(
        path, nodes, inputs, outputs, {} if "late" in mode else parameters(c), opset=18
    )


def reference(folder: Path, c: Case) -> list[NDArray[Any]]:
    types = [np.dtype("float32" if "Depth" in c.op else "int64")]  # as it has kernels
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        write_model(folder / "m.onnx", c, "late", types), options
    )
    results = session.run(None, inputs_of(c, "late", types))
    return [y.astype(np.int64) if "Depth" in c.op else y for y in results]


ANSWERED = [*MOVING, *DESCRIBING, *(c for c, _ in BY_DEFINITION)]


@pytest.fixture(scope="module")
def client(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Client]:
    folder = tmp_path_factory.mktemp("models")
    targets = [
        write_model(folder / f"{mode}{i}.onnx", c, mode, types_of(c))
        for i, c in enumerate(ANSWERED)
        for mode in MODES
    ]
    targets += [
        write_model(folder / f"refused{i}.onnx", c, "symbolic_late", TYPES[:1])
        for i, (c, _) in enumerate(REFUSED)
    ]
    (folder / "words.txt").write_text("zero\none\ntwo\n")
    (folder / "config.yaml").write_text(PIPELINE)
    with Server(*targets, folder / "config.yaml") as server:
        yield server.connect()


def assert_same(got: NDArray[Any], want: NDArray[Any], what: str = "") -> None:
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    assert got.tolist() == want.tolist(), what


@pytest.mark.parametrize("index", range(len(ANSWERED)), ids=[str(c) for c in ANSWERED])
def test_result_in_every_type_however_much_is_planned(
    client: Client, tmp_path: Path, index: int
) -> None:
    c = ANSWERED[index]
    stated = [result for other, result in BY_DEFINITION if other is c]
    if stated:
        wanted = [np.array(stated[0], np.int64 if c.shapes else parameters(c)["p0"].dtype)]
    else:
        wanted = reference(tmp_path, c)
    moves = not any(other is c for other in DESCRIBING) and c.shapes
    for mode in MODES:
        got = client.infer(inputs_of(c, mode, types_of(c)), f"{mode}{index}")
        for t in types_of(c):
            for i, want in enumerate(wanted):
                assert_same(got[f"y{i}_{t}"], as_type(want, t) if moves else want, f"{mode} {t}")


@pytest.mark.parametrize("index", range(len(REFUSED)), ids=[str(c) for c, _ in REFUSED])
def test_bad_operands_fail_their_request(client: Client, index: int) -> None:
    c, reason = REFUSED[index]
    with pytest.raises(RpcError) as failure:
        client.infer(inputs_of(c, "late", TYPES[:1]), f"refused{index}")
    assert reason in failure.value.message
    assert failure.value.code == ("too_large" if reason == "too large" else "invalid_input")


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_operators_of_pipeline_files(client: Client, rows: int) -> None:
    x = np.arange(rows * 6, dtype=np.float32).reshape(rows, 2, 3)
    ids = np.arange(rows * 2, dtype=np.int32).reshape(rows, 2) % 3
    wanted = {
        "first": np.stack([x, x]),
        "last": np.stack([x, x, x], -1),
        "dropped": x[:, -1, :1],
        "third": x[..., 2:],
        "rest": x[..., 1:],
        "vectors": np.array([[1, 2], [0, 0], [5, 6]], np.float32)[ids],
        "names": np.array(["zero", "", "two"], object)[ids],
    }
    got = client.infer({"x": x, "ids": ids}, "config")
    for name, want in wanted.items():
        assert_same(got[name], want, name)


@pytest.mark.parametrize("bad", [-1, 3])
def test_an_id_outside_the_table_fails_its_request(client: Client, bad: int) -> None:
    with pytest.raises(RpcError, match=f"invalid_input: .*id {bad} is out .* expected 0 to 2"):
        client.infer({"x": np.zeros((1, 2, 3), np.float32), "ids": i32([[0, bad]])}, "config")


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"op": "transpose", "perm": [0, 0]}, "'perm' names axis 0 twice"),
        ({"op": "transpose", "perm": [0]}, "'perm' names 1 axes"),
        ({"op": "unsqueeze", "axes": list(range(7))}, "9 axes; the limit is 8"),
        ({"op": "depth_to_space", "blocksize": 0}, "'blocksize' is 0"),
        ({"op": "space_to_depth", "blocksize": 2}, "expected [images, channels"),
        ({"op": "flatten", "axis": 3}, "expected -2 to 2"),
        ({"op": "concat", "inputs": ["x", "z"], "axis": 0}, "expected equal shapes, but for"),
        ({"op": "stack", "inputs": ["x", "z"]}, "expected equal shapes"),
        ({"op": "split", "axis": 1, "parts": 4}, "cannot cut axis 1 of size 5 into 4"),
        ({"op": "split", "axis": 1, "parts": 2, "sizes": [2, 3]}, "not both"),
        ({"op": "split", "axis": 1}, "number of outputs"),
        ({"op": "slice", "starts": [0], "ends": [1], "drop_axes": [1]}, "which is not sliced"),
        ({"op": "slice", "axes": [1], "starts": [0], "ends": [2], "drop_axes": [1]}, "size 1"),
    ],
)
def test_bad_nodes_are_refused_at_load(tmp_path: Path, spec: dict[str, Any], reason: str) -> None:
    inputs = {n: {"dtype": "float32", "shape": ["rows", size]} for n, size in (("x", 5), ("z", 4))}
    nodes = {"n": {"inputs": ["x"], **spec}}
    path = tmp_path / "bad.yaml"
    path.write_text(
        yaml.dump({"version": 1, "inputs": inputs, "nodes": nodes, "outputs": {"y": "n"}})
    )
    done = sluice("check", path)
    assert done.returncode == 2
    assert reason in done.stdout + done.stderr
