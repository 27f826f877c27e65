"""Every bridge, in every type that it declares, against the CPU, on every device that was found.

SLUICE_CASES keeps only the cases whose names match it, for a closer look at one that fails:
SLUICE_CASES='^top_k int64' pytest tests/devices/test_conformance.py -k 'agrees and opencl'
With it, a device with static shapes gets requests of all sizes too, so SLUICE_CASES=. is thorough.
"""

import functools
import itertools
import os
import re
from typing import NamedTuple

import accelerators
import cases_fused
import cases_math
import cases_moves
import cases_nn
import pytest
from fillings import FLOATS, IDS
from sheets import Request, Sheet, Source

import plans
from harness import Server

ONLY = os.environ.get("SLUICE_CASES", "")
REQUESTS = (Request(7, 5), Request(7, 5, hard=True), Request(0, 5), Request(1), Request(19, 3))
TEXT_LENGTHS = (*REQUESTS[:4], Request(2, 70), Request(2, 70, hard=True))
USUAL_TYPES = {"float32", "float16", "int8", "int16", "int32", "int64"}


class Family(NamedTuple):
    makers: tuple
    fused: bool = False
    requests: tuple[Request, ...] = REQUESTS
    rows: str = "independent"  # which lets a device with static shapes pad them


FAMILIES = {
    "moves": Family((cases_moves.cases,)),
    "math": Family((cases_math.cases,)),
    "nn": Family((cases_nn.cases,)),
    "across_rows": Family(
        (cases_moves.across_rows, cases_math.across_rows, cases_nn.across_rows), rows="tied"
    ),
    "fused": Family((cases_fused.cases,), fused=True),
    "attention": Family((cases_fused.padded_attention,), True, TEXT_LENGTHS),
    "encoders": Family((cases_fused.packed_attention,), True, TEXT_LENGTHS),
}
# Small enough for the sanitizers: each of these families' operators once, in one type or another.
SAMPLED = {"sample": ("moves", "math", "nn"), "fused_sample": ("fused", "attention", "encoders")}

# What both back ends must run, in each of USUAL_TYPES in which the CPU does.
REQUIRED = """lookup_table gather slice stack scale split concat transpose reshape flatten squeeze
    unsqueeze cast add sub mul div pow min max neg abs sqrt reciprocal exp log erf tanh sigmoid relu
    clip where matmul softmax top_k layer_norm gelu pool attention elementwise regroup linear
    product add_layer_norm lookup_sum softmax_top_k"""
# By back end: operators, the types in which they stay on the CPU, and why that is right.
EXCUSED = {
    "opencl": [],
    "openvino": [
        ("div", "int32 int64", "OpenVINO divides them as float32"),
        ("pow", "int8 int16 int32 int64", "its powers are float32, and do not wrap"),
        ("matmul product", "int16 int32 int64", "it sums in float32"),
    ],
}
# By back end: the only reasons, beside its table, for which a case may stay on the CPU.
LIMITS = {
    "opencl": ["scaling integers by a fraction needs float64"],
    "openvino": [
        "one of its values is always empty",
        "the device would scale its integers by a fraction in float32",
    ],
}
# Their result's type is not that of their data.
CONVERTING = """cast equal less less_or_equal greater greater_or_equal is_nan is_inf key_bias
    kept_tokens shape size"""


@functools.cache
def cases_of(name):
    """Types beyond the usual ones are tried where some bridge declares them."""
    declared = (accelerators.bridges(backend).values() for backend in accelerators.BACKENDS)
    types = USUAL_TYPES.union(*(bridge["types"] for bridge in itertools.chain(*declared)))
    cases = itertools.chain(*(make() for make in FAMILIES[name].makers))
    return [case for case in cases if case.dtype in types and re.search(ONLY, case.name)]


def sample(names):
    by_op = {}
    for case in itertools.chain(*map(cases_of, names)):
        by_op.setdefault(case.op, []).append(case)
    return [cases[index % len(cases)] for index, cases in enumerate(by_op.values())]


def key_of(node):
    return re.match(r"c\d+", node["name"])[0]


def is_ruled_out(node, device):
    bridge = accelerators.bridges(device.backend).get(accelerators.bridge_name(node))
    if not bridge:
        return node["declined"] == f"{device.name} has no bridge for {node['op']}"
    lacking = re.fullmatch(rf"{device.name} has no {node['op']} in (\w+)", node["declined"] or "")
    return (
        lacking[1] not in bridge["types"] if lacking else node["declined"] in LIMITS[device.backend]
    )


