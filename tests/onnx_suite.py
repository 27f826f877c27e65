"""Runs ONNX's own node tests, from the `onnx` package, through `sluice run`.

    build/venv/bin/python tests/onnx_suite.py [--form FORM] [--serve] [OPERATOR | NAME...]

An OPERATOR picks the cases that use it, and a NAME those whose name holds it.
"""

from __future__ import annotations

import argparse
import enum
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from harness import ROOT, RpcError, Server, sluice

# The operators that Sluice promises. It may run others too.
PROMISED = """
Abs Add And ArgMax ArgMin Attention AveragePool BatchNormalization Cast CastLike Ceil Clip Concat
Constant ConstantOfShape Conv ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div Dropout
DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND
Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GroupNormalization GRU HardSigmoid
HardSwish Identity If InstanceNormalization IsInf IsNaN LayerNormalization LeakyRelu Less
LessOrEqual Log LogSoftmax LpNormalization LSTM MatMul MatMulInteger Max MaxPool Mean Min Mod Mul
Neg NonZero Not OneHot Or Pad Pow PRelu QuantizeLinear Range Reciprocal ReduceL1 ReduceL2 ReduceMax
ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize RMSNormalization Round ScatterElements
ScatterND Shape Sigmoid Sign Sin Size Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Tanh Tile
TopK Transpose Trilu Unsqueeze Where Xor
"""
OPERATORS = frozenset(PROMISED.split())
TYPE_NAMES = "FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 INT16 INT32 INT64 UINT8 BOOL STRING"
TYPES = frozenset(getattr(TensorProto, name) for name in TYPE_NAMES.split())
TYPE_ATTRIBUTES = ("to", "output_dtype")
ONE_START = {"GOMP_SPINCOUNT": 5000}  # or sluice would start again to set it
CHECKED_TOGETHER = 200
FORMS = {
    "given": "as ONNX wrote it",
    "constants": "every input but the first is an initializer, as in real models",
    "free": "the same, and the first input's sizes are left open",
}


class Case(NamedTuple):
    name: str
    model: bytes
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    rtol: float
    atol: float
    operators: frozenset[str]
    promised: bool  # it uses only the promised operators and our types


class Verdict(enum.Enum):
    RIGHT = "right"
    REFUSED = "refused"
    WRONG = "wrong"
    CRASHED = "crashed"


class Outcome(NamedTuple):
    case: Case
    verdict: Verdict
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.verdict.name} {self.case.name}: {self.detail}"

    @property
    def faulty(self) -> bool:
        return self.verdict in (Verdict.WRONG, Verdict.CRASHED)

    @property
    def missed(self) -> bool:
        return self.case.promised and self.verdict != Verdict.RIGHT


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _types(graph: onnx.GraphProto) -> Iterator[int]:
    """Sequences and optionals count as UNDEFINED."""
    yield from (value.type.tensor_type.elem_type for value in (*graph.input, *graph.output))
    yield from (tensor.data_type for tensor in graph.initializer)
    for attribute in (each for node in graph.node for each in node.attribute):
        if attribute.HasField("t"):
            yield attribute.t.data_type
        elif attribute.name in TYPE_ATTRIBUTES and attribute.i:
            yield attribute.i


def _values(infos: Any, values: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic) else value

    return {info.name: plain(value) for info, value in zip(infos, values, strict=False)}


def _case(test: Any) -> Case:
    graph, (inputs, outputs) = test.model.graph, test.data_sets[0]
    graphs = list(_graphs(graph))
    operators = frozenset(
        f"{node.domain}.{node.op_type}" if node.domain else node.op_type
        for each in graphs
        for node in each.node
    )
    promised = operators <= OPERATORS and all(set(_types(each)) <= TYPES for each in graphs)
    return Case(
        test.name,
        test.model.SerializeToString(),
        _values(graph.input, inputs),
        _values(graph.output, outputs),
        test.rtol,
        test.atol,
        operators,
        promised,
    )


def cases() -> list[Case]:
    """The whole suite. Making it takes seconds, so it is kept in build/."""
    maker = f"{onnx.__version__}-{np.__version__}-{int(Path(__file__).stat().st_mtime)}"
    cache = ROOT / "build" / "onnx-suite" / f"{maker}.pickle"
    if not cache.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # the cases overflow on purpose
            made = [tuple(_case(test)) for test in collect_testcases(None)]  # type: ignore[arg-type,unused-ignore]
        cache.parent.mkdir(parents=True, exist_ok=True)
        draft = cache.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(made))
        draft.replace(cache)
    return [Case(*fields) for fields in pickle.loads(cache.read_bytes())]


def reformed(case: Case, form: str) -> Case:
    """The same case in one of FORMS."""
    if form == "given" or not case.promised or not case.inputs:
        return case
    model = onnx.load_from_string(case.model)
    first, *others = case.inputs
    model.graph.initializer.extend(numpy_helper.from_array(case.inputs[n], n) for n in others)
    if form == "free":
        for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            dim.dim_param = f"size{axis}"
    return case._replace(model=model.SerializeToString(), inputs={first: case.inputs[first]})


def _as_npy(value: Any) -> Any:
    """What an .npy file holds for the value, or None if it cannot hold it."""
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype == object:
        texts = [item.decode() if isinstance(item, bytes) else item for item in value.flat]
        return np.array(texts, dtype=str).reshape(value.shape)
    if value.dtype.name == "bfloat16":
        return value.astype(np.float32)
    return value if value.dtype.type.__module__ == "numpy" else None


