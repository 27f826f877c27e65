"""Pipeline files, through `sluice check`, `explain` and `run`. The texts are model-written."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import ROOT, sluice
from models import Type, node, onnx_model, tiny_bert

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
HEAD = "inputs:\n  x: {dtype: float32, shape: [rows, 4]}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


def save(text: str | bytes, name: str = "p.yaml") -> str:
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def run(target: object, *inputs: str, **env: object) -> dict[str, list[Any]]:
    flags = [word for name in inputs or ["x.npy"] for word in ("--input", name)]
    done = sluice("run", target, *flags, "--output", "-", env=env)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    return {name: [row[name] for row in rows] for name in rows[0]}


def problems(text: str | bytes, **env: object) -> list[str]:
    """Each as "line:column: message"."""
    done = sluice("check", save(text), env=env)
    assert done.returncode == 2, done.stderr
    return re.findall(r"p\.yaml: ?(.*)", done.stderr)


def stages(target: str) -> list[dict[str, Any]]:
    done = sluice("explain", target, "--json")
    assert done.returncode == 0, done.stderr
    return list(json.loads(done.stdout)["stages"])


def test_the_documented_example() -> None:
    example = (ROOT / "docs/pipelines.md").read_text().split("```yaml\n")[1].split("```")[0]
    Path("sub").mkdir()
    users, items = np.random.default_rng(0).normal(size=(2, 12, 3)).astype(np.float32)
    np.save("sub/users.npy", users)
    np.save("sub/items.npy", items)
    np.save("ids.npy", np.array([4, 0, 2]))
    users[0] = 0
    odds = np.exp(users[[4, 0, 2]] @ items.T)
    got = run(save(example, "sub/p.yaml"), "ids.npy")
    assert got["item"] == np.argsort(-odds, kind="stable")[:, :10].tolist()
    best = np.take_along_axis(odds / odds.sum(1, keepdims=True), np.array(got["item"]), 1)
    np.testing.assert_allclose(got["probability"], best, atol=1e-6)


def test_operands_ports_and_order() -> None:
    text = """
outputs: {joined: joined, difference: difference.0, flat: flat}
nodes:
  joined: {op: concat, inputs: [halves.1, halves], axis: 1}
  difference: {op: sub, inputs: {b: halves.1, a: left.side}}
  left.side: {op: slice, input: x, starts: [0], ends: [1], axes: [1]}
  halves: {op: split, input: x, axis: 1, sizes: [1, 3]}
  flat: {op: reshape, inputs: [x, square]}
constants:
  square: {value: [0, 2, 2], dtype: int64}
"""
    assert run(save(HEAD + text)) == {
        "joined": X[:, [1, 2, 3, 0]].tolist(),
        "difference": (X[:, :1] - X[:, 1:]).tolist(),
        "flat": X.reshape(3, 2, 2).tolist(),
    }


@pytest.mark.parametrize(
    ("constant", "rows"),
    [
        ("{value: [[1, -2], [3, 4]], dtype: int8}", [[3, 4], [1, -2]]),
        ("{value: [9007199254740993, 0], dtype: int64}", [0, 9007199254740993]),
        ("{value: [1e2, -.5], dtype: float16}", [-0.5, 100]),
        ("{value: [true, 0], dtype: bool}", [False, True]),
        ("{value: [no, 'null'], dtype: string}", ["null", "no"]),
        ("{value: ['$${HOME} costs $5', '${WORD}'], dtype: string}", ["a: [b", "${HOME} costs $5"]),
        ("{file: labels.txt}", ["größer", "one"]),
    ],
)
def test_constants(constant: str, rows: list[Any]) -> None:
    save("\ufeffone\r\ngrößer", "labels.txt")
    np.save("ids.npy", np.array([1, 0]))
    text = f"""
inputs: {{ids: {{dtype: int64, shape: [n]}}}}
constants: {{table: {constant}}}
nodes: {{y: {{op: gather, inputs: [table, ids]}}}}
outputs: {{y: y}}
"""
    assert run(save(text), "ids.npy", WORD="a: [b") == {"y": rows}


SCALED = f"""{HEAD}nodes:
  a: &scale {{op: scale, input: x, factor: "${{FACTOR:-2}}", bias: 1}}
  b:
    input: a
    <<: *scale
    bias: ${{BIAS:-0}}  # größer
