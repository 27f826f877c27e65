"""A graph that is worked out in NumPy, for several requests, while it is being drawn."""

import json
import math
import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from bounded import FLOATS, INTEGERS, MEANINGS, Ranking, Unfit, exact
from onnx import helper

import models
from harness import to_wire

REQUESTS = 4
MOST_ELEMENTS = 200_000
MOST_AXES = 6
# Around the widths of vectors and of the kernels' blocks.
SMALL_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12)
LARGE_SIZES = (15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 129, 260)
WORDS = ("", "a", "sluice", "two words", "größe", "水")
# Attributes that ONNX takes as inputs, in their order there.
ONNX_OPERANDS = ("k", "sizes", "shape", "starts", "ends", "axes", "steps")
ONNX_NAMES = {"matmul": "MatMul", "top_k": "TopK", "layer_norm": "LayerNormalization"}


def size_of(sizes):
    """A number if it is the same in all requests, else a tuple with one for each."""
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def is_fixed(size):
    return isinstance(size, int)


@dataclass(eq=False)
class Value:
    name: str
    dtype: str
    cases: list  # a Bounded or a Ranking for each request
    readers: list = field(default_factory=list)

    def __post_init__(self):
        shapes = (case.x.shape for case in self.cases)
        self.shape = [size_of(sizes) for sizes in zip(*shapes, strict=True)]
        self.rank = len(self.shape)

    def array(self, request):
        x = self.cases[request].x
        return x if x.dtype == object else x.astype(self.dtype)

    def tensor(self, request):
        """For a client. An empty array does not show whether it is one of strings or of bytes."""
        x = self.array(request)
        return to_wire(x) | {"dtype": self.dtype} if x.dtype == object else x


class Node(NamedTuple):
    name: str
    op: str
    inputs: list
    attributes: dict
    outputs: list
    group: str | None


