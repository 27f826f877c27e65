"""The `pipeline` operator, and the parameters of a file."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import plans
from checkpoints import save_safetensors
from harness import ROOT, Server, sluice
from models import node, onnx_model, tiny_bert

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
HEAD = "inputs:\n  x: {dtype: float32, shape: [rows, 4]}\n"
STEP = """\
parameters:
  factor: 2
  index: 0
inputs:
  x: {dtype: float32, shape: [n, width]}
nodes:
  y: {op: scale, input: x, factor: "${factor}", bias: "${index}"}
outputs:
  x: y
"""


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    save("step.yaml", STEP)


def save(name: str, text: str) -> str:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def using(keys: str, name: str = "p.yaml", more: str = "") -> str:
    """A file whose one node, `a` at line 4, is a pipeline."""
    body = f"nodes:\n  a: {{op: pipeline, input: x, {keys}}}\noutputs:\n  x: a\n"
    return save(name, HEAD + body + more)


def run(target: object, data: str = "x.npy", **env: object) -> dict[str, list[Any]]:
    done = sluice("run", target, "--input", data, env=env)
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    return {name: [row[name] for row in rows] for name in rows[0]}


def problems(target: str, **env: object) -> list[str]:
    done = sluice("check", target, env=env)
    assert done.returncode == 2, done.stderr
    return done.stderr.splitlines()


def only_problem(target: str, **env: object) -> str:
    (line,) = problems(target, **env)
    return line


def test_the_documented_example() -> None:
    section = (ROOT / "docs/pipelines.md").read_text().split("## Inlining")[1]
    for block in section.split("```yaml\n# ")[1:3]:
        save(*block.split("```")[0].split("\n", 1))
    matrices = np.random.default_rng(0).normal(size=(3, 4, 4)).astype(np.float32)
    save_safetensors("w.safetensors", {f"block.{i}.weight": w for i, w in enumerate(matrices)})
    want = X
    for matrix in matrices:
        want = np.tanh(want @ matrix)
    np.testing.assert_allclose(run("tower.yaml")["y"], want, atol=1e-5)


def test_rounds_feed_each_other_and_know_their_index() -> None:
    target = using("path: step.yaml, repeat: 3, parameters: {factor: 10}")
    assert run(target)["x"] == (X * 1000 + 12).tolist()
    names = [node["name"] for node in plans.nodes(plans.explain(target, "--no-fuse"))]
    assert names == ["a/0/y", "a/1/y", "a/2/y"]
    assert run("step.yaml")["x"] == (X * 2).tolist()


def test_ports_by_name_and_inputs_that_every_round_shares() -> None:
    save(
        "fibonacci.yaml",
        """
name: ignored
inputs:
  a: &any {dtype: float32, shape: any}
  b: *any
  extra: *any
nodes: {sum: {op: sum, inputs: [a, b, extra]}}
outputs: {b: sum, a: b, before: a}
""",
    )
    text = """
constants: {one: {value: 1, dtype: float32}}
nodes:
  sum: {op: neg, input: f.before}
  f: {op: pipeline, path: fibonacci.yaml, repeat: 4, inputs: {extra: one, a: x, b: x}}
outputs: {first: f, second: f.1, third: sum}
"""
    target = save("p.yaml", HEAD + text)
    want = {"first": 8 * X + 7, "second": 5 * X + 4, "third": -(3 * X + 2)}
    assert run(target) == {name: array.tolist() for name, array in want.items()}
    assert sluice("explain", target, "--yaml").stdout.splitlines()[1] == "name: p"


def test_fusion_crosses_the_border_and_rounds_share_their_weights() -> None:
    matrix = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    np.save("w.npy", matrix)
    body = "constants: {w: {file: w.npy}}\nnodes: {y: {op: matmul, inputs: [x, w]}}\n"
    save("dense.yaml", HEAD + body + "outputs: {x: y}")
    text = """nodes:
  a: {op: pipeline, path: dense.yaml, input: x, repeat: ROUNDS}
  b: {op: relu, input: a}
outputs: {y: b}"""
    reports = [plans.explain(save("p.yaml", HEAD + text.replace("ROUNDS", n))) for n in "13"]
    assert plans.ops(reports[0]) == ["linear"] and len(plans.ops(reports[1])) == 3
    assert reports[0]["memory"]["constant_bytes"] == reports[1]["memory"]["constant_bytes"]
    want = np.maximum(X @ matrix @ matrix @ matrix, 0)
    np.testing.assert_allclose(run("p.yaml")["y"], want, atol=1e-4)


def test_an_optional_input_may_be_left_out_through_two_files() -> None:
    folder = tiny_bert("bert", layers=1)
    head = """inputs:
  text: {dtype: string, shape: [rows]}
  pair: {dtype: string, shape: [rows], optional: true}
