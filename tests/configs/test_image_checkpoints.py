"""resnet.yaml and vit.yaml on tiny checkpoints, against the same networks in NumPy.

`tests/run --models` checks them against transformers itself.
"""

import json
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import plans
from checkpoints import save_safetensors
from harness import Server, sluice
from pictures import STEPS, framed, normalized, picture, saved, upright

SIDE, CLASSES = 48, 6
FILES = [saved(picture(70, 50, seed), "PNG") for seed in range(2)]
DEPTHS, WIDTHS = [2, 1, 3, 1], [8, 12, 16, 24]


class Checkpoint(dict):
    """Draws each tensor as the network first asks for it."""

    def draw(self, name, *shape, mean=0.0):
        random = np.random.default_rng(len(self))
        spread = 1 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.1
        self[name] = random.normal(mean, spread, shape).astype(np.float32)
        return self[name].astype(np.float64)

    def linear(self, name, x, width):
        return x @ self.draw(f"{name}.weight", width, x.shape[-1]).T + self.draw(
            f"{name}.bias", width
        )

    def affine(self, name, x):
        width = x.shape[-1]
        return x * self.draw(f"{name}.weight", width, mean=1) + self.draw(f"{name}.bias", width)

    def conv(self, name, x, width, size, stride, pad):
        """On channels that come last."""
        filters = self.draw(f"{name}.weight", width, x.shape[-1], size, size)
        return np.einsum("nhwcij,ocij->nhwo", windows(x, size, stride, pad), filters)


def windows(x, size, stride, pad):
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def resnet(weights, x, basic):
    def conv(name, x, width, size, stride=1):
        y = weights.conv(f"{name}.convolution", x, width, size, stride, size // 2)
        y -= weights.draw(f"{name}.normalization.running_mean", width)
        y /= np.sqrt(weights.draw(f"{name}.normalization.running_var", width, mean=1) + 1e-5)
        return weights.affine(f"{name}.normalization", y)

    x = conv("resnet.embedder.embedder", x, 8 if basic else 4, 7, 2).clip(0)
    x = windows(x, 3, 2, 1).max((-2, -1))
    for stage, (depth, width) in enumerate(zip(DEPTHS, WIDTHS, strict=True)):
        for index in range(depth):
            name = f"resnet.encoder.stages.{stage}.layers.{index}"
            stride = 2 if stage and not index else 1
            bottleneck = [(width // 4, 1, 1), (width // 4, 3, stride), (width, 1, 1)]
            y = x
            for i, layer in enumerate([(width, 3, stride), (width, 3, 1)] if basic else bottleneck):
                y = conv(f"{name}.layer.{i}", y.clip(0), *layer)
            if x.shape != y.shape:
                x = conv(f"{name}.shortcut", x, width, 1, stride)
            x = (x + y).clip(0)
    return weights.linear("classifier.1", x.mean((1, 2)), CLASSES)


def vit(weights, x, width=12, heads=3):
    def norm(name, x):
        return weights.affine(name, (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True))

    projection = "vit.embeddings.patch_embeddings.projection"
    x = weights.conv(projection, x, width, 16, 16, 0) + weights.draw(f"{projection}.bias", width)
    token = weights.draw("vit.embeddings.cls_token", 1, 1, width).repeat(len(x), 0)
    x = np.concatenate([token, x.reshape(len(x), -1, width)], 1)
    x += weights.draw("vit.embeddings.position_embeddings", 1, *x.shape[1:])
    for name in "vit.encoder.layer.0", "vit.encoder.layer.1":
        y = norm(f"{name}.layernorm_before", x)
        q, k, v = (
            weights.linear(f"{name}.attention.attention.{part}", y, width).reshape(2, 10, heads, -1)
            for part in ("query", "key", "value")
        )
        odds = np.exp(np.einsum("nqhd,nkhd->nhqk", q, k) / math.sqrt(width / heads))
        y = np.einsum("nhqk,nkhd->nqhd", odds / odds.sum(-1, keepdims=True), v).reshape(x.shape)
        x += weights.linear(f"{name}.attention.output.dense", y, width)
        y = weights.linear(f"{name}.intermediate.dense", norm(f"{name}.layernorm_after", x), 20)
        y *= (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2
        x += weights.linear(f"{name}.output.dense", y, width)
    return weights.linear("classifier", norm("vit.layernorm", x)[:, 0], CLASSES)


RESNET = {"architectures": ["ResNetForImageClassification"], "depths": DEPTHS}
VIT = {"architectures": ["ViTForImageClassification"], "image_size": SIDE, "hidden_size": 12}
NETWORKS = {
    "basic": (lambda *given: resnet(*given, True), {**RESNET, "layer_type": "basic"}),
    "bottleneck": (lambda *given: resnet(*given, False), RESNET),
    "vit": (vit, {**VIT, "num_hidden_layers": 2, "num_attention_heads": 3}),
}


def write(folder, network, config):
    """Returns the logits of FILES."""
    pixels = [framed(upright(file), [SIDE, SIDE]) for file in FILES]
    pixels = [normalized(each, STEPS["image_mean"], STEPS["image_std"]) for each in pixels]
    weights = Checkpoint()
    logits = network(weights, np.stack(pixels).transpose(0, 2, 3, 1))
    folder.mkdir()
    save_safetensors(folder / "model.safetensors", weights)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({**STEPS, "size": SIDE}))
    return logits


def test_checkpoints_give_their_networks_logits(tmp_path):
    wanted = {name: write(tmp_path / name, *parts) for name, parts in NETWORKS.items()}
    config = {
        "inputs": {"image": {"dtype": "bytes", "shape": ["rows"]}},
        "nodes": {name: {"op": "model", "path": name, "input": "image"} for name in wanted},
        "outputs": {name: f"{name}.logits" for name in wanted},
    }
    (tmp_path / "all.yaml").write_text(json.dumps(config))
    report = plans.explain(tmp_path / "all.yaml")
    assert [stage["batch"]["tied_by"] for stage in report["stages"]] == [None]
    assert plans.ops(report).count("attention") == 2
    with Server(tmp_path / "all.yaml") as server:
        got = server.connect().infer({"image": FILES})
        assert server.connect().infer({"image": []})["vit"].shape == (0, CLASSES)
    for name, want in wanted.items():
        assert_allclose(got[name], want, rtol=1e-4, atol=1e-4, err_msg=name)


def test_a_variant_is_refused_by_name(tmp_path):
    variant = {**RESNET, "depths": [*DEPTHS, 2], "downsample_in_bottleneck": True}
    write(tmp_path / "variant", NETWORKS["bottleneck"][0], variant)
    done = sluice("check", tmp_path / "variant")
    assert done.returncode == 2
    for message in "depths.4 '2'", "downsample_in_bottleneck 'true'", "--task image-classification":
        assert message in done.stderr