class Trial:
    """One sheet, with its plans and the CPU's answers, each worked out once."""

    def __init__(self, name, folders):
        family = FAMILIES[SAMPLED.get(name, [name])[0]]
        cases = sample(SAMPLED[name]) if name in SAMPLED else cases_of(name)
        self.sheet, self.folders, self.rows = Sheet(cases, family.fused), folders, family.rows
        self.requests = family.requests[1:3] if name in SAMPLED else family.requests
        self.flags = ("--no-tune",) if family.fused else ("--no-fuse", "--no-tune")
        self.path = functools.cache(self._path)
        self.plan = functools.cache(self._plan)
        self.answers = functools.cache(self._answers)

    def _path(self, device_name):
        return self.sheet.write(self.folders.mktemp("sheet"), device_name)

    def _plan(self, device):
        return accelerators.explain(self.path(device.name), *self.flags, env=device.env)

    def _answers(self, device):
        # With static shapes, each further size would compile the whole sheet again.
        requests = self.requests[:3] if device.static_shapes and not ONLY else self.requests
        with Server(self.path(device.name), *self.flags, env=device.env) as server:
            client = server.connect()
            answers = {request: client.infer(self.sheet.inputs(request)) for request in requests}
        accelerators.assert_no_fault(server)
        return answers

    def misplaced(self, device):
        """Cases that are not on the device, though neither its table nor LIMITS rules them out."""
        declined = set()
        for node in accelerators.left_behind(self.plan(device)):
            declined.add(key_of(node))
            if not is_ruled_out(node, device):
                name = self.sheet.cases[key_of(node)].name
                yield f"{name}: {node['op']} is on the CPU, because: {node['declined']}"
        placed = {n["name"]: n["op"] for n in accelerators.placed(self.plan(device), device.name)}
        for key, case in self.sheet.cases.items():
            if key not in declined and (
                key not in placed or case.op not in (placed[key], "encoder")
            ):
                yield f"{case.name}: the device has no such node"

    def wrong_answers(self, device):
        found, wanted = {}, self.answers(accelerators.CPU)
        for request, got in self.answers(device).items():
            for key, how in self.sheet.differences(got, wanted[request]).items():
                found.setdefault(key, f"{self.sheet.cases[key].name} ({key}) on {request}: {how}")
        return list(found.values())


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return functools.cache(lambda name: Trial(name, tmp_path_factory))


def fail_on(problems):
    if problems:
        pytest.fail("\n".join([f"{len(problems)} problems:", *problems]), pytrace=False)


def exercised(trial, device):
    """(operator, "types" or "ids", type) for what the plan has on that device."""
    report = trial.plan(device)
    values = report["inputs"] + [out for node in plans.nodes(report) for out in node["outputs"]]
    types = {value["name"]: value["dtype"] for value in values}
    for node in accelerators.placed(report, device.name):
        op, read = accelerators.bridge_name(node), [types.get(name) for name in node["inputs"]]
        yield op, "types", read[0] if op in CONVERTING.split() else node["outputs"][0]["dtype"]
        # A plan does not list constant operands, so only the case can tell which are the ids.
        case = trial.sheet.cases.get(node["name"])
        later = [x.dtype for x in case.last.inputs[1:] if isinstance(x, Source)] if case else []
        yield from ((op, "ids", t) for t in (read if op == "lookup_sum" else later) if t in IDS)


def exercised_on(device, trials):
    if ONLY:
        pytest.skip("NOT TESTED: SLUICE_CASES leaves cases out")
    return {use for name in FAMILIES for use in exercised(trials(name), device)}


@pytest.mark.once
@pytest.mark.parametrize("name", FAMILIES)
def test_each_case_reaches_its_operator_on_the_cpu(trials, name):
    trial = trials(name)
    if not trial.sheet.cases:
        pytest.skip("NOT TESTED: SLUICE_CASES leaves no case")
    report = trial.plan(accelerators.CPU)
    ops = {node["name"]: node["op"] for node in plans.nodes(report)}
    cases = trial.sheet.cases.items()
    assert not [case.name for key, case in cases if case.op not in (ops.get(key), "encoder")]
    assert plans.ops(report).count("kept_tokens") == sum(c.op == "encoder" for _, c in cases)
    assert ONLY or report["stages"][0]["batch"]["rows"] == trial.rows
    # An answer that is NaN throughout would prove little.
    answers = trial.answers(accelerators.CPU)[trial.requests[0]]
    assert not [
        key for key, x in answers.items() if x.dtype in FLOATS[:2] and x.size and (x != x).all()
    ]


@pytest.mark.parametrize(
    "name", [*SAMPLED, *(pytest.param(name, marks=pytest.mark.once) for name in FAMILIES)]
)
def test_the_device_agrees_with_the_cpu(trials, device, name):
    trial = trials(name)
    if not trial.sheet.cases:
        pytest.skip("NOT TESTED: SLUICE_CASES leaves no case")
    fail_on([*trial.misplaced(device), *trial.wrong_answers(device)])


@pytest.mark.once
def test_every_declared_type_of_every_bridge_has_run(trials, device):
    declared = {
        (op, kind, dtype)
        for op, bridge in accelerators.bridges(device.backend).items()
        for kind in ("types", "ids")
        for dtype in bridge[kind]
    }
    assert declared
    missing = sorted(declared - exercised_on(device, trials))
    fail_on([f"no case ran {op} with {dtype} {kind}" for op, kind, dtype in missing])


@pytest.mark.once
def test_the_required_operators_are_bridged(trials, device):
    on_cpu = exercised_on(accelerators.CPU, trials)
    assert set(REQUIRED.split()) <= {op for op, _, _ in on_cpu}
    required = {
        (op, kind, dtype)
        for op, kind, dtype in on_cpu
        if op in REQUIRED.split() and dtype in USUAL_TYPES
        if kind == "types" or op in ("lookup_table", "gather", "lookup_sum")
    }
    excused = {
        (op, "types", dtype)
        for ops, types, _ in EXCUSED[device.backend]
        for op, dtype in itertools.product(ops.split(), types.split())
    }
    missing = sorted(required - excused - exercised_on(device, trials))
    fail_on([f"{op} does not run there with {dtype} {kind}" for op, kind, dtype in missing])
