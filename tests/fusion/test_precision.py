"""bf16 and int8 from end to end. The sample texts are model-written."""

import json
import re

import numpy as np
import pytest

from harness import CPU_FLAGS, Server, sluice
from models import tiny_bert
from plans import explain, nodes

TEXTS = ["Where is my card?", "a", "", "the quick brown fox " * 12, "How do I transfer money?"]
INSTRUCTIONS = {"bf16": {"avx512_bf16"}, "int8": {"avx512_vnni", "avx_vnni"}}
# Each rounds an operand by up to 2^-9, or 2^-8 of its range. One minus the cosine goes with the
# square of that, summed over a dozen products.
LEAST_COSINE = {"bf16": 0.9999, "int8": 0.999}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return tiny_bert(tmp_path_factory.mktemp("bert"), hidden=64, intermediate=136)


@pytest.fixture(params=list(INSTRUCTIONS))
def precision(request):
    if not INSTRUCTIONS[request.param] & CPU_FLAGS:
        pytest.skip(f"NOT TESTED: this CPU has no instructions for {request.param}")
    return request.param


def run(target, *flags, env=None):
    """The embeddings of TEXTS, and the log."""
    stdin = "".join(f"{text}\n" for text in TEXTS).encode()
    done = sluice("run", target, "--pooling=mean", "--input=-", *flags, stdin=stdin, env=env)
    assert done.returncode == 0, done.stderr
    return np.array([json.loads(row)["embedding"] for row in done.stdout.splitlines()]), done.stderr


def compare(target, tmp_path, *flags):
    (tmp_path / "texts.txt").write_text("".join(f"{text}\n" for text in TEXTS))
    done = sluice("check", target, "--input", tmp_path / "texts.txt", *flags)
    assert done.returncode == 0, done.stderr
    return done


def test_answers_are_near_f32_and_check_says_how_near(bert, precision, tmp_path):
    report = explain(bert, "--precision", precision)
    assert report["self_check"] == {"ran": True, "left_out": None}
    assert {(n["op"] == "linear", n["precision"]) for n in nodes(report)} == {
        (True, precision),
        (False, "f32"),
    }
    exact, narrow = run(bert)[0], run(bert, "--precision", precision)[0]
    cosines = (exact * narrow).sum(axis=1)
    differences = np.abs(exact - narrow).max(axis=1)
    assert cosines.min() > LEAST_COSINE[precision]
    assert differences.min() > 1e-5

    done = compare(bert, tmp_path, "--precision", precision)
    said = re.fullmatch(
        r"embedding: cosine (\S+) on average, (\S+) at worst \(row \d\); "
        r"largest difference (\S+) \(row (\d)\)\n",
        done.stdout,
    )
    assert said, done.stdout
    assert float(said[1]) == pytest.approx(cosines.mean(), abs=2e-6)
    assert float(said[2]) == pytest.approx(cosines.min(), abs=2e-6)
    assert float(said[3]) == pytest.approx(differences.max(), rel=0.01)
    assert int(said[4]) == differences.argmax() + 1
    assert f"compared {len(TEXTS)} rows" in done.stderr


def test_an_answer_does_not_depend_on_its_batch_mates(bert, precision):
    with Server(bert, "--precision", precision) as server:
        client = server.connect()
        together = client.infer({"text": TEXTS * 8})["embedding"]
        assert client.call("stats")["pipelines"][bert.name]["batches"] < 8 * len(TEXTS)
        alone = [client.infer({"text": text})["embedding"][0] for text in TEXTS]
    np.testing.assert_array_equal(together, alone * 8)


@pytest.mark.parametrize("wanted", INSTRUCTIONS)
def test_a_cpu_without_the_instructions_gets_a_message_and_f32(bert, wanted):
    old_cpu = {"SLUICE_ISA": "avx2"}
    got, log = run(bert, "--precision", wanted, env=old_cpu)
    assert len(re.findall(rf"warning: {wanted} needs AVX512-.*; computing in f32", log)) == 1
    np.testing.assert_allclose(got, run(bert, env=old_cpu)[0], rtol=0, atol=1e-6)


def test_a_group_keeps_its_own_precision(precision, tmp_path):
    random = np.random.default_rng(0)
    weights, x = random.normal(size=(2, 48, 48)).astype(np.float32)
    np.save(tmp_path / "w.npy", weights)
    config = tmp_path / "p.yaml"
    config.write_text(f"""
inputs: {{x: {{dtype: float32, shape: [rows, 48]}}}}
constants: {{w: {{file: w.npy}}}}
nodes:
  narrow: {{op: matmul, inputs: [x, w], group: quick}}
  exact: {{op: matmul, inputs: [x, w], group: careful}}
  unset: {{op: matmul, inputs: [x, w]}}
outputs: {{narrow: narrow, exact: exact, unset: unset}}
groups: {{quick: {{precision: {precision}}}, careful: {{precision: f32}}}}
""")
    for flag in "f32", precision:
        with Server(config, "--precision", flag) as server:
            got = server.connect().infer({"x": x})
        errors = {name: np.abs(y - x @ weights).max() for name, y in got.items()}
        rounded = {name for name, error in errors.items() if error > 1e-3}
        assert rounded == ({"narrow"} if flag == "f32" else {"narrow", "unset"})
        assert max(errors.values()) < 0.4  # of results that reach 25


def test_check_counts_the_labels_that_change(precision, tmp_path):
    folder = tiny_bert(tmp_path / "bert", labels=["no", "yes"])
    lines = compare(folder, tmp_path, "--precision", precision).stdout.splitlines()
    assert f"label: 0 of {len(TEXTS)} rows changed" in lines
    assert any(line.startswith("score: largest difference") for line in lines)


def test_check_says_when_there_is_nothing_to_compare(bert, tmp_path):
    done = compare(bert, tmp_path)
    assert "compares f32 with f32" in done.stderr
    assert "cosine 1.000000 on average" in done.stdout