class Draft:
    def __init__(self, seed):
        self.seed, self.name = seed, f"seed{seed}"
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.onnx = self.chance(0.25)
        self.coarse = self.chance(0.5)  # quarters, which give ties and exact arithmetic
        self.spares_rows = self.chance(0.6)  # so that requests can share batches
        self.large_share = self.pick(0, 0, 0.1, 0.1, 0.6)
        rows = [self.pick(0, 1, 1), 2, self.pick(3, 4, 5), self.pick(1, 6, 7, 19)]
        self.random.shuffle(rows)
        self.rows, self.tokens = tuple(rows), (5, 5, self.pick(1, 2, 9), 5)
        self.inputs, self.constants, self.nodes, self.outputs = [], [], [], []
        self.values = []  # those that further nodes may read
        self.groups = {} if self.onnx else self.draw_groups()
        self.group = next(iter(self.groups), None)

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *choices):
        if not choices:
            raise Unfit("nothing to choose from")
        return self.random.choice(choices)

    def size(self):
        if self.chance(0.015):
            return 0
        return self.pick(*(LARGE_SIZES if self.chance(self.large_share) else SMALL_SIZES))

    def draw_groups(self):
        """A group that waits is sure to merge the requests, and a small max_rows cuts them."""
        names = self.pick("", "a", "a", "abc")
        return {n: {"batch": {"wait": "1ms", "max_rows": self.pick(2, 5, 64, 64)}} for n in names}

    def data(self, dtype, shape, span=None):
        if span:
            return self.numbers.integers(*span, shape).astype(float if dtype in FLOATS else dtype)
        if dtype in FLOATS:
            x = self.numbers.normal(size=shape)
            return np.asarray(np.round(x * 4) / 4 if self.coarse else x).astype(dtype).astype(float)
        if dtype in INTEGERS:
            info = np.iinfo(dtype)
            return self.data(dtype, shape, (-9, 10) if self.coarse else (info.min, info.max))
        if dtype == "bool":
            return self.data(dtype, shape, (0, 2))
        words = np.array([w.encode() if dtype == "bytes" else w for w in WORDS], object)
        return np.array(words[self.numbers.integers(len(words), size=shape)], object)

    def source(self, dtype, shape, span=None, constant=None):
        """A new constant or input, with whole numbers in `span` if that is given."""
        shapes = [[n if is_fixed(n) else n[i] for n in shape] for i in range(REQUESTS)]
        if max(map(math.prod, shapes)) > MOST_ELEMENTS or len(shape) > MOST_AXES:
            raise Unfit("too large")
        fixed = all(map(is_fixed, shape))
        if not all(map(self.is_named, shape)) or shape[:1] == [self.tokens]:
            raise Unfit("an input cannot declare that shape")
        if constant is None:
            constant = self.chance(0.7)
        if fixed and (constant or self.chance(0.7)):
            cases = [exact(self.data(dtype, shape, span))] * REQUESTS
        else:
            cases = [exact(self.data(dtype, each, span)) for each in shapes]
        # Nested lists, which stand in where .npy has no such type, cannot give every empty shape.
        writable = self.onnx or dtype not in ("bfloat16", "string") or 0 not in shape
        return self.declare(dtype, cases, constant and fixed and writable and dtype != "bytes")

    def scalar(self, dtype, number):
        x = np.array(number).astype(dtype)
        return self.declare(dtype, [exact(x.astype(float) if dtype in FLOATS else x)] * REQUESTS)

    def declare(self, dtype, cases, constant=True):
        listed, letter = (self.constants, "c") if constant else (self.inputs, "x")
        listed.append(Value(f"{letter}{len(listed)}", dtype, cases))
        return listed[-1]

    def is_named(self, size):
        return is_fixed(size) or size in (self.rows, self.tokens)

    def apply(self, op, *inputs, **attributes):
        """Adds a node, and returns its output or the list of them. Raises Unfit if it cannot."""
        name, dtype = f"n{len(self.nodes)}", inputs[0].dtype
        try:
            with np.errstate(all="ignore"):
                cases = zip(*(each.cases for each in inputs), strict=True)
                results = [MEANINGS[op](dtype, *operands, **attributes) for operands in cases]
        except ValueError as misfit:
            raise Unfit(misfit) from misfit
        several = isinstance(results[0], list)
        ports = list(zip(*results, strict=True)) if several else [results]
        if any(c.x.size > MOST_ELEMENTS or c.x.ndim > MOST_AXES for p in ports for c in p):
            raise Unfit("too large")
        types = [dtype, "int64"] if op == "top_k" else [attributes.get("to", dtype)] * len(ports)
        outputs = [
            Value(f"{name}.{i}" if several else name, types[i], list(cases))
            for i, cases in enumerate(ports)
        ]
        if len(self.groups) > 1 and self.chance(0.25):
            self.group = self.pick(None, *self.groups)
        self.nodes.append(Node(name, op, list(inputs), attributes, outputs, self.group))
        for each in inputs:
            each.readers.append(self.nodes[-1])
        self.values += [v for v in outputs if not any(isinstance(c, Ranking) for c in v.cases)]
        return outputs if several else outputs[0]

    def is_live(self, node):
        return any(v in self.outputs or any(map(self.is_live, v.readers)) for v in node.outputs)

    def request(self, index):
        return {value.name: value.tensor(index) for value in self.inputs}

    def declared_shape(self, value):
        return [{self.rows: "rows", self.tokens: "tokens"}.get(n, n) for n in value.shape]

    def write(self, folder):
        """Writes the graph as an ONNX model or a pipeline file, and returns its path."""
        if self.onnx:
            return self.write_onnx(folder / f"{self.name}.onnx")
        for value in self.constants:
            if "file" in (entry := self.constant_entry(value)):
                np.save(folder / entry["file"], value.array(0))
        path = folder / f"{self.name}.yaml"
        path.write_text(self.text(), encoding="utf-8")
        return path

    def constant_entry(self, value):
        if value.dtype in ("bfloat16", "string") or value.rank == 0:
            return {"value": value.cases[0].x.tolist(), "dtype": value.dtype}
        return {"file": f"{self.name}-{value.name}-{'x'.join(map(str, value.shape))}.npy"}

    def text(self):
        def node_entry(node):
            entry = {"op": node.op, "inputs": [v.name for v in node.inputs], **node.attributes}
            return entry | ({"group": node.group} if node.group else {})

        used = {node.group for node in self.nodes}
        sections = {
            "inputs": {
                v.name: {"dtype": v.dtype, "shape": self.declared_shape(v)} for v in self.inputs
            },
            "constants": {v.name: self.constant_entry(v) for v in self.constants},
            "nodes": {node.name: node_entry(node) for node in self.nodes},
            "outputs": {self.output_name(i): v.name for i, v in enumerate(self.outputs)},
            "groups": {name: group for name, group in self.groups.items() if name in used},
        }
        lines = []
        for title, entries in sections.items():
            lines += [f"{title}:"] if entries else []
            lines += [f"  {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in entries.items()]
        return "\n".join([*lines, ""])

    def output_name(self, index):
        return self.outputs[index].name if self.onnx else f"y{index}"

    def write_onnx(self, path):
        constants = {value.name: value.array(0) for value in self.constants}
        nodes = [onnx_node(node, constants) for node in self.nodes]
        inputs = {v.name: (v.array(0).dtype, self.declared_shape(v)) for v in self.inputs}
        outputs = [value.name for value in self.outputs]
        return models.onnx_model(path, nodes, inputs, outputs, constants, opset=20)


def onnx_node(node, constants):
    """Adds to `constants` the attributes that ONNX takes as inputs."""
    attributes, inputs = dict(node.attributes), [value.name for value in node.inputs]
    for key in ONNX_OPERANDS:
        if key in attributes:
            inputs.append(f"{node.name}_{key}")
            constants[inputs[-1]] = np.array(attributes.pop(key), np.int64, ndmin=1)
    if "parts" in attributes:
        attributes["num_outputs"] = attributes.pop("parts")
    if "to" in attributes:
        attributes["to"] = helper.np_dtype_to_tensor_dtype(np.dtype(attributes["to"]))
    op = ONNX_NAMES.get(node.op, node.op.title())
    op = "LogSoftmax" if attributes.pop("log", False) else op
    return models.node(op, inputs, [v.name for v in node.outputs], name=node.name, **attributes)
