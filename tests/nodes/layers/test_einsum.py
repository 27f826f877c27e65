"""Einsum against NumPy."""

import random
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import RpcError, Server
from layers import Arrays, Layer, assert_answers, assert_refusals, noise, shares_batches
from plans import explain, ops


def einsum(
    equation: str, *shapes: tuple[int, ...], sent: Any = None, dtype: Any = np.float32
) -> Layer:
    operands = {f"x{i}": np.asarray(noise(*s) * 2).astype(dtype) for i, s in enumerate(shapes)}
    if sent is None:
        sent = [[None] * len(shape) for shape in shapes]
    return Layer(
        "Einsum", operands, {"equation": equation}, sent=dict(zip(operands, sent, strict=False))
    )


def by_numpy(layer: Layer, _: Path) -> Arrays:
    operands = list(layer.operands.values())
    wide = [x.astype(np.float64) for x in operands]
    return {
        "y": np.einsum(layer.attributes["equation"], *wide, optimize="greedy").astype(
            operands[0].dtype
        )
    }


def drawn(pick: random.Random) -> Layer:
    """With diagonals, ellipses, axes of size 1 that broadcast, and sizes that are fixed or free."""
    sizes = {label: pick.choice([1, 2, 3, 4]) for label in "abcDE"}
    hidden = [pick.choice([2, 3]) for _ in range(pick.choice([0, 0, 1, 2]))]
    terms, shapes = [], []
    for _ in range(pick.choice([1, 2, 2, 2, 3, 4])):
        labels = pick.choices(list(sizes), k=pick.randint(0, 4))
        own = {label: 1 if pick.random() < 0.1 else size for label, size in sizes.items()}
        shape = [own[label] for label in labels]
        if hidden and pick.random() < 0.7:
            at = pick.randint(0, len(labels))
            labels.insert(at, "...")
            shape[at:at] = [pick.choice([1, n, n]) for n in hidden[pick.randint(0, len(hidden)) :]]
        terms.append("".join(labels))
        shapes.append(tuple(shape))
    equation = ", ".join(terms)
    if pick.random() < 0.8:
        used = [label for label in sizes if label in equation]
        output = pick.sample(used, pick.randint(0, len(used))) + ["..."] * ("..." in equation)
        pick.shuffle(output)
        equation += " -> " + "".join(output)
    sent = [[pick.choice([n, None]) for n in shape] for shape in shapes[: pick.randint(1, 4)]]
    return einsum(equation, *shapes, sent=sent)


def test_random_equations(tmp_path: Path) -> None:
    pick = random.Random(0)
    assert_answers(tmp_path, [drawn(pick) for _ in range(150)], by_numpy, 2e-4)


def test_types_empty_axes_and_any_rank(tmp_path: Path) -> None:
    layers = [
        *(
            einsum("bij,bjk,k->bi", (2, 3, 4), (2, 4, 5), (5,), dtype=t)
            for t in (np.float64, np.float16, np.int32, np.int64)
        ),
        einsum("ijk,jkl->il", (2, 0, 3), (0, 3, 4)),
        einsum("bijk,bkl->bijl", (0, 2, 3, 4), (0, 4, 5)),
        einsum("iij,jk,l", (3, 3, 4), (4, 5), (2,), sent=[None] * 3),
        einsum(",".join(["i"] * 20) + "->i", *[(3,)] * 20),
    ]
    assert_answers(tmp_path, layers, by_numpy, 1e-3)


@pytest.mark.parametrize(
    ("equation", "shapes", "planned"),
    [
        ("bti,oi->bto", [(2, 3, 4), (5, 4)], ["linear"]),
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], ["product"]),
        ("bhtd,hdo->bto", [(2, 3, 4, 5), (3, 5, 6)], ["transpose", "reshape", "matmul"]),
    ],
)
def test_products_are_the_fast_ones_and_share_batches(
    tmp_path: Path, equation: str, shapes: Any, planned: list[str]
) -> None:
    terms = equation.split("->")[0].split(",")
    sent = [["n", *shape[1:]] for term, shape in zip(terms, shapes, strict=True) if term[0] == "b"]
    report = explain(einsum(equation, *shapes, sent=sent).write(tmp_path / "m.onnx"))
    assert ops(report) == planned
    assert report["stages"][0]["batch"]["rows"] == "independent"


def test_a_sum_over_the_rows_ties_them(tmp_path: Path) -> None:
    layer = einsum("bi,bj->ij", (2, 3), (2, 4), sent=[["n", 3], ["n", 4]])
    assert not shares_batches(layer.write(tmp_path / "m.onnx"))


def test_the_small_product_comes_first(tmp_path: Path) -> None:
    shapes = [(50,), (60,), (50, 60)]
    report = explain(
        einsum("i,j,ij->", *shapes, sent=shapes).write(tmp_path / "m.onnx"), "--no-fuse"
    )
    assert ops(report).count("matmul") == 2
    assert "mul" not in ops(report)


def test_wrong_requests(tmp_path: Path) -> None:
    layer = einsum("aij,ijbb->ab", (2, 2, 3), (2, 3, 4, 4))
    with Server(layer.write(tmp_path / "m.onnx")) as server:
        client = server.connect()
        for message, shape in {
            "do not broadcast": (3, 2, 4, 4),
            "need one size": (2, 3, 4, 5),
        }.items():
            with pytest.raises(RpcError, match=message):
                client.infer(layer.request | {"x1": noise(*shape)})


def test_refusals(tmp_path: Path) -> None:
    cases = {
        "2 terms for 1 input": ("ij,jk", (2, 2)),
        "input 0 has 2 axes, but its term names 3": ("ijk", (2, 2)),
        "input 0 has 2 axes, but its term names 1": ("i->i", (2, 2)),
        "'j' stands for both 3 and 4": ("ij,jk", (2, 3), (4, 5)),
        "the ellipsis stands for both": ("...,...", (2,), (3,)),
        "the output's 'k' stands in no input": ("ij->k", (2, 2)),
        "the output's 'i' stands twice": ("ij->ii", (2, 2)),
        "need one size": ("ii", (2, 3)),
        "expected letters": ("i1", (2, 2)),
        "one '...' in a term": ("...i...", (2, 2)),
        "and one '->'": ("i-,j", (2,)),
        "more than 8 axes": ("abcde,fghij", (1,) * 5, (1,) * 5),
    }
    assert_refusals(tmp_path, {text: einsum(*case, sent=[]) for text, case in cases.items()})
