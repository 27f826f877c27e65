"""Small targets that take many paths of the loaders. Each is written to the current folder, with
its input, and is returned as the arguments of `sluice run`. The texts are model-written."""

import json
import wave
from pathlib import Path

import numpy as np
import tokenizers
import yaml
from onnx import helper

from checkpoints import checkpoint, save_safetensors
from models import node, onnx_model, tiny_bert
from networks import Net
from pictures import picture, saved, tiny_classifier

ROWS = {"dtype": "int64", "shape": ["rows"]}
TEXT = {"dtype": "string", "shape": ["rows"]}


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def pipeline(name, **sections):
    Path(f"{name}.yaml").write_text(yaml.safe_dump(sections, sort_keys=False))
    return f"{name}.yaml"


def texts():
    Path("texts.txt").write_text("Hello, streams!\nA café by the sluice\n\nno\n")
    return "--input", "texts.txt"


def ranking(**sections):
    """Constants of every form, and groups."""
    np.save("users.npy", weights(6, 4))
    np.save("user.npy", np.arange(5))
    save_safetensors(Path("items.safetensors"), {"items": weights(3, 4)})
    Path("items.csv").write_text('title,price\nlock,1.5\n"weir, old",2\ngate,4\n')
    nodes = {
        "profile": {"op": "lookup_table", "inputs": ["users", "user"], "padding_index": 0},
        "across": {"op": "transpose", "input": "items", "perm": [1, 0]},
        "scores": {"op": "matmul", "inputs": ["profile", "across"], "group": "rank"},
        "cheap": {"op": "sub", "inputs": ["scores", "price"], "group": "rank"},
        "warm": {"op": "mul", "inputs": ["cheap", "heat"], "group": "rank"},
        "odds": {"op": "softmax", "input": "warm", "group": "rank"},
        "best": {"op": "top_k", "input": "odds", "k": 2, "group": "rank"},
        "titles": {"op": "gather", "inputs": ["title", "best.indices"]},
    }
    constants = {
        "users": {"file": "${USERS:-users.npy}"},
        "items": {"file": "items.safetensors", "key": "items"},
        "title": {"file": "items.csv"},
        "price": {"file": "items.csv", "dtype": "float32"},
        "heat": {"value": [0.5, 1, 2], "dtype": "float32"},
    }
    target = pipeline(
        "ranking",
        inputs={"user": ROWS},
        constants=constants,
        nodes=nodes,
        outputs={"title": "titles", "odds": "best.values"},
        groups={"rank": {"replicas": 2, "batch": {"max_rows": 2}, "queue": {"capacity": 2}}},
        **sections,
    )
    return target, "--input", "user.npy"


def totals(**sections):
    """State and a window: the running total of a stream's pairs."""
    np.save("x.npy", np.arange(8))
    nodes = {
        "pairs": {"op": "window", "input": "x", "size": 2},
        "pair": {"op": "reduce_sum", "input": "pairs", "axes": [1], "keepdims": False},
        "sum": {"op": "add", "inputs": ["total", "pair"]},
    }
    state = {"total": {**ROWS, "next": "sum"}}
    sections |= {"inputs": {"x": ROWS}, "state": state, "nodes": nodes, "outputs": {"sum": "sum"}}
    return pipeline("totals", **sections), "--input", "x.npy"


def network():
    """Convolution, an If that the data decides and one that the load does, and an LSTM."""

    def choice(condition, x, y):
        branches = {
            name: helper.make_graph(
                [node(op, x, y + op)], name, [], [helper.make_tensor_value_info(y + op, 1, None)]
            )
            for name, op in {"then_branch": "Neg", "else_branch": "Tanh"}.items()
        }
        return node("If", condition, y, **branches)

    nodes = [
        node("Conv", "x kernel bias", "a", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "a ones bias bias ones", "b"),
        node("Relu", "b", "c"),
        node("MaxPool", "c", "d", kernel_shape=[2, 2], strides=[2, 2]),
        choice("known", "d", "e"),
        node("Reshape", "e steps", "f"),
        node("Transpose", "f", "g", perm=[1, 0, 2]),
        node("LSTM", "g w r", ["", "h"], hidden_size=3),
        node("Squeeze", "h first", "i"),
        node("ReduceSum", "i", "j", keepdims=0),
        node("Greater", "j zero", "positive"),
        choice("positive", "i", "y"),
    ]
    constants = {"kernel": weights(2, 2, 3, 3), "bias": weights(2), "ones": np.float32([1, 1])}
    constants |= {"w": weights(1, 12, 4), "r": weights(1, 12, 3), "steps": [0, 2, 4], "first": [0]}
    constants |= {"known": False, "zero": np.float32(0)}
    inputs = {"x": ("float32", ["n", 2, 4, 4])}
    onnx_model("network.onnx", nodes, inputs, ["y"], constants, external="network.data")
    np.save("x.npy", weights(2, 2, 4, 4))
    return "network.onnx", "--input", "x.npy"


