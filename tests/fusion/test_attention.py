"""Attention, its mask, and packed batches: where the rules apply, where not, and the answers."""

import msgpack
import numpy as np
import pytest

from harness import RpcError, Server, sluice
from models import node, onnx_model, tiny_bert
from plans import assert_matches_onnx, explain, nodes, ops

RNG = np.random.default_rng(0)
WIDTH, LEAST = 12, np.finfo(np.float32).min
FLOATS = {
    **{f"w{part}": RNG.normal(size=(WIDTH, WIDTH)) / 2 for part in "qkvo"},
    "one": 1,
    "zero": 0,
    "root": 2,
    "least": LEAST,
    "never": -np.inf,
    "large": -10000,
    "mild": -3,
    "by_head": RNG.normal(size=(1, 3, 1, 1)),
}
INTEGERS = {
    "split": [0, 0, 3, 4],
    "across": [0, 0, 4, 3],
    "join": [0, 0, WIDTH],
    "middle": [1, 2],
    "last": [1],
    "i0": 0,
    "i1": 1,
    "window": 100,
}
ATTRIBUTES = {
    "Heads": ("Transpose", {"perm": [0, 2, 1, 3]}),
    "Keys": ("Transpose", {"perm": [0, 2, 3, 1]}),
    "Across": ("Transpose", {"perm": [0, 3, 1, 2]}),
    "Float": ("Cast", {"to": 1}),
    "Bool": ("Cast", {"to": 9}),
    "Token": ("Gather", {"axis": 1}),
    "Down": ("Softmax", {"axis": 2}),
}

QKV = (
    "MatMul x wq > q; MatMul x wk > k; MatMul x wv > v; Reshape q split > q1; Heads q1 > q2;"
    "Reshape k split > k1; Keys k1 > k2; Reshape v split > v1; Heads v1 > v2;"
    "MatMul q2 k2 > qk; Div qk root > s; Unsqueeze mask middle > m;"
)
ADDED = "Float m > f; Sub one f > g; Mul g large > b; Add s b > t;"
SELECTED = "Bool m > c; Where c s least > t;"
BLIND = "Bool m > c; Where c zero never > b; Add b s > t;"
DISTANCE = (
    "Shape mask > sh; Gather sh i1 > n; Range i0 n i1 > r; Unsqueeze r last > r1; Sub r r1 > d;"
    "Bool m > c0; And c0 near > c; Where c zero least > b; Add s b > t;"
)
SOFTMAX = "Softmax t > p;"
GUARDED = "Softmax t > p0; IsNaN p0 > nan; Where nan zero p0 > p;"
MIX = "MatMul p v2 > o; Heads o > o1; Reshape o1 join > a; MatMul a wo > u; Add u x > h;"
FIRST = "Token h i0 > y"
BLOCK = QKV + ADDED + SOFTMAX + MIX
DENSE, MASKED, PACKED = (
    {"attention"},
    {"attention", "key_bias"},
    {"attention", "key_bias", "kept_tokens"},
)

# name: graph, outputs, what the plan has of PACKED, the reason given for a near miss
CASES = {
    "added mask": (BLOCK + FIRST, "y", PACKED, None),
    "selected mask": (QKV + SELECTED + SOFTMAX + MIX + FIRST, "y", PACKED, None),
    "NaN guard": (QKV + BLIND + GUARDED + MIX + FIRST, "y", PACKED, None),
    "no guard": (QKV + BLIND + SOFTMAX + MIX + FIRST, "y", PACKED, None),
    "no mask": (QKV + "Softmax s > p;" + MIX + FIRST, "y", DENSE, None),
    "hidden states": (BLOCK + FIRST, "y h", MASKED, "padded position"),
    "last token": (BLOCK + "Sub i0 i1 > end; Token h end > y", "y", MASKED, "padded position"),
    "mild mask": (BLOCK.replace("large", "mild") + FIRST, "y", MASKED, None),
    "mild selection": (QKV + SELECTED.replace("least", "mild") + SOFTMAX + MIX, "h", set(), "huge"),
    "causal": (
        QKV + DISTANCE + "LessOrEqual d i0 > near;" + SOFTMAX + MIX + FIRST,
        "y",
        DENSE,
        "each key",
    ),
    "wide window": (
        QKV + DISTANCE + "Less d window > near;" + SOFTMAX + MIX + FIRST,
        "y",
        DENSE,
        "each key",
    ),
    "mask by head": (
        BLOCK.replace("Add s b", "Add b by_head > b1; Add s b1"),
        "h",
        DENSE,
        "each key",
    ),
    "weights read": (BLOCK, "h p", set(), "also read"),
    "softmax over queries": (BLOCK.replace("Softmax", "Down"), "h", set(), None),
    "heads interleaved": (
        BLOCK.replace("q split > q1; Heads", "q across > q1; Across"),
        "h",
        set(),
        None,
    ),
}


