"""Single ONNX nodes as models, many of which one server answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from harness import Server, sluice
from models import node, onnx_model
from plans import explain, onnx_answers

RNG = np.random.default_rng(0)
Arrays = dict[str, Any]


def noise(*shape: int, spread: float = 1) -> Any:
    return RNG.normal(0, spread, shape).astype(np.float32)


@dataclass
class Layer:
    op: str
    operands: Mapping[str, Any]  # in port order; None where one is left out
    attributes: Mapping[str, Any] = field(default_factory=dict)
    outputs: str = "y"
    # The operands that requests give, with their declared shapes. The rest are weights.
    sent: Mapping[str, Sequence[Any] | None] = field(default_factory=dict)
    opset: int = 23

    @property
    def request(self) -> Arrays:
        return {name: self.operands[name] for name in self.sent}

    def declared(self, name: str) -> list[Any] | None:
        """Free sizes get names of their own, since unnamed first ones would all be the rows."""
        shape = self.sent[name]
        if shape is None:
            return None
        return [f"{name}_{axis}" if size is None else size for axis, size in enumerate(shape)]

    def write(self, path: Path) -> Path:
        names = [name if value is not None else "" for name, value in self.operands.items()]
        inputs = {name: (self.operands[name].dtype, self.declared(name)) for name in self.sent}
        weights = {name: self.operands[name] for name in names if name and name not in inputs}
        made = node(self.op, names, self.outputs, **self.attributes)
        return onnx_model(path, [made], inputs, self.outputs.split(), weights, opset=self.opset)


def by_runtime(layer: Layer, model: Path) -> Arrays:
    return onnx_answers(model, layer.request)


def by_reference(layer: Layer, model: Path) -> Arrays:
    answers: Any = ReferenceEvaluator(str(model)).run(None, layer.request)
    return dict(zip(layer.outputs.split(), answers, strict=True))


def assert_answers(
    folder: Path,
    layers: Sequence[Layer],
    judge: Callable[[Layer, Path], Arrays] = by_runtime,
    tolerance: float = 2e-5,
    flags: Sequence[str] = (),
) -> None:
    models = [layer.write(folder / f"m{i}.onnx") for i, layer in enumerate(layers)]
    with Server(*models, *flags) as server:
        client = server.connect()
        for layer, model in zip(layers, models, strict=True):
            got = client.infer(layer.request, model.stem)
            for name, want in judge(layer, model).items():
                about = f"{name} of {model.stem}: {layer.op} {layer.attributes} {layer.sent}"
                np.testing.assert_allclose(
                    got[name], want, tolerance, tolerance, err_msg=about, strict=True
                )


def assert_refusals(folder: Path, cases: Mapping[str, Layer]) -> None:
    """Each is refused at load, with its key in the message."""
    models = [layer.write(folder / f"m{i}.onnx") for i, layer in enumerate(cases.values())]
    nodes = "".join(f"  {m.stem}: {{op: onnx, path: {m.name}, inputs: []}}\n" for m in models)
    (folder / "all.yaml").write_text(
        f"inputs: {{x: {{dtype: float32, shape: [rows]}}}}\nnodes:\n{nodes}outputs: {{y: x}}\n"
    )
    done = sluice("check", folder / "all.yaml")
    assert done.returncode == 2
    for message, model in zip(cases, models, strict=True):
        assert [
            line
            for line in done.stderr.splitlines()
            if f"/{model.name}: " in line and message in line
        ], (message, done.stderr)


def shares_batches(model: Path) -> bool:
    return all(stage["batch"]["rows"] == "independent" for stage in explain(model)["stages"])
