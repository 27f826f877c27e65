"""The rule softmax+top_k fires where it should, and then changes no bit of the answer."""

import numpy as np
import pytest

from harness import RpcError, Server
from plans import explain, ops


def pipeline(folder, softmax="", top_k="", outputs="", dtype="float32", shape="[rows, n]"):
    config = folder / "p.yaml"
    config.write_text(f"""
inputs: {{x: {{dtype: {dtype}, shape: {shape}}}}}
nodes:
  odds: {{op: softmax, input: x, {softmax}}}
  best: {{op: top_k, input: odds, k: 4, {top_k}}}
outputs: {{values: best.values, indices: best.indices, {outputs}}}
""")
    return config


def logits(rng, rows, n):
    x = rng.normal(size=(rows, n)).astype(np.float32)
    x[0] *= 1e-9  # they round to a probability or two
    x[1] *= 1e6  # all but one underflow
    x[2, n // 2] = np.nan
    x[3, n // 2] = np.inf
    x[4] = -np.inf
    return x


@pytest.mark.parametrize(
    "settings",
    [{}, {"softmax": "log: true", "top_k": "axis: 1"}, {"top_k": "largest: false"}],
    ids=str,
)
def test_fires_and_gives_what_the_pair_gives(tmp_path, settings):
    config = pipeline(tmp_path, **settings)
    report = explain(config)
    assert ops(report) == ["softmax_top_k"]
    assert report["stages"][0]["batch"]["rows"] == "independent"
    rng = np.random.default_rng(0)
    with Server(config) as fused, Server(config, "--no-fuse") as unfused:
        one, two = fused.connect(), unfused.connect()
        for rows, n in [(9, 4), (20, 300), (70, 30522), (9, 70001)]:
            x = {"x": logits(rng, rows, n)}
            got, want = one.infer(x), two.infer(x)
            for name in want:
                np.testing.assert_array_equal(got[name], want[name], strict=True)
            assert got["indices"][2:5].tolist() == [[0, 1, 2, 3]] * 3
        assert one.infer({"x": np.zeros((0, 9), np.float32)})["values"].shape == (0, 4)
        with pytest.raises(RpcError, match="k is 4; expected 0 to 3"):
            one.infer({"x": np.zeros((2, 3), np.float32)})


def test_long_rows_against_numpy(tmp_path):
    rng = np.random.default_rng(1)
    with Server(pipeline(tmp_path, outputs="odds: odds")) as server:
        client = server.connect()
        for shape in [(70, 30522), (9, 70001), (1, 200_003)]:
            x = rng.normal(size=shape).astype(np.float32) * 3
            powers = np.exp(x.astype(np.float64))
            want = powers / powers.sum(axis=1, keepdims=True)
            np.testing.assert_allclose(client.infer({"x": x})["odds"], want, rtol=2e-5)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"softmax": "axis: 0"}, "different axes"),
        ({"outputs": "odds: odds"}, "also read"),
        ({"softmax": "axis: 1", "top_k": "axis: -2", "shape": "[rows, 5, 6]"}, "not the last"),
        ({"dtype": "float16"}, "not float32"),
    ],
)
def test_near_miss(tmp_path, settings, reason):
    report = explain(pipeline(tmp_path, **settings))
    assert ops(report) == ["softmax", "top_k"]
    assert [miss["rule"] for miss in report["near_misses"]] == ["softmax+top_k"]
    assert reason in report["near_misses"][0]["reason"]
