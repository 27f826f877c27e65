"""`sluice schema`, judged by the jsonschema package and compared with the loader."""

import functools
import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from harness import ROOT, sluice

once = pytest.mark.once


class AsAnEditorReads(yaml.SafeLoader):
    """Keys are text, and a `<<` that merges a variable stays a key."""

    def flatten_mapping(self, node):
        for key, value in node.value:
            if key.value != "<<" or isinstance(value, yaml.ScalarNode):
                key.tag = "tag:yaml.org,2002:str"
        super().flatten_mapping(node)


@functools.cache
def schema():
    done = sluice("schema")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def complaints(text):
    errors = Draft7Validator(schema()).iter_errors(yaml.load(text, AsAnEditorReads))
    return [f"{error.json_path}: {error.message}" for error in errors]


def check(folder, text):
    (folder / "p.yaml").write_text(text)
    return sluice("check", folder / "p.yaml")


def test_it_holds_every_operator_with_its_summary_and_defaults():
    cases = [rule for rule in schema()["definitions"]["node"]["allOf"] if "then" in rule]
    nodes = {case["if"]["properties"]["op"]["const"]: case["then"]["properties"] for case in cases}
    listed = dict(re.findall(r"^(\w+): (.*)", sluice("ops").stdout, re.M))
    assert {name: keys["op"]["description"] for name, keys in nodes.items()} == listed
    assert nodes["layer_norm"]["epsilon"]["default"] == 1e-5
    assert nodes["window"]["on_end"]["default"] == "discard"


@once
def test_it_is_a_valid_schema():
    Draft7Validator.check_schema(schema())


@once
def test_the_examples_and_the_manual_pass():
    files = [*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/**/*.yaml")]
    texts = [(path.name, path.read_text()) for path in files]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S):
            if len(re.findall(r"^(inputs|outputs):", block, re.M)) == 2:
                texts.append((page.name, block))
    assert {"bert-layer.yaml", "pipelines.md", "streams.md", "sources.md"} <= dict(texts).keys()
    assert [(name, found) for name, text in texts if (found := complaints(text))] == []


UNUSUAL = """
version: "1"
name: 7
parameters:
  k: 2
  order: [0, 1]
  node: {default: {op: relu}}
  settings: {default: {replicas: 1}}
  kind: {default: a, choices: {a: softmax, b: relu}}
  flag: {env: SLUICE_TEST_UNSET, default: no, choices: [no, yes]}
  declared: {default: {dtype: float32, shape: [rows]}}
inputs:
  x: &x {dtype: "${TYPE:-float32}", shape: [rows, "${WIDTH:-4}"], pcm: "${flag}"}
  on: {<<: *x, optional: Yes, sample_rate: "16000"}
  größe: {dtype: int64, shape: [on, größe, "3"]}
  whole: ${declared}
  anything: {dtype: bool, shape: any, rows: OFF}
constants:
  1: {value: [1e-5, -.inf, "2", 0x10], dtype: float32}
  words: {value: [[a, 1], [true, "${k}"]], dtype: string}
state:
  sum: {dtype: float32, shape: [rows, 4], initial: {value: 1, dtype: float32}, next: added}
nodes:
  added: {op: add, inputs: [x, sum]}
  number: {op: mul, input: [x, 1], group: a}
  merged: {<<: "${node}", input: x, group: b}
  whole_node: {op: "${kind}", inputs: x, axis: "${AXIS:--1}"}
  best: {op: top_k, inputs: {x: x}, k: "${k}", group: c}
  turned: {op: transpose, input: x, perm: "${order}", group: d}
  scaled: {op: scale, input: x, factor: 1e-5, bias: "+.5", bias_after: "False"}
  cut: {op: slice, inputs: [x], starts: [0], ends: ["2"], axes: [1]}
  inner: {op: pipeline, path: inner.yaml, input: x, repeat: "${k}", parameters: {by: 2}}
outputs: {1: number, merged: merged, best: best.0, inner: inner.x}
groups:
  a:
  b: {<<: "${settings}", batch: {wait: 0}, queue: }
  c: {batch: {wait: 1.5 MS, max_rows: "${k}"}, queue: {when_full: "${FULL:-reject}"}}
  d: ${settings}
plugins:
sources:
sinks: {}
"""
INNER = """
parameters: {by: , index: }
inputs: {x: {dtype: float32, shape: [rows, 4]}}
nodes: {y: {op: scale, input: x, factor: "${by}"}}
outputs: {x: y}
"""


@once
def test_it_takes_the_unusual_spellings_that_the_loader_takes(tmp_path):
    (tmp_path / "inner.yaml").write_text(INNER)
    done = check(tmp_path, UNUSUAL)
    assert done.returncode == 0, done.stderr
    assert complaints(UNUSUAL) == complaints(INNER) == []


SOUND = """
version: 1
parameters: {p: {default: 1}}
inputs: {x: {dtype: float32, shape: [rows, 4]}}
constants: {c: {value: 1, dtype: float32}}
state: {s: {dtype: float32, shape: [rows, 4], next: sum}}
nodes:
  sum: {op: add, inputs: [x, s]}
  best: {op: top_k, input: sum, k: 2, group: g}
  frames: {op: window, input: x, size: 2, on_end: pad}
  y: {op: scale, input: x, factor: 0.5, bias_after: true}
outputs: {best: best}
groups: {g: {batch: {wait: 2ms}, queue: {when_full: block}, replicas: 1}}
sources: {source: {kind: stdin}}
sinks: {sink: {kind: file, path: out.jsonl}}
"""


