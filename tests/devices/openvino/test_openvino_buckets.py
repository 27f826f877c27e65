"""Static shapes: which models are compiled, how many are kept, and that padding changes nothing."""

import os
import re

import numpy as np
import pytest

from harness import RpcError, Server
from models import tiny_bert

STATIC = {"SLUICE_STATIC_SHAPES": 1}
DEBUG = "--log-level", "debug"
MOST_MODELS = 32


def compiled(log):
    """The first input's shape in each model that was compiled."""
    shapes = re.findall(r"compiled in \d+ ms on \S+ for \[(.*?)\]", log)
    return [tuple(map(int, shape.split(","))) for shape in shapes]


def texts(rows, tokens):
    """The first has that many tokens, with [CLS] and [SEP], and the others fewer."""
    words = ["cat", "dog", "bank"]
    return np.array([f"{words[row % 3]} " * max(tokens - 2 - row, 0) for row in range(rows)])


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("bert"), layers=1, positions=24)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "switch", "lengths", "buckets"),
    [("openvino:CPU", STATIC, range(2, 25), (8, 16, 20, 24)), ("npu", {}, range(2, 17), (8, 16))],
    ids=["switch", "npu"],
)
def test_texts_of_every_length_share_a_few_models(mocked, bert, name, switch, lengths, buckets):
    """The mock's NPU refuses open shapes. A bucket of 32 tokens would pass the last position."""
    requests = [{"text": texts(rows, tokens)} for rows in (3, 4) for tokens in lengths]
    with Server(bert, "--pooling", "mean") as server:
        client = server.connect()
        expected = [client.infer(request)["embedding"] for request in requests]
    with Server(bert, "--pooling", "mean", "--device", name, *DEBUG, env=mocked | switch) as server:
        client = server.connect()
        for request, want in zip(requests, expected, strict=True):
            np.testing.assert_allclose(client.infer(request)["embedding"], want, atol=1e-5)
    while_serving = compiled(server.log.partition("listening on")[2])
    assert while_serving == [(4, tokens) for tokens in buckets]


def test_an_npu_is_given_no_arithmetic_on_integers(mocked, bert, tmp_path):
    """Those that follow from tokens stay in its stage, so that the tokens can still be padded.
    The host's share fails a request in the CPU's words."""
    table = np.arange(8, dtype=np.float32).reshape(8, 1) ** 2
    (tmp_path / "places.yaml").write_text(f"""
inputs:
  text: {{dtype: string, shape: [rows]}}
  number: {{dtype: int32, shape: [rows]}}
constants:
  table: {{value: {table.tolist()}, dtype: float32}}
  zero: {{value: 0, dtype: int64}}
  reversed: {{value: [7, 6, 5, 4, 3, 2, 1, 0], dtype: int64}}
nodes:
  tokens: {{op: tokenize, input: text, tokenizer: {bert}/tokenizer.json}}
  padding: {{op: equal, inputs: [tokens.input_ids, zero], group: npu}}
  kept: {{op: not, input: padding, group: npu}}
  ones: {{op: cast, input: kept, to: int64, group: npu}}
  count: {{op: cum_sum, input: ones, axis: 1, group: npu}}
  place: {{op: lookup_table, inputs: [reversed, count], group: npu}}
  placed: {{op: lookup_table, inputs: [table, place], group: npu}}
  mean: {{op: pool, inputs: [placed, tokens.attention_mask], mode: mean, normalize: false,
    group: npu}}
  square: {{op: mul, inputs: [number, number], group: other}}
outputs: {{mean: mean, square: square}}
groups: {{npu: {{device: npu}}, other: {{device: npu}}}}
""")
    with Server(tmp_path / "places.yaml", *DEBUG, env=mocked) as server:
        client = server.connect()
        for tokens in range(2, 8):
            answer = client.infer({"text": texts(1, tokens), "number": np.int32([4097])})
            np.testing.assert_allclose(answer["mean"], [table[6::-1][:tokens].mean(0)], rtol=1e-5)
            assert answer["square"] == [4097**2]
        with pytest.raises(RpcError, match=r"^invalid_input: node 'place': [^']* 8 "):
            client.infer({"text": texts(1, 8), "number": np.int32([0])})
        devices = [stage["device"] for stage in client.call("stats")["stages"]["places"]]
    assert set(devices) == {"cpu", "openvino:NPU"} and devices.count("openvino:NPU") == 1
    assert compiled(server.log.partition("listening on")[2]) == [(1, 8)]


