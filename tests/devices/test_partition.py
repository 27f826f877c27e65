"""Which nodes go to an accelerator. OpenVINO's CPU device has no bridge for `pad`, and declines
`div` on int64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plans
from harness import Server, sluice

DEVICE = "openvino:CPU"

pytestmark = pytest.mark.usefixtures("openvino")


def write(tmp_path, nodes, outputs="{y: y}", more="", width=256):
    np.save(
        tmp_path / "w.npy", np.random.default_rng(1).normal(0, 0.06, (width, width)).astype("f")
    )
    (tmp_path / "p.yaml").write_text(
        f"""
version: 1
inputs: {{x: {{dtype: float32, shape: [rows, {width}]}}}}
constants:
  w: {{file: w.npy}}
  pads: {{value: [0, 1, 0, -1], dtype: int64}}
  three: {{value: 3, dtype: int64}}
nodes:{nodes}
outputs: {outputs}
{more}"""
    )
    return tmp_path / "p.yaml"


def layout(plan):
    return [
        (stage["device"], {node["name"] for node in stage["nodes"]}) for stage in plan["stages"]
    ]


def reasons(plan):
    return {node["name"]: node["declined"] for node in plans.nodes(plan) if node.get("declined")}


def assert_answers_as_the_cpu(path, *flags):
    x = np.random.default_rng(2).normal(size=(5, 256)).astype("f")
    with Server(path, *flags) as there, Server(path, "--no-fuse") as here:
        got, want = there.connect().infer({"x": x}), here.connect().infer({"x": x})
    assert got.keys() == want.keys()
    for name in want:
        assert_allclose(got[name], want[name], rtol=1e-4, atol=1e-5, strict=True)


def test_an_unsupported_node_stays_alone_and_makes_no_cycle(tmp_path):
    """As one stage, `a` and `y` would wait for `odd`, and it for them."""
    path = write(
        tmp_path,
        """
  a: {op: matmul, inputs: [x, w]}
  odd: {op: pad, inputs: [a, pads]}
  b: {op: matmul, inputs: [odd, w]}
  y: {op: mul, inputs: [a, b]}""",
        "{y: y, a: a}",
    )
    plan = plans.explain(path, "--device", DEVICE, "--no-fuse")
    assert layout(plan) == [(DEVICE, {"a"}), ("cpu", {"odd"}), (DEVICE, {"b", "y"})]
    assert reasons(plan) == {"odd": f"{DEVICE} has no bridge for pad"}
    text = sluice("explain", path, "--device", DEVICE).stdout
    assert f"stays on the CPU: {DEVICE} has no bridge for pad" in text
    assert_answers_as_the_cpu(path, "--device", DEVICE)


@pytest.mark.once
def test_branches_that_were_written_in_turns_share_their_stages(tmp_path):
    branch = """
  a{0}: {{op: matmul, inputs: [{1}, w]}}
  odd{0}: {{op: pad, inputs: [a{0}, pads]}}
  b{0}: {{op: matmul, inputs: [odd{0}, w]}}"""
    nodes = branch.format(1, "x") + "\n  n: {op: neg, input: x}" + branch.format(2, "n")
    path = write(tmp_path, nodes + "\n  y: {op: mul, inputs: [b1, b2]}")
    assert layout(plans.explain(path, "--device", DEVICE, "--no-fuse")) == [
        (DEVICE, {"a1", "n", "a2"}),
        ("cpu", {"odd1", "odd2"}),
        (DEVICE, {"b1", "b2", "y"}),
    ]


@pytest.mark.once
def test_a_type_that_the_device_would_narrow_is_the_reason(tmp_path):
    nodes = """
  whole: {op: cast, input: x, to: int64}
  y: {op: div, inputs: [whole, three]}"""
    plan = plans.explain(write(tmp_path, nodes), "--device", DEVICE)
    assert layout(plan) == [(DEVICE, {"whole"}), ("cpu", {"y"})]
    assert "int64" in reasons(plan)["y"]


@pytest.mark.once
@pytest.mark.parametrize("placed", [False, True])
def test_a_stage_that_is_not_worth_its_transfers_goes_only_if_placed(tmp_path, placed):
    nodes = """
  a: {op: matmul, inputs: [x, w]}
  odd: {op: pad, inputs: [a, pads]}
  y: {op: relu, input: odd, group: last}"""
    groups = f"groups: {{last: {{{f'device: {DEVICE!r}' * placed}}}}}"
    plan = plans.explain(write(tmp_path, nodes, more=groups), "--device", DEVICE)
    assert layout(plan)[0] == (DEVICE, {"a"})
    assert layout(plan)[-1] == (DEVICE if placed else "cpu", {"y"})
    assert ("transfers would cost more" in reasons(plan).get("y", "")) != placed


@pytest.mark.once
def test_a_group_keeps_its_nodes_on_the_cpu(tmp_path):
    nodes = """
  a: {op: matmul, inputs: [x, w]}
  y: {op: matmul, inputs: [a, w], group: here}"""
    path = write(tmp_path, nodes, more="groups: {here: {device: cpu}}")
    plan = plans.explain(path, "--device", DEVICE)
    assert layout(plan) == [(DEVICE, {"a"}), ("cpu", {"y"})] and not reasons(plan)
    assert [entry["node"] for entry in plan["tuning"]] == []


@pytest.mark.once
def test_fusion_takes_no_node_off_its_device(tmp_path):
    """OpenVINO's top_k takes a k of at most 32768."""
    (tmp_path / "p.yaml").write_text("""
version: 1
inputs: {x: {dtype: float32, shape: [rows, 40000]}}
constants: {k: {value: [32769], dtype: int64}}
nodes:
  odds: {op: softmax, input: x}
  best: {op: top_k, inputs: [odds, k]}
outputs: {y: best.values}""")
    assert plans.ops(plans.explain(tmp_path / "p.yaml")) == ["softmax_top_k"]
    plan = plans.explain(tmp_path / "p.yaml", "--device", DEVICE)
    assert layout(plan) == [(DEVICE, {"odds"}), ("cpu", {"best"})]


@pytest.mark.once
def test_a_states_cycle_goes_whole_or_not_at_all(tmp_path):
    nodes = """
  a: {op: matmul, inputs: [x, w]}
  odd: {op: pad, inputs: [level, pads]}
  y: {op: max, inputs: [a, odd]}"""
    path = write(
        tmp_path, nodes, more="state: {level: {dtype: float32, shape: [rows, 256], next: y}}"
    )
    plan = plans.explain(path, "--device", DEVICE)
    assert layout(plan)[0] == (DEVICE, {"a"})
    assert reasons(plan)["y"] == "it is on a state's cycle with 'odd'"
    assert_answers_as_the_cpu(path, "--device", DEVICE)


def test_no_fused_node_takes_along_a_step_that_the_device_lacks(tmp_path, device):
    path = write(
        tmp_path,
        """
  a: {op: neg, input: x}
  odd: {op: hard_sigmoid, input: a}
  b: {op: abs, input: odd}
  halves: {op: split, input: b, axis: 1, parts: 2}
  wave: {op: sin, input: halves.0}
  y: {op: concat, inputs: [halves.1, wave], axis: 1}""",
    )
    declined = reasons(plans.explain(path, "--device", device.name)).values()
    assert {f"{device.name} has no bridge for {op}" for op in ("hard_sigmoid", "sin")} <= {
        *declined
    }
    assert_answers_as_the_cpu(path, "--device", device.name)