outputs:
  y: b
"""


def test_variables_and_merges() -> None:
    assert run(save(SCALED), FACTOR="", BIAS=None) == {"y": ((X * 2 + 1) * 2).tolist()}
    assert run(save(SCALED), FACTOR=3, BIAS=-1) == {"y": ((X * 3 + 1) * 3 - 1).tolist()}


@pytest.mark.parametrize(
    "saved",
    [
        SCALED.encode("utf-8-sig"),
        SCALED.replace("\n", "\r\n").encode("utf-16"),
        SCALED.replace("\n", "\r\n").rstrip().encode(),
        f"---\n{SCALED}---\n".encode(),
    ],
    ids=["bom", "utf16", "crlf", "markers"],
)
def test_files_as_editors_save_them(saved: bytes) -> None:
    assert run(save(saved), FACTOR=None, BIAS=None) == {"y": ((X * 2 + 1) * 2).tolist()}


def test_any_first_name_is_the_rows() -> None:
    text = """
inputs:
  a: {dtype: float32, shape: [batch, 4]}
  b: {dtype: float32, shape: [n, 4]}
nodes: {y: {op: concat, inputs: [a, b], axis: 1}}
outputs: {y: y}
"""
    assert run(save(text), "a=x.npy", "b=x.npy") == {"y": np.hstack([X, X]).tolist()}


def test_all_problems_at_once_in_order_and_without_echoes() -> None:
    text = """\
inputs:
  x: {dtype: flaot32, shape: [rows, 4]}
constants:
  w: {fiel: w.npy}
nodes:
  last: {op: softmax, input: scores.z, axsi: 1}
  scores: {op: matmul, inputs: [x, w], group: rnak}
  odd: {op: sofmax, input: scroes}
  after: {op: softmax, input: odd.anything}
outputs:
  y: last
  y: after
groups:
  rank: {batch: {max_row: 8}, queue: {when_full: rejcet}}