outputs: {ids: a}
"""
    tokenize = f"op: tokenize, tokenizer: {folder}/tokenizer.json"
    save("inner.yaml", head + f"nodes: {{a: {{{tokenize}, inputs: [text, pair]}}}}")
    save("middle.yaml", head + "nodes: {a: {op: pipeline, path: inner.yaml, inputs: [text, pair]}}")
    save("in.txt", "hello\n")
    lengths = []
    for inputs in ("[text]", "[text, text]", "[text, pair]"):
        body = f"nodes: {{a: {{op: pipeline, path: middle.yaml, inputs: {inputs}}}}}"
        lengths.append(len(run(save("p.yaml", head + body), "text=in.txt")["ids"][0]))
    assert lengths == [3, 5, 3]


SOURCES = """\
parameters:
  settings: {path: true, default: settings.json}
  a: {env: A, file: "${settings}", key: a, default: 4}
  b: {env: B, file: "${settings}", key: b, default: 4}
  c: {env: C, file: "${settings}", key: c, default: 4}
  d: {env: D, file: "${settings}", key: d, default: 4}
  all: ["${a}", "${b}", "${c}", "${d}"]
  step: {default: plus, choices: {plus: {op: add}, times: {op: mul}}}
inputs: {x: {dtype: float32, shape: [rows, 4]}}
constants: {row: {value: "${all}", dtype: float32}}
nodes: {y: {<<: "${step}", inputs: [x, row]}}
outputs: {y: y}
"""


def test_where_a_parameter_comes_from() -> None:
    save("lib/sources.yaml", SOURCES)
    save("lib/settings.json", '{"a": 3, "b": 3, "c": 0.5, "d": null}')
    target = using("path: lib/sources.yaml, parameters: {a: 1, step: times}")
    assert run(target, A=2, B=2, C="", d=9)["x"] == (X * [1, 2, 0.5, 4]).tolist()
    assert run("lib/sources.yaml")["y"] == (X + np.array([3, 3, 0.5, 4])).tolist()


def test_a_path_is_relative_to_whoever_wrote_it() -> None:
    text = """parameters: {row: {path: true, env: ROW, default: row.npy}}