def _difference(case: Case, expected: Any, got: Any) -> str:
    """How the result differs, by the rules of ONNX's own runner; empty if it does not."""
    want, got = _as_npy(expected), _as_npy(got)
    if want is None or got is None:
        return "is missing"
    if got.shape != want.shape:
        return f"has the shape {got.shape}, not {want.shape}"
    if got.dtype != want.dtype and not got.dtype.kind == want.dtype.kind == "U":
        return f"is {got.dtype}, not {want.dtype}"
    if want.dtype.kind == "f":
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        with np.errstate(all="ignore"):
            same = np.isclose(got, want, rtol, case.atol, equal_nan=True)
    else:
        same = got == want
    if same.all():
        return ""
    at = int(np.argmin(same))
    return (
        f"differs in {np.sum(~same)} of {same.size}; [{at}] is {got.flat[at]}, not {want.flat[at]}"
    )


def _judge(case: Case, results: dict[str, Any]) -> Outcome:
    for name, expected in case.outputs.items():
        if difference := _difference(case, expected, results.get(name)):
            return Outcome(case, Verdict.WRONG, f"'{name}' {difference}")
    return Outcome(case, Verdict.RIGHT)


def run(case: Case, folder: Path) -> Outcome:
    """Empties `folder`, and leaves the case's model, inputs and results there."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model)
    arguments: list[object] = ["run", folder / "model.onnx", "--output", folder / "out"]
    for index, (name, value) in enumerate(case.inputs.items()):
        if (array := _as_npy(value)) is not None:
            np.save(folder / f"{index}.npy", array)
            arguments += ["--input", f"{name}={folder}/{index}.npy"]
    try:
        done = sluice(*arguments, env=ONE_START)
    except (AssertionError, subprocess.TimeoutExpired) as error:
        return Outcome(case, Verdict.CRASHED, str(error))
    said = done.stderr.replace(f"{folder}/", "").strip()
    if "self-check" in said:
        return Outcome(case, Verdict.WRONG, said)
    if done.returncode != 0:
        # Asking for an input that no file can hold does not say what is wrong with the model.
        clear = done.returncode in (1, 2) and said and "add --input" not in said
        return Outcome(case, Verdict.REFUSED if clear else Verdict.CRASHED, said)
    files = {name: folder / "out" / f"{name.replace('/', '_')}.npy" for name in case.outputs}
    return _judge(case, {name: np.load(path) for name, path in files.items() if path.exists()})


def _problems(models: list[Path]) -> dict[str, str]:
    """The first of each model that has one, by its stem."""
    done = sluice("check", *models)
    said = done.stdout + done.stderr
    if "more problem" in said and len(models) > 1:
        return _problems(models[::2]) | _problems(models[1::2])
    found = re.findall(r"/([^/\s]+)\.onnx: (?!ok$)(.+)", said, re.MULTILINE)
    assert done.returncode == (2 if found else 0), said
    return dict(reversed(found))


def check(some: list[Case], folder: Path) -> tuple[list[Outcome], list[Case]]:
    """Those that `sluice check` refuses, and the rest. It leaves NAME.onnx in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    models = [folder / f"{case.name}.onnx" for case in some]
    for case, model in zip(some, models, strict=True):
        model.write_bytes(case.model)
    said: dict[str, str] = {}
    for first in range(0, len(models), CHECKED_TOGETHER):
        said |= _problems(models[first : first + CHECKED_TOGETHER])
    refused = [Outcome(c, Verdict.REFUSED, said[c.name]) for c in some if c.name in said]
    return refused, [case for case in some if case.name not in said]


def serve(some: list[Case], folder: Path) -> list[Outcome]:
    """All in one server, which takes a fraction of the time of a process for each."""
    outcomes, loadable = check(some, folder)
    if not loadable:
        return outcomes
    with Server(*(folder / f"{case.name}.onnx" for case in loadable)) as server:
        client = server.connect()
        for case in loadable:
            inputs = {n: _as_npy(x) if x.dtype == object else x for n, x in case.inputs.items()}
            try:
                outcomes.append(_judge(case, client.infer(inputs, case.name)))
            except RpcError as error:
                verdict = Verdict.CRASHED if error.code == "internal" else Verdict.REFUSED
                outcomes.append(Outcome(case, verdict, str(error)))
    return outcomes


def totals(outcomes: list[Outcome]) -> str:
    lines = []
    for title, promised in (("promised", True), ("other", False)):
        counts = Counter(each.verdict for each in outcomes if each.case.promised == promised)
        parts = ", ".join(f"{counts[verdict]} {verdict.value}" for verdict in Verdict)
        lines.append(f"{counts.total()} {title} cases: {parts}")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("picks", nargs="*", metavar="OPERATOR | NAME", help="default: all cases")
    parser.add_argument("--form", choices=FORMS, default="given", help=str(FORMS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="gets each case's files")
    parser.add_argument("--all", action="store_true", help="also lists the other cases' refusals")
    parser.add_argument("--serve", action="store_true", help="asks one server instead: quicker")
    options = parser.parse_args()
    picked = [
        reformed(case, options.form)
        for case in cases()
        if any(pick in case.operators or pick in case.name for pick in options.picks or [""])
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if options.serve:
            outcomes = serve(picked, folder)
        else:
            outcomes = [run(case, folder / case.name) for case in picked]
    for outcome in outcomes:
        if outcome.faulty or outcome.missed or (options.all and outcome.detail):
            print(outcome)
    print(f"onnx {onnx.__version__}\n{totals(outcomes)}")
    return int(any(each.faulty or each.missed for each in outcomes))


if __name__ == "__main__":
    sys.exit(main())