"""
    assert problems(text) == [
        "2:14: input 'x': unknown dtype 'flaot32'; did you mean 'float32'?",
        "4:7: constant 'w': unknown key 'fiel'; did you mean 'file'?",
        "6:30: node 'last': unknown port of node 'scores': 'z'; did you mean 'y'?",
        "6:40: node 'last': unknown key 'axsi'; did you mean 'axis'?",
        "7:47: node 'scores': 'groups' has no entry 'rnak'; did you mean 'rank'?",
        "8:13: node 'odd': unknown operator 'sofmax'; did you mean 'softmax'?",
        "8:28: node 'odd': no input, constant or node is called 'scroes'; did you mean 'scores'?",
        "12:3: duplicate key 'y'; the first is at line 11",
        "14:18: group 'rank': unknown key 'max_row'; did you mean 'max_rows'?",
        "14:50: group 'rank': unknown when_full 'rejcet'; did you mean 'reject'?",
    ]


def with_node(entry: str, rest: str = "") -> str:
    return f"{HEAD}outputs: {{y: a}}\nnodes:\n  a: {entry}\n{rest}"


def with_input(entry: str) -> str:
    return f"inputs:\n  x: {entry}\nnodes: {{a: {{op: softmax, input: x}}}}\noutputs: {{y: a}}\n"


def with_constant(entry: str) -> str:
    return with_node("{op: add, inputs: [x, c]}", f"constants:\n  c: {entry}\n")


def with_group(entry: str) -> str:
    return with_node("{op: softmax, input: x, group: g}", f"groups:\n  g: {entry}\n")


SOUND = with_node("{op: softmax, input: x}")
LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(28))
DEEPENING = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40))
ONE_PROBLEM: list[tuple[str | bytes, str]] = [
    ("", "1:1: expected a pipeline"),
    ("- a\n", "1:1: expected a pipeline"),
    ("inputs: {\n", "2:1: not valid YAML"),
    ("inputs:\n\tx: 1\n", "indent with spaces"),
    ("version:\u00a01\n" + SOUND, "no-break space"),
    (SOUND.encode() + b"name: gr\xf6\xdfe\n", "6:10: invalid trailing UTF-8"),
    (SOUND + "---\n" + SOUND, "7:1: a second YAML document"),
    (SOUND + "version: 2\n", "6:10: 'version': expected 1"),
    (SOUND + 'name: "a\\nb"\n', "6:7: a name must be"),
    (SOUND + 'name: "a\\0b"\n', "6:7: text cannot hold"),
    (SOUND + "name: !include other\n", "6:7: the tag '!include'"),
    (SOUND + "name: *nowhere\n", "6:7: no anchor &nowhere"),
    (SOUND + "name: ${UNSET}\n", "6:7: the environment variable UNSET is not set"),
    (SOUND + "name: ${UNSET:x}\n", "6:7: expected ${NAME} or"),
    (SOUND.replace("inputs", "inptus"), "1:1: unknown key 'inptus'; did you mean 'inputs'?"),
    (SOUND.replace("{y: a}", "{}"), "3:1: 'outputs' needs at least one entry"),
    (SOUND.replace("{y: a}", "{y: a.1}"), "3:14: output 'y': node 'a' has no output 1"),
    (SOUND.replace("{y: a}", "{y: x.y}"), "3:14: output 'y': input 'x' has no port 'y'"),
    (SOUND + "  x: {op: softmax, input: a}\n", "6:3: node 'x': the input at line 2 has the same"),
    (with_input("{dtype: float32}"), "2:3: input 'x': 'shape' is missing"),
    (with_input("{dtype: float32, shape: [-1]}"), "2:31: input 'x': expected a size, or a name"),
    (with_input("{dtype: float32, shape: [n, n*2]}"), "found 'n*2'"),
    (with_input(f"{{dtype: float32, shape: {[1] * 9}}}"), "9 axes"),
    (with_input("{dtype: float32, shape: [n], optional: true}"), "only an optional port"),
    (with_input("{dtype: float32, shape: [rows], rows: false}"), "a name that means the rows"),
    (with_constant("3"), "7:6: constant 'c': expected {file: PATH} or"),
    (with_constant("{value: 3}"), "'dtype' is missing"),
    (with_constant("{value: 3, file: x.npy}"), "either 'file' or 'value'"),
    (with_constant("{value: [[1], [2, 3]], dtype: int8}"), "7:20: constant 'c': this list has"),
    (with_constant("{value: [1, [2]], dtype: int8}"), "expected an integer, found a list"),
    (with_constant("{value: 128, dtype: int8}"), "128 does not fit in int8"),
    (with_constant("{value: 2, dtype: bool}"), "2 does not fit in bool"),
    (with_constant("{value: 1e5, dtype: float16}"), "1e5 does not fit in float16"),
    (with_constant("{value: 1.5, dtype: int64}"), "expected an integer, found '1.5'"),
    (with_constant("{file: gone.npy}"), "gone.npy"),
    (with_constant("{file: w.pt}"), "'.pt'"),
    (with_constant("{file: x.npy, dtype: int64}"), "holds float32, not int64"),
    (with_constant("{value: [1, 2, 3], dtype: float32}"), "5:3: node 'a': "),
    (with_node("{input: x}"), "5:3: node 'a': 'op' is missing"),
    (with_node("{op: Softmax, input: x}"), "did you mean 'softmax'?"),
    (
        with_node("{op: softmax, input: a}"),
        "5:27: a cycle, in which each node reads the next: a ->",
    ),
    (with_node("{op: neg, input: b}", "  b: {op: neg, input: a}\n"), ": a -> b -> a"),
    (with_node("{op: softmax, inputs: [x, x]}"), "5:32: node 'a': 2 inputs are given"),
    (with_node("{op: softmax, input: x, inputs: [x]}"), "either 'input' or 'inputs'"),
    (with_node("{op: add, input: x}"), "the input 'b' is missing"),
    (with_node("{op: add, inputs: {a: x, bb: x}}"), "unknown port 'bb'; did you mean 'b'?"),
    (with_node("{op: concat, inputs: [x, x]}"), "'axis' is missing"),
    (with_node("{op: reshape, input: x}"), "'shape' is missing"),
    (with_node("{op: reshape, input: x, shpae: [-1]}"), "did you mean 'shape'?"),
    (with_node("{op: reshape, inputs: [x, x], shape: [-1]}"), "also among the inputs"),
    (
        with_node("{op: softmax, input: x, axis: 1.5}"),
        "5:36: node 'a': 'axis': expected an integer",
    ),
    (with_node("{op: softmax, input: x, log: 2}"), "expected true or false"),
    (with_node("{op: softmax, input: x, axis: ${A}}"), "a variable needs quotes"),
    (with_node("{op: onnx, input: x, path: gone.onnx}"), "5:33: gone.onnx"),
    (with_node("{op: model, input: x}"), "'path' is missing"),
    (with_group("{batch: {wait: 5}}"), "7:21: group 'g': 'wait': "),
    (with_group("{cores: 3-1}"), "7:14: group 'g': 'cores': "),
    (with_group("{replicas: 0}"), "expected an integer from 1"),
    (with_group("{queue: 5}"), "'queue': expected a map"),
    ("a: " + "[" * 100_000, "nested more than 32 deep"),
    (DEEPENING, "nested more than 32 deep"),
    (LAUGHS, "aliases and variables written out"),
    ("".join(f"%TAG !t{i}! x\n" for i in range(100_000)) + "---\n", "too many %TAG"),
    (SOUND + "#" * (8 << 20), "8 MiB at most"),
]


@pytest.mark.parametrize(("text", "message"), ONE_PROBLEM, ids=[case[1] for case in ONE_PROBLEM])
def test_one_mistake_is_one_problem(text: str | bytes, message: str) -> None:
    (problem,) = problems(text, UNSET=None)
    assert message in problem


def chain(length: int, start: str) -> str:
    links = (f"  n{i}: {{op: neg, input: n{i + 1}}}\n" for i in range(length))
    last = f"  n{length}: {{op: neg, input: {start}}}\n"
    return f"{HEAD}nodes:\n{''.join(links)}{last}outputs: {{y: n0}}\n"


def test_long_chain_written_backwards() -> None:
    assert run(save(chain(30_000, "x"))) == {"y": (-X).tolist()}
    (problem,) = problems(chain(30_000, "n0"))
    assert "n0 -> ... -> n29988 ->" in problem and problem.endswith("n30000 -> n0")


def test_groups() -> None:
    nodes = with_node("{op: neg, input: b, group: two}", "  b: {op: exp, input: x, group: one}\n")
    assert [stage["name"] for stage in stages(save(nodes))] == ["one", "two"]
    listed = nodes + "groups:\n  one: {replicas: 1, batch: {wait: 1ms}}\n  two:\n  idle: {}\n"
    assert stages(save(listed))[0]["replicas"] == 1
    assert "p.yaml:10:3: group 'idle' has no nodes" in sluice("check", "p.yaml").stderr


def test_onnx_node() -> None:
    nodes = [node("Sub", "left right.1", "gap"), node("Neg", "gap", "0")]
    row: Type = (np.float32, ["n", 4])
    onnx_model("m.onnx", nodes, {"left": row, "right.1": row}, ["gap", "0"])
    text = f"""{HEAD}nodes:
  m: {{op: onnx, path: m.onnx, inputs: {{right.1: twice, left: x}}}}
  twice: {{op: scale, input: x, factor: 2}}
outputs: {{first: m, named: m.0, numbered: m.1, gap: m.gap}}
"""
    less, more = (-X).tolist(), X.tolist()
    assert run(save(text)) == {"first": less, "named": more, "numbered": more, "gap": less}
    first, second = problems(text.replace("left", "lfet").replace("m.gap", "m.gaps"))
    assert first.endswith("did you mean 'left'?") and second.endswith("did you mean 'gap'?")


def test_shipped_configs_agree_on_a_tiny_model() -> None:
    model = tiny_bert(Path("tiny").resolve())
    save("a short one\nand a text that is somewhat longer\n", "texts.txt")
    whole = (ROOT / "configs/embed.yaml").read_text()
    want = run(save(re.sub('"hf:.*"', "tiny", whole)), "texts.txt")["embedding"]
    got = run(ROOT / "configs/embed-stages.yaml", "texts.txt", MODEL=model, MAX_TOKENS=64)
    assert np.shape(want) == (2, 32)
    np.testing.assert_allclose(got["embedding"], want, atol=1e-5)