inputs: {x: {dtype: float32, shape: [rows, 4]}}
constants: {row: {file: "${row}"}}
nodes: {y: {op: add, inputs: [x, row]}}
outputs: {y: y}"""
    save("lib/add.yaml", text)
    plain = using("path: ../lib/add.yaml", "app/plain.yaml")
    given = using("path: ../lib/add.yaml, parameters: {row: row.npy}", "app/given.yaml")
    for number, folder in enumerate(("lib", "app", "."), 1):
        np.save(f"{folder}/row.npy", np.float32(number))
    assert run(plain)["x"] == (X + 1).tolist()
    assert run(given)["x"] == (X + 2).tolist()
    assert run(plain, ROW="row.npy")["x"] == (X + 3).tolist()

    for target, number, env in ((given, 2, {}), ("lib/add.yaml", 3, {"ROW": "row.npy"})):
        printed = sluice("explain", target, "--yaml", env=env).stdout
        assert list(run(save("far/away/p.yaml", printed)).values()) == [(X + number).tolist()]


def test_a_problem_names_both_places_once() -> None:
    save("step.yaml", STEP.replace("input: x", "input: z"))
    using("path: step.yaml, repeat: 50", "middle.yaml")
    twice = "&a {op: pipeline, path: middle.yaml, input: x}\n  b: *a\n"
    assert problems(save("p.yaml", f"{HEAD}nodes:\n  a: {twice}outputs: {{x: b}}")) == [
        "step.yaml:7:25: node 'y': no input, constant or node is called 'z'; did you mean 'x'? "
        "(inlined by node 'a' at middle.yaml:4:3, index 0) (inlined by node 'a' at p.yaml:4:3)"
    ]


def test_a_later_round_checks_what_it_is_fed() -> None:
    body = "nodes: {y: {op: concat, inputs: [x, x], axis: 1}}\noutputs: {x: y}"
    save("grow.yaml", HEAD + body)
    assert only_problem(using("path: grow.yaml, repeat: 3")) == (
        "grow.yaml:2:3: input 'x': it is given float32 [rows, 8]; expected float32 [rows, 4] "
        "(inlined by node 'a' at p.yaml:4:3, index 1)"
    )


def test_wrong_nodes() -> None:
    save("square.yaml", "inputs: {x: {dtype: float32, shape: [n, m, m]}}\noutputs: {y: x}")
    save("broken.yaml", "inputs: [")
    os.mkfifo("fifo.yaml")
    cases = {
        "path: gone.yaml, input: x": "cannot open gone.yaml: No such file",
        "path: fifo.yaml, input: x": "fifo.yaml is not a regular file",
        "path: 'builtin:gone.yaml', input: x": "builtin:gone.yaml: cannot open",
        "path: broken.yaml, input: x": "broken.yaml:2:1: not valid YAML",
        "input: x": "'path' is missing",
        "path: step.yaml": "the input 'x' is missing",
        "path: step.yaml, inputs: [x, x]": "2 inputs are given, but it takes at most 1",
        "path: step.yaml, input: whole": "it is given int64 [rows, 4]; expected float32",
        "path: square.yaml, input: box": "it is given float32 [rows, 2, 3]; expected",
        "path: square.yaml, input: cube, repeat: 2": "has no output that is named as an input",
        "path: step.yaml, input: x, repeat: 0": "expected an integer from 1 to 4096, found '0'",
        "path: step.yaml, input: x, repeat: 99999999999": "from 1 to 4096, found '99999999999'",
        "path: step.yaml, input: x, parameters: [1]": "'parameters': expected a map",
        "path: step.yaml, input: x, parameters: {facter: 1}": "did you mean 'factor'?",
        "path: step.yaml, input: x, parameters: {factor: big}": "expected a number, found 'big'",
        "path: step.yaml, input: x, repeat: 2, parameters: {index: 1}": "'repeat' sets the",
    }
    text = HEAD + "  whole: {dtype: int64, shape: [rows, 4]}\n"
    text += "  box: {dtype: float32, shape: [rows, 2, 3]}\n"
    text += "  cube: {dtype: float32, shape: [rows, 3, 3]}\noutputs: {x: x}\nnodes:\n"
    text += "".join(f"  n{i}: {{op: pipeline, {keys}}}\n" for i, keys in enumerate(cases))
    found = problems(save("p.yaml", text))
    for i, message in enumerate(cases.values()):
        (line,) = [line for line in found if f"node 'n{i}'" in line]
        assert message in line
    assert len(found) == len(cases)


def test_wrong_parameters_cause_no_further_problems() -> None:
    save("s.json", '{"list": [1], "kind": "other"}')
    cases = {
        "a:": "it has no default",
        "b: {env: UNSET}": "set the environment variable UNSET",
        "c: {file: s.json, key: gone}": "s.json has no 'gone'",
        "d: {file: s.json, key: list}": "'list' must be a number, text, true or false",
        "e: {file: s.json, key: kind, choices: [x, y]}": "unknown kind 'other'; expected x or y",
        "f: {file: gone.json, key: k}": "cannot read gone.json",
        "g: {file: s.json}": "give both 'file' and 'key'",
        "h: {defalt: 1}": "did you mean 'default'?",
        "i: {default: 1, choices: 1}": "expected a list or a map",
        "j: {default: [1], path: true}": "expected a path, found a list",
        "k: 'a ${list}'": "so ${list} must be the whole value",
        "l-m: 1": "only letters, digits and _",
    }
    text = "parameters:\n  list: [1]\n" + "".join(f"  {line}\n" for line in cases) + HEAD
    text += "outputs:\n" + "".join(f"  {n}: ${{{n}}}\n  {n}2: x${{{n}}}\n" for n in "abcdefghijk")
    found = problems(save("p.yaml", text))
    for number, (line, message) in enumerate(zip(found, cases.values(), strict=True), 3):
        assert line.startswith(f"p.yaml:{number}:") and message in line
    late = HEAD + "outputs: {y: '${v}'}\nparameters: {v: x}"
    assert "must stand before the first variable" in only_problem(save("p.yaml", late), v="x")


def test_recursion_is_refused() -> None:
    using("path: ../link.yaml", "sub/q.yaml")
    Path("link.yaml").symlink_to(using("path: sub/q.yaml"))
    assert "sub/../link.yaml would be inlined into itself" in only_problem("p.yaml")
    for depth in range(17):
        using(f"path: {depth + 1}.yaml", f"{depth}.yaml")
    save("17.yaml", STEP)
    assert "files may be inlined 16 deep" in only_problem("0.yaml")
    assert run("1.yaml")["x"] == (X * 2).tolist()


def test_huge_repeats_are_refused_before_they_are_built() -> None:
    using("path: step.yaml, repeat: 1000", "c.yaml")
    using("path: c.yaml, repeat: 1000", "b.yaml")
    line = only_problem(using("path: b.yaml, repeat: 1000"))
    assert line.startswith("b.yaml:4:") and "more than 1048576 keys and values" in line


def test_a_parameter_cannot_outgrow_the_limits() -> None:
    doubling = "".join(f"  p{i + 1}: ['${{p{i}}}', '${{p{i}}}']\n" for i in range(25))
    text = "parameters:\n  p0: 1\n" + doubling + HEAD + "outputs: {x: x}"
    assert "may hold 1048576 values" in only_problem(save("p.yaml", text))


def test_rounds_whose_weights_cannot_fit_are_refused() -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if memory > 256 << 30:
        pytest.skip("NOT TESTED: this machine would need too large a model")
    table = {"w": np.zeros(memory // 4000 // 4, np.float32), "i": np.zeros(4, np.int64)}
    nodes = [node("Gather", "w i", "row"), node("Add", "x row", "y")]
    onnx_model("m.onnx", nodes, {"x": ("float32", ["rows", 4])}, ["y"], table)
    save("m.yaml", HEAD + "nodes: {m: {op: onnx, path: m.onnx, input: x}}\noutputs: {x: m}")
    assert "the rounds' weights would take" in only_problem(using("path: m.yaml, repeat: 4096"))


def test_groups() -> None:
    inner = STEP.replace("op: scale", "op: scale, group: g") + "groups: {g: {batch: {max_rows: 7}}}"
    save("step.yaml", inner)

    def stages(keys: str, groups: str = "") -> list[tuple[str, int]]:
        report = plans.explain(using(f"path: step.yaml, repeat: 3{keys}", more=groups))
        return [(stage["name"], stage["batch"]["max_rows"]) for stage in report["stages"]]

    assert stages("") == [("a/g", 7)]
    assert stages("", "groups: {a/g: {batch: {max_rows: 8}}}") == [("a/g", 8)]
    assert stages(", group: all", "groups: {all: {batch: {max_rows: 9}}}") == [("all", 9)]


TOTAL = """\
inputs:
  x: {dtype: float32, shape: [rows, 4]}