@pytest.mark.once
def test_padding_counts_towards_a_batchs_tokens(openvino, bert, tmp_path):
    """Seven texts of 9 tokens would fit in 64, but their bucket has twice as many."""
    (tmp_path / "full.yaml").write_text(f"""
inputs:
  text: {{dtype: string, shape: [rows]}}
nodes:
  model: {{op: model, path: {bert}, pooling: mean, input: text, group: all}}
outputs: {{embedding: model}}
groups:
  all: {{device: "{openvino}", replicas: 1, batch: {{max_tokens: 64, wait: 600s}}}}
""")
    with Server(tmp_path / "full.yaml", *DEBUG, env=STATIC) as server:
        client = server.connect()
        for _ in range(8):
            client.send_infer({"text": texts(1, 9)})
        assert all(client.receive().error is None for _ in range(4))
        client.reset()  # the other four would wait for a fuller batch
    assert compiled(server.log.partition("listening on")[2]) == [(4, 16)]


@pytest.mark.once
def test_added_rows_change_no_answer_and_hide_no_bad_id(openvino, tmp_path):
    table = np.arange(10, dtype=np.float32).reshape(5, 2)
    (tmp_path / "lookup.yaml").write_text(f"""
inputs:
  id: {{dtype: int64, shape: [rows]}}
constants:
  table: {{value: {table.tolist()}, dtype: float32}}
nodes:
  row: {{op: lookup_table, inputs: [table, id], group: all}}
outputs: {{row: row}}
groups:
  all: {{device: "{openvino}"}}
""")
    with Server(tmp_path / "lookup.yaml", *DEBUG, env=STATIC) as server:
        client = server.connect()
        for rows in range(9):
            ids = np.arange(rows) % 5
            np.testing.assert_array_equal(client.infer({"id": ids})["row"], table[ids])
        for bad in 5, -1, 2**32:  # more than three, but they are no faults of the device
            for ids in [bad, 0, 0], [0, 0, bad]:
                with pytest.raises(RpcError, match=f"invalid_input.* {bad} "):
                    client.infer({"id": np.array(ids)})
    assert sorted(compiled(server.log)) == [(1,), (2,), (4,), (8,)]
    assert "failed:" not in server.log


@pytest.mark.once
def test_only_the_models_last_used_are_kept(mocked, scores):
    """A width cannot be padded, so each has a model."""
    widths = range(10, 10 + MOST_MODELS + 4)
    in_turn = [each for width in widths for each in (width, 9)]
    with Server(scores, *DEBUG, env=mocked | STATIC) as server:
        client = server.connect()
        for width in *in_turn, widths[-1], widths[0]:
            y = client.infer({"x": np.zeros((1, width), np.float32)})["y"]
            np.testing.assert_allclose(y, [[1 / width] * width], rtol=1e-5)
    times = [compiled(server.log).count((1, width)) for width in (9, widths[-1], widths[0])]
    assert times == [1, 1, 2]
    changes = [1 if each == "compiled" else -1 for each in re.findall(r"mock: (\w+)", server.log)]
    assert np.cumsum(changes).max() == MOST_MODELS + 1  # a new one comes before the oldest goes
    assert sum(changes) == 0


@pytest.mark.once
def test_open_shapes_take_one_model(openvino, scores):
    with Server(scores, *DEBUG) as server:
        client = server.connect()
        for size in range(1, 6):
            assert client.infer({"x": np.zeros((size, size), np.float32)})["y"].shape == (
                size,
                size,
            )
    assert re.findall(r"compiled in .* for (.*)", server.log) == ["any shapes"]


@pytest.mark.once
def test_an_npus_models_are_cached_on_disk_within_a_bound(mocked, scores, tmp_path):
    cache = tmp_path / "sluice" / "openvino"
    cache.mkdir(parents=True)
    with (cache / "old.blob").open("wb") as old:
        old.truncate(4 << 30)  # a hole, which takes no space

    def blobs_after_a_run():
        with Server(scores, env=mocked | {"DEVICE": "npu"}) as server:
            y = server.connect().infer({"x": np.zeros((1, 4), np.float32)})["y"]
            np.testing.assert_allclose(y, [[0.25] * 4], rtol=1e-5)
        return {path.name: path.stat().st_mtime_ns for path in cache.glob("*.blob")}

    os.utime(cache / "old.blob", (0, 0))
    first = blobs_after_a_run()
    assert first and "old.blob" not in first
    assert blobs_after_a_run() == first