def network_in_blocks():
    """Through oneDNN's convolutions and Winograd's tiles."""
    net = Net(4, 64, 64)
    x = net.conv(net.conv("x", 32, 3, 8), 32, 3)
    x = net.op("Relu", net.norm(net.pool("MaxPool", x)))
    net.save(Path("blocks.onnx"), net.op("GlobalMaxPool", net.op("Mul", x, net.per_channel(x))))
    np.save("x.npy", net.request(1, 0)["x"])
    return "blocks.onnx", "--input", "x.npy"


def encoder(name="encoder", **options):
    tiny_bert(name, hidden=8, heads=2, layers=1, intermediate=8, **options)
    return name, *texts()


def encoder_checkpoint():
    """It becomes the built-in pipeline files, which inline each other."""
    return checkpoint(Path(encoder()[0]), Path("checkpoint")), *texts()


def precomputed():
    """It embeds a constant while it loads."""
    np.save("x.npy", weights(2, 8))
    nodes = {
        "known": {"op": "model", "path": encoder()[0], "input": "corpus"},
        "across": {"op": "transpose", "input": "known", "perm": [1, 0]},
        "scores": {"op": "matmul", "inputs": ["x", "across"]},
    }
    target = pipeline(
        "precomputed",
        inputs={"x": {"dtype": "float32", "shape": ["rows", 8]}},
        constants={"corpus": {"file": "texts.txt"}},
        nodes=nodes,
        outputs={"scores": "scores"},
    )
    return target, "--input", "x.npy"


def subwords():
    """Byte pairs and unigrams, with patterns and added tokens."""
    pairs = tokenizers.ByteLevelBPETokenizer(unicode_normalizer="nfkc")
    unigrams = tokenizers.SentencePieceUnigramTokenizer()
    options = {"vocab_size": 270, "special_tokens": ["<unk>"], "show_progress": False}
    corpus = ["the sluice streams", "the stream by the sluice"] * 2
    pairs.train_from_iterator(corpus, **options)
    unigrams.train_from_iterator(corpus, unk_token="<unk>", **options)
    pairs.save("pairs.json")
    unigrams.save("unigrams.json")
    nodes = {
        name: {"op": "tokenize", "input": "text", "tokenizer": f"{name}.json", "max_tokens": 32}
        for name in ("pairs", "unigrams")
    }
    outputs = {"pairs": "pairs.input_ids", "unigrams": "unigrams.offsets"}
    return pipeline("subwords", inputs={"text": TEXT}, nodes=nodes, outputs=outputs), *texts()


def sound():
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.arange(40, dtype=np.int16).tobytes())
    target = pipeline(
        "sound",
        inputs={"samples": {"dtype": "float32", "shape": ["rows"], "sample_rate": 16000}},
        nodes={"frames": {"op": "window", "input": "samples", "size": 16, "on_end": "pad"}},
        outputs={"frames": "frames", "offset": "frames.offset"},
    )
    return target, "--input", "sound.wav"


def classifier():
    tiny_classifier(Path("classifier"))
    Path("pictures").mkdir()
    Path("pictures/a.jpg").write_bytes(saved(picture(12, 9)))
    Path("pictures/b.png").write_bytes(saved(picture(7, 11), "PNG"))
    return "classifier", "--input", "pictures"


def table(kind="csv"):
    rows = [{"name": "lock", "a": 1, "b": 2}, {"name": "old\nweir", "a": 3, "b": 4.5}]
    Path("table.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("table.csv").write_text('name,a,b\nlock,1,2\n"old\nweir",3,4.5\n')
    target = pipeline(
        "table",
        inputs={"name": TEXT, "x": {"dtype": "float32", "shape": ["rows", 2]}},
        nodes={"odds": {"op": "softmax", "input": "x"}},
        outputs={"called": "name", "odds": "odds"},
    )
    return target, "--input", f"table.{kind}", "--column", "x=a,b"


def faulty():
    """It has a problem in every section, and in the files that it inlines."""
    inner = pipeline(
        "inner",
        parameters={"gain": {"choices": [1, 2]}},
        inputs={"x": ROWS},
        nodes={"y": {"op": "ad", "inputs": ["x", "x"]}},
        outputs={"y": "y"},
    )
    onnx_model("odd.onnx", [node("Odd", "x", "y")], {"x": ("int64", ["n"])}, ["y"])
    nodes = {
        "best": {"op": "top_k", "input": "x", "k": 1, "axsi": 0},
        "sum": {"op": "add", "inputs": ["best.value", "nowhere"], "group": "absent"},
        "loop": {"op": "neg", "input": "loop"},
        "file": {"op": "pipeline", "path": inner, "input": "x", "parameters": {"gain": 3}},
        "odd": {"op": "onnx", "path": "odd.onnx", "input": "x"},
    }
    return pipeline(
        "faulty",
        inputs={"x": ROWS, "y": {"dtype": "flaot32", "shape": ["rows"]}},
        constants={"lost": {"file": "lost.npy"}, "ragged": {"value": [[1], [2, 3]]}},
        state={"total": {**ROWS, "next": "summ"}},
        nodes=nodes,
        outputs={"sum": "sum", "other": "file.z"},
        sinks={"screen": {"kind": "stdot"}},
    )