state:
  before: {dtype: float32, shape: [rows, 4], next: total}
nodes:
  total: {op: add, inputs: [before, x]}
outputs:
  x: total
"""


def streamed(target: str, messages: list[Any], *flags: str) -> Any:
    """What each of two interleaved streams gets, which must be the same."""
    with Server(target, *flags) as server:
        client = server.connect()
        replies = [[client.infer({"x": x}, stream=key)["x"] for key in "ab"] for x in messages]
    first, second = (np.concatenate(stream) for stream in zip(*replies, strict=True))
    np.testing.assert_array_equal(first, second)
    return first


@pytest.mark.parametrize("group", ["", ", group: g"])
def test_each_round_has_its_own_state(group: str) -> None:
    save("total.yaml", TOTAL)
    text = f"""inputs: {{x: {{dtype: float32, shape: [rows]}}}}
nodes:
  frames: {{op: window, input: x, size: 4}}
  a: {{op: pipeline, path: total.yaml, input: frames, repeat: 3{group}}}
outputs: {{x: a}}"""
    got = streamed(save("p.yaml", text), np.split(X.ravel(), [3, 9]))
    np.testing.assert_array_equal(got, X.cumsum(0).cumsum(0).cumsum(0))
    assert "did you mean 'frames'?" in only_problem(save("p.yaml", text.replace("t: fr", "t: f")))


def test_a_cycle_of_state_may_pass_through_an_inlined_file() -> None:
    text = TOTAL.replace("[before, x]}", "[kept, x]}\n  kept: {KEYS}")
    keys = "op: pipeline, path: step.yaml, input: before, repeat: 2"
    got = streamed(save("p.yaml", text.replace("KEYS", keys)), [X[:1], X[1:]])
    want = [np.zeros(4)]
    for row in X:
        want.append(4 * want[-1] + 1 + row)
    np.testing.assert_array_equal(got, want[1:])