@once
def test_the_file_that_the_mistakes_start_from_is_sound(tmp_path):
    assert (check(tmp_path, SOUND).returncode, complaints(SOUND)) == (0, [])


@once
@pytest.mark.parametrize(
    ("right", "wrong", "where"),
    [
        ("version: 1", "version: 2", "$.version"),
        ("outputs: {best: best}", "", "$"),
        ("outputs: {best: best}", "outputs: {}", "$.outputs"),
        ("{default: 1}", "{file: a.json}", "$.parameters.p"),
        ("x: {dtype: float32, ", "x: {dtype: float, ", "$.inputs.x.dtype"),
        ("x: {dtype: float32, ", "x: {", "$.inputs.x"),
        ("[rows, 4]}}", "[-1, 4]}}", "$.inputs.x.shape"),
        ("{value: 1, dtype: float32}", "{value: 1}", "$.constants.c"),
        ("{value: 1, dtype: float32}", "c.npy", "$.constants.c"),
        ("{value: 1, ", "{value: 1, file: c.npy, ", "$.constants.c"),
        (", next: sum", "", "$.state.s"),
        ("op: add", "op: Add", "$.nodes.sum.op"),
        ("op: add, ", "", "$.nodes.sum"),
        ("[x, s]", "[x, s, c]", "$.nodes.sum.inputs"),
        ("[x, s]", "{left: x, right: s}", "$.nodes.sum.inputs"),
        ("[x, s]", "[x, s], input: x", "$.nodes.sum"),
        ("k: 2", "k: many", "$.nodes.best.k"),
        ("size: 2, ", "", "$.nodes.frames"),
        ("size: 2", "size: 2.5", "$.nodes.frames.size"),
        ("on_end: pad", "on_end: fill", "$.nodes.frames.on_end"),
        ("factor: 0.5", "facter: 0.5", "$.nodes.y"),
        ("factor: 0.5", "factor: half", "$.nodes.y.factor"),
        ("bias_after: true", "bias_after: 1", "$.nodes.y.bias_after"),
        ("wait: 2ms", "wait: 2", "$.groups.g.batch.wait"),
        ("replicas: 1", "replicas: 0", "$.groups.g.replicas"),
        ("replicas: 1", "cores: all", "$.groups.g.cores"),
        ("kind: stdin", "kind: stdout", "$.sources.source.kind"),
        (", path: out.jsonl", "", "$.sinks.sink"),
    ],
)
def test_it_refuses_a_mistake_as_the_loader_does(tmp_path, right, wrong, where):
    assert SOUND.count(right) == 1
    text = SOUND.replace(right, wrong)
    assert check(tmp_path, text).returncode == 2
    assert {found.partition(": ")[0] for found in complaints(text)} == {where}


@once
def test_only_a_file_with_plugins_may_name_other_operators():
    text = SOUND.replace("op: add", "op: mine, strength: 3")
    assert complaints(text)
    assert complaints(f"plugins: [libmine.so]{text}") == []
    assert complaints(f"plugins: [libmine.so]{text}".replace("factor", "facter"))


def parts(part):
    """A schema and its alternatives, with references followed."""
    if "$ref" in part:
        part = schema()["definitions"][part["$ref"].rpartition("/")[2]]
    yield part
    for inner in [*part.get("allOf", []), *part.get("anyOf", [])]:
        if "if" not in inner:
            yield from parts(inner)
    if "then" in part:
        yield from parts(part["then"])


def closed_maps(part, path=()):
    """The path and the keys of each map that the schema spells out by hand."""
    for each in parts(part):
        if each.get("additionalProperties") is False:
            yield path, each["properties"]
            for key, inner in each["properties"].items():
                yield from closed_maps(inner, (*path, key))
        elif isinstance(each.get("additionalProperties"), dict):
            yield from closed_maps(each["additionalProperties"], (*path, "*"))


def loader_expects(folder, path, value):
    """The words that the loader lists when it meets `value`, which holds zzzzzz, at `path`."""
    config = yaml.safe_load(SOUND)
    config["constants"]["c"] = {"file": "c.npy"}
    at = config
    for key in path[:-1]:
        at = at[next(iter(at))] if key == "*" else at.setdefault(key, {})
    if not path:
        config |= value
    elif path[-1] == "*":
        next(iter(at.values())).update(value)
    else:
        at[path[-1]] = value
    log = check(folder, json.dumps(config)).stderr
    listed = re.search(r"'zzzzzz'; expected (.*)", log)
    assert listed, f"{path}: {log}"
    return set(re.split(", | or ", listed[1]))


@once
def test_it_has_the_same_keys_and_choices_as_the_loader(tmp_path):
    maps = dict(closed_maps(schema()))
    assert {(), ("parameters", "*"), ("groups", "*", "queue")} <= maps.keys()
    for path, keys in maps.items():
        assert set(keys) == loader_expects(tmp_path, path, {"zzzzzz": 1}), path
    for *path, key in [
        ("inputs", "*", "dtype"),
        ("constants", "*", "format"),
        ("groups", "*", "precision"),
        ("groups", "*", "queue", "when_full"),
    ]:
        (choices,) = (part["enum"] for part in parts(maps[tuple(path)][key]) if "enum" in part)
        assert set(choices) == loader_expects(tmp_path, (*path, key), "zzzzzz")
    node = schema()["definitions"]["node"]["allOf"]
    (add,) = (case["then"] for case in node if '"const": "add"' in json.dumps(case["if"]))
    assert set(add["properties"]) == loader_expects(tmp_path, ("nodes", "*"), {"zzzzzz": 1})