def build(path, text, outputs):
    made = []
    for line in filter(str.strip, text.split(";")):
        left, _, results = line.partition(">")
        op, *operands = left.split()
        op, attributes = ATTRIBUTES.get(op, (op, {}))
        made.append(node(op, operands, results, **attributes))
    constants = {k: np.asarray(v, np.float32) for k, v in FLOATS.items()}
    constants |= {k: np.asarray(v, np.int64) for k, v in INTEGERS.items()}
    inputs = {"x": ("float32", ["rows", "tokens", WIDTH]), "mask": ("int64", ["rows", "tokens"])}
    used = {k: v for k, v in constants.items() if k in text.split()}
    return onnx_model(path, made, inputs, outputs.split(), used)


def request(mask):
    mask = np.array(mask, np.int64)
    return {"x": RNG.normal(size=(*mask.shape, WIDTH)).astype(np.float32), "mask": mask}


@pytest.mark.parametrize("name", CASES)
def test_attention(tmp_path, name):
    text, outputs, expected, reason = CASES[name]
    model = build(tmp_path / "m.onnx", text, outputs)
    report = explain(model)
    assert set(ops(report)) & PACKED == expected
    assert not reason or any(reason in miss["reason"] for miss in report["near_misses"])
    assert ("first_tokens" in ops(report)) == (expected == PACKED)
    masks = [
        [[1]],
        [[1, 1, 0, 0], [0, 0, 1, 1]],
        [[1, 0, 1, 0], [1, 1, 0, 1]],
        RNG.random((2, 131)) < 0.8,
    ]
    # Beside -10000, float32 keeps three decimals of a score, so a row of zeros hangs on rounding.
    masks += [] if "large" in text else [[[0, 0, 0], [1, 1, 1]], [[2, 0, -1]]]
    assert_matches_onnx(model, [request(mask) for mask in masks])


def test_memory_does_not_grow_with_the_square_of_the_length(tmp_path):
    model = build(tmp_path / "m.onnx", BLOCK, "h")
    long = request(np.ones((1, 1500)))  # its scores would take 27 MB
    with Server(model, "--memory", "16MiB") as server:
        assert server.connect().infer(long)["h"].shape == (1, 1500, WIDTH)
    with (
        Server(model, "--memory", "16MiB", "--no-fuse") as server,
        pytest.raises(RpcError, match="too_large"),
    ):
        server.connect().infer(long)


def test_the_last_layer_computes_only_the_token_that_is_read(tmp_path):
    folder = tiny_bert(tmp_path)
    for pooling, last_shape in [("mean", "[1, total, 32]"), ("cls", "[rows, 1, 32]")]:
        planned = nodes(explain(folder, "--pooling", pooling))
        shapes = [n["outputs"][0]["shape"] for n in planned if n["op"] == "attention"]
        assert shapes == ["[1, total, 32]", last_shape]
        merged = [n["outputs"][0]["shape"] for n in planned if n["rule"] == "qkv"]
        assert merged == ["[1, total, 96]"] * (2 if pooling == "mean" else 1)


def test_texts_of_any_lengths_share_a_batch_in_a_pipeline_written_out(tmp_path):
    tiny_bert(tmp_path / "bert")
    config = tmp_path / "p.yaml"
    config.write_text("""
inputs: {text: {dtype: string, shape: [rows]}}
nodes:
  t: {op: tokenize, input: text, tokenizer: bert/tokenizer.json}
  bert:
    op: onnx
    path: bert/onnx/model.onnx
    inputs:
      input_ids: t.input_ids
      attention_mask: t.attention_mask
      token_type_ids: t.token_type_ids
  mean: {op: pool, inputs: [bert, t.attention_mask]}
outputs: {embedding: mean}
""")
    assert explain(config)["stages"][1]["batch"]["rows"] == "independent"
    texts = ["a", "a b c " * 15, "", "b c"]
    with Server(config) as fused, Server(config, "--no-fuse") as plain:
        client = fused.connect()
        together = client.infer({"text": texts})["embedding"]
        assert client.call("stats")["pipelines"]["p"]["batches"] == 1
        alone = [plain.connect().infer({"text": text})["embedding"][0] for text in texts]
    np.testing.assert_allclose(together, alone, atol=1e-5)


def test_a_short_text_overtakes_a_request_of_thousands(tmp_path):
    # Served in order of arrival, a short text right behind the largest could still tie with it.
    texts = [["a b c d e f " * 9] * count for count in (2000, 400)] + ["a"]
    requests = [[0, i, "infer", ["", {"text": text}]] for i, text in enumerate(texts)]
    with Server(tiny_bert(tmp_path)) as server:
        client = server.connect()
        # One write, so that a pause of the client's cannot give the large one a head start.
        client.socket.sendall(b"".join(map(msgpack.packb, requests)))
        replies = [client.receive() for _ in requests]
    assert [reply.id for reply in replies] == [2, 1, 0]
    assert replies[-1].arrays()["embedding"].shape == (2000, 32)


def test_explain_says_whether_the_self_check_ran(tmp_path):
    folder = tiny_bert(tmp_path)
    assert "self-check: passed" in sluice("explain", folder).stdout
    assert "self-check: not run" in sluice("explain", folder, "--no-fuse").stdout
