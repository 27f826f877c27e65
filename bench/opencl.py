"""An encoder's arithmetic rate on an OpenCL device, beside that of CLBlast's products alone."""

import argparse
import json
import random
import subprocess
import time
from pathlib import Path

import report
import runs
from encoder_model import Model
from serving import Failure, fetch, read_texts, run_main, seconds, serve

PRODUCTS = "bench/opencl_products"
OURS, TUNED, STOCK = "Sluice, the whole model", "CLBlast, as Sluice sets it", "CLBlast, as it comes"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run opencl", description=__doc__)
    add = parser.add_argument
    add("texts", type=Path, help="a text per line, or a .csv with a `text` column")
    add("--model", default="hf:Xenova/all-MiniLM-L6-v2", help="hf:ORG/NAME or a model folder")
    add("--device", default="opencl:0", help="as `sluice devices` names it")
    add("--sample", type=runs.count, default=640, help="texts in each of Sluice's turns")
    add("--seconds", type=seconds, default=1.5, help="of CLBlast's turn in each layout")
    add("--rounds", type=runs.count, default=5)
    add("--sluice", type=Path, default=runs.BUILD / "sluice")
    return parser.parse_args()


def describe(binary: Path, name: str) -> str:
    for device in json.loads(runs.sluice(binary, "devices", "--json"))["devices"]:
        if device["name"] == name and name.startswith("opencl:"):
            return f"{name}: {device['model']} ({device['hardware']}), {device['driver']}"
    raise Failure(f"--device: `sluice devices` lists no OpenCL device {name}", 2)


def batch_tokens(binary: Path, target: list[str]) -> int:
    stages = json.loads(runs.sluice(binary, "explain", "--json", *target))["stages"]
    return int(stages[-1]["batch"]["max_tokens"])


def product_rate(options: argparse.Namespace, setting: str, model: Model, tokens: int) -> float:
    """Of one layer's four products with weights, for a full batch."""
    hidden, wide = model.hidden, model.intermediate
    shapes = [(3 * hidden, hidden), (hidden, hidden), (wide, hidden), (hidden, wide)]
    sizes = [str(size) for shape in shapes for size in (tokens, *shape)]
    command = [runs.BUILD / PRODUCTS, options.device, setting, str(options.seconds), *sizes]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(done.stderr.strip())
    return float(done.stdout)


def main() -> None:
    options = arguments()
    binary = runs.program(options.sluice)
    device = describe(binary, options.device)
    if subprocess.run(["ninja", "-C", runs.BUILD, PRODUCTS], capture_output=True).returncode != 0:
        raise Failure(f"cannot build {PRODUCTS}; `scripts/build {PRODUCTS}` says why")
    model = Model(Path(fetch(binary, options.model)))
    texts = random.Random(0).choices(read_texts(options.texts), k=options.sample)
    lengths = [len(ids) for ids in model.tokenizer()(texts)]
    operations = sum(map(model.flops, lengths))
    target = [str(model.folder), "--device", options.device]
    tokens = batch_tokens(binary, target)

    rates: dict[str, list[float]] = {OURS: [], TUNED: [], STOCK: []}
    with serve(binary, *target) as (_, client):
        client.embed(texts, len(texts))
        for turn in range(options.rounds):
            runs.progress(f"round {turn + 1} of {options.rounds}")
            start = time.perf_counter()
            client.embed(texts, len(texts))
            rates[OURS].append(operations / (time.perf_counter() - start) / 1e9)
            rates[TUNED].append(product_rate(options, "tuned", model, tokens))
            rates[STOCK].append(product_rate(options, "stock", model, tokens))

    def row(name: str) -> list[str]:
        shares = [ours / theirs for ours, theirs in zip(rates[OURS], rates[name], strict=True)]
        return [
            name,
            report.spread(rates[name], 1),
            "" if name == OURS else report.spread(shares, 2),
        ]

    texts_per_s = [rate * 1e9 / operations * len(texts) for rate in rates[OURS]]
    print(f"{report.hardware()}\n{device}\n{report.versions(binary, [])}\n")
    print(f"{len(texts)} texts of {sum(lengths) / len(texts):.1f} tokens, in batches of {tokens}:")
    print(f"{report.spread(texts_per_s)} texts/s\n")
    print(report.table(["", "GFLOP/s", "Sluice's share of it"], map(row, rates)), end="")


if __name__ == "__main__":
    run_main(main)
