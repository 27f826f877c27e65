"""ONNX's Attention with sizes that requests decide, against ONNX's reference."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import RpcError, Server
from layers import RNG, Layer, assert_answers, assert_refusals, by_reference, noise
from plans import assert_matches_onnx, explain, ops

PORTS = ["q", "k", "v", "mask", "past_k", "past_v", "lengths"]


def attention(attributes: Any = None, outputs: str = "y", **given: Any) -> Layer:
    return Layer(
        "Attention", {name: given.get(name) for name in PORTS}, attributes or {}, outputs, opset=25
    )


def drawn(pick: random.Random) -> Layer:
    batch, queries, keys, past = 2, pick.randint(1, 5), pick.randint(1, 5), pick.choice([0, 0, 3])
    heads, shared = pick.choice([(2, 2), (3, 1), (6, 2)])
    width = pick.choice([4, 6])
    given = {
        "q": noise(batch, heads, queries, 4),
        "k": noise(batch, shared, keys, 4),
        "v": noise(batch, shared, keys, width),
    }
    choices: dict[str, list[Any]] = {
        "is_causal": [1],
        "softcap": [1.5],
        "scale": [0.3],
        "left_window_size": [0, 2, 2**40],
        "right_window_size": [0, 1],
    }
    attributes = {
        name: pick.choice(values) for name, values in choices.items() if pick.random() < 0.3
    }
    attributes["qk_matmul_output_mode"] = pick.randint(1, 3)
    if pick.random() < 0.5:
        given = {n: x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for n, x in given.items()}
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    if past:
        given |= {
            "past_k": noise(batch, shared, past, 4),
            "past_v": noise(batch, shared, past, width),
        }
    elif pick.random() < 0.4:
        given["lengths"] = RNG.integers(0, keys + 1, batch)
    if pick.random() < 0.6:
        leading = pick.choice([(), (heads,), (batch, 1), (batch, heads)])
        mask = noise(*leading, queries, max(past + keys - pick.choice([0, 0, 1]), 1))
        given["mask"] = pick.choice([mask, mask > -0.5])
    layer = attention(attributes, pick.choice(["y", "y keys values scores"]), **given)
    way = pick.choice(["fixed", "free", "free", "any rank"])
    for name, x in given.items():
        layer.sent = {**layer.sent, name: {"fixed": x.shape, "free": [None] * x.ndim}.get(way)}
    return layer


def test_random_forms(tmp_path: Path) -> None:
    pick = random.Random(0)
    assert_answers(tmp_path, [drawn(pick) for _ in range(80)], by_reference)


def test_raw_scores_come_before_the_cap(tmp_path: Path) -> None:
    x = noise(1, 2, 3, 4)
    layer = replace(
        attention({"softcap": 0.5}, "y k2 v2 scores", q=x, k=x, v=x), sent={"q": x.shape}
    )
    assert_answers(tmp_path, [layer], lambda *_: {"scores": x @ x.swapaxes(2, 3) / 2})


def test_a_mask_of_one_key_broadcasts_until_opset_24(tmp_path: Path) -> None:
    x = noise(1, 1, 3, 4)
    plain = replace(attention(q=x, k=x, v=x), sent={"q": x.shape})
    masked = replace(plain, operands={**plain.operands, "mask": np.ones((3, 1), bool)})
    wanted = {
        23: by_reference(plain, plain.write(tmp_path / "plain.onnx")),
        24: {"y": x[:, :, [0, 0, 0]]},
    }
    assert_answers(
        tmp_path, [replace(masked, opset=n) for n in wanted], lambda one, _: wanted[one.opset]
    )


def request(batch: int, *more: str) -> dict[str, Any]:
    given = {name: noise(batch, 5, 8) for name in "qkv"}
    given |= {"mask": noise(batch, 1, 5, 5) > -1, "lengths": RNG.integers(1, 6, batch)}
    return {name: given[name] for name in ["q", "k", "v", *more]}


@pytest.mark.parametrize(
    ("attributes", "more"),
    [({}, ["mask"]), ({"is_causal": 1}, []), ({"is_causal": 1}, ["mask"]), ({}, ["lengths"])],
)
def test_plain_forms_fuse_and_share_batches(
    tmp_path: Path, attributes: Any, more: list[str]
) -> None:
    layer = attention(attributes | {"q_num_heads": 2, "kv_num_heads": 2}, **request(1, *more))
    shapes = {"mask": ["n", 1, "t", "t"], "lengths": ["n"]}
    layer.sent = {name: shapes.get(name, ["n", "t", 8]) for name in ["q", "k", "v", *more]}
    model = replace(layer, opset=24).write(tmp_path / "m.onnx")
    report = explain(model)
    assert "attention" in ops(report)
    assert "softmax" not in ops(report)
    assert report["stages"][0]["batch"]["rows"] == "independent"
    assert_matches_onnx(model, [request(n, *more) for n in [1, 3, 2] * 3])


def test_a_decoding_step_with_grouped_heads_shares_batches(tmp_path: Path) -> None:
    def step(batch: int) -> dict[str, Any]:
        new = {"q": noise(batch, 6, 1, 4), "k": noise(batch, 2, 1, 4), "v": noise(batch, 2, 1, 4)}
        return new | {"past_k": noise(batch, 2, 7, 4), "past_v": noise(batch, 2, 7, 4)}

    layer = attention({"is_causal": 1}, "y keys values", **step(1))
    layer.sent = {
        n: ["n", x.shape[1], "past" if "past" in n else "t", 4] for n, x in step(1).items()
    }
    model = replace(layer, opset=24).write(tmp_path / "m.onnx")
    assert explain(model)["stages"][0]["batch"]["rows"] == "independent"
    assert_matches_onnx(model, [step(n) for n in [1, 3, 2] * 3])


def test_wrong_requests(tmp_path: Path) -> None:
    given = {name: noise(1, 2, 3, 4) for name in "qkv"} | {"mask": noise(3, 3)}
    layer = replace(attention(**given), sent={n: [None] * x.ndim for n, x in given.items()})
    wrong = {
        "keys_beyond_mask": {"mask": noise(3, 4)},
        "grouped": {"q": noise(1, 3, 3, 4)},
        "has 5 columns": {"q": noise(1, 2, 3, 5)},
    }
    with Server(layer.write(tmp_path / "m.onnx")) as server:
        client = server.connect()
        for message, change in wrong.items():
            with pytest.raises(RpcError, match=message):
                client.infer(given | change)
        empty = {name: noise(0, 2, 3, 4) for name in "qkv"}
        assert client.infer(given | empty)["y"].shape == (0, 2, 3, 4)


def test_refusals(tmp_path: Path) -> None:
    x, flat = noise(1, 2, 3, 4), noise(1, 3, 8)
    plain = {"q": x, "k": x, "v": x}
    cases = {
        "3 or 4 axes": attention(q=x, k=flat, v=x),
        "3 axes need q_num_heads": attention(q=flat, k=flat, v=flat),
        "8 columns, which 3 heads cannot share": attention(
            {"q_num_heads": 3, "kv_num_heads": 1}, q=flat, k=flat, v=flat
        ),
        "3 heads of queries cannot share 2": attention(q=noise(1, 3, 3, 4), k=x, v=x),
        "both past_key and past_value": attention(**plain, past_k=x),
        "past_key or nonpad_kv_seqlen": attention(
            **plain, past_k=x, past_v=x, lengths=np.int64([1])
        ),
        "shape [3, 4], but there are 3 keys": attention(**plain, mask=noise(3, 4)),
        "does not fit scores of shape [1, 2, 3, 3]": attention(**plain, mask=noise(5, 1, 3, 3)),
        "left_window_size is -2": attention({"left_window_size": -2}, **plain),
        "qk_matmul_output_mode is 4": attention({"qk_matmul_output_mode": 4}, **plain),
    }
    assert_refusals(tmp_path, cases)
