"""What users may give as an input, and what they get back."""

import array
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from clients_support import DTYPES

import sluice
from harness import ROOT

NUMBERS = [name for name in DTYPES if name not in ("string", "bytes")]


@pytest.fixture(scope="module")
def echo(server):
    with sluice.Client(server.address, token="") as client:
        yield lambda pipeline, value: client.infer({"x": value}, pipeline=pipeline)["y"]


@pytest.mark.parametrize("name", NUMBERS)
def test_every_type_of_number_converts_to_every_other(echo, name):
    for given in [*NUMBERS, "uint16", "uint32", "uint64", "longdouble", ">f4", ">i8"]:
        got = echo(name, np.array([1, 0, 1]).astype(given))
        assert (got.dtype, got.tolist()) == (np.dtype(name), [1, 0, 1]), given
        assert got.flags.writeable and got.flags.owndata


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: x[::-2],
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">f8").T.copy().T,
        lambda x: np.broadcast_to(x[1], (5, 3)),
        lambda x: x[:0],
        lambda x: x.astype(object),
        lambda x: x.tolist(),
        list,
    ],
)
def test_layouts(echo, layout):
    given = layout(np.arange(12, dtype=np.float32).reshape(4, 3))
    got = echo("matrix", given)
    assert got.shape == np.shape(given)
    assert got.tolist() == np.asarray(given).tolist()


@pytest.mark.parametrize(
    ("pipeline", "given", "want"),
    [
        ("float32", np.array([0.1, np.inf, np.nan]), np.float32([0.1, np.inf, np.nan])),
        ("float32", [0.1, 2], np.float32([0.1, 2])),
        ("float32", [2**24, -(2**63)], np.float32([2**24, -(2**63)])),
        ("float32", range(3), np.float32([0, 1, 2])),
        ("float32", array.array("d", [0.5]), np.float32([0.5])),
        ("bfloat16", [0.1], np.array([0.1], ml_dtypes.bfloat16)),
        ("int64", [2**63 - 1, -(2**63)], np.int64([2**63 - 1, -(2**63)])),
        ("int64", np.array([-(2.0**63), 3.0]), np.int64([-(2**63), 3])),
        ("int8", (-128, 127.0), np.int8([-128, 127])),
        ("matrix", [], np.zeros((0, 3), np.float32)),
        ("scalar", 7, np.array(7, np.int32)),
        ("scalar", np.int64(7), np.array(7, np.int32)),
        ("scalar", np.array(7.0), np.array(7, np.int32)),
        ("pcm", np.int16([16384]), np.float32([0.5])),
        ("pcm", np.array([16384], ">i2"), np.float32([0.5])),
        ("pcm", np.float64([0.25]), np.float32([0.25])),
        ("float32", np.int16([16384]), np.float32([16384])),
        ("string", "é\0", np.array(["é\0"], object)),
        ("string", ("a", np.str_("")), np.array(["a", ""], object)),
        ("string", np.array(["a", "b", "猫"])[::2], np.array(["a", "猫"], object)),
        ("string", np.array([], str), np.array([], object)),
        ("table", np.array([["a", "b"], ["c", "d"]]).T, np.array([["a", "c"], ["b", "d"]], object)),
        ("table", [np.array(["a", "b"])], np.array([["a", "b"]], object)),
        ("bytes", b"\xff\0", np.array([b"\xff\0"], object)),
        ("bytes", np.array([b"a\0", b""], object), np.array([b"a\0", b""], object)),
        ("bytes", np.array([b"ab", b"c"]), np.array([b"ab", b"c"], object)),
    ],
)
def test_conversions(echo, pipeline, given, want):
    got = echo(pipeline, given)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("pipeline", "given", "message"),
    [
        ("uint8", [1, 300], "input 'x': item 1: uint8 cannot hold 300"),
        ("uint8", np.int8([-1]), "cannot hold -1"),
        ("int32", np.int64([2**31]), "cannot hold 2147483648"),
        ("int32", np.float32([2**31]), "int32 cannot hold"),
        ("int64", np.uint64([2**63]), "cannot hold 9223372036854775808"),
        ("int64", np.float64([2**63]), "int64 cannot hold"),
        ("int64", [2**53 + 1, 1.0], "only integers"),
        ("int64", [2**63, -1], "only integers"),
        ("int64", [2**70], "numbers that fit int64"),
        ("int64", [1.5], "cannot hold 1.5"),
        ("int64", [np.nan], "cannot hold nan"),
        ("float32", [2**24 + 1], "cannot hold 16777217"),
        ("float64", np.int64([2**63 - 1]), "float64 cannot hold"),
        ("bfloat16", [257], "cannot hold 257"),
        ("float16", [70000], "cannot hold 70000"),
        ("float32", [1e39], "cannot hold 1e"),
        ("bool", [2], "cannot hold 2"),
        ("float32", [1j], "complex128"),
        ("float32", ["1"], "expected numbers"),
        ("float32", [1, None], "expected numbers"),
        ("float32", None, "input 'x'"),
        ("matrix", [[1, 2, 3], [4]], "input 'x'"),
        ("matrix", [[1, 2]], "input 'x'"),
        ("string", [1], "expected a string"),
        ("string", {"a"}, "got set"),
        ("string", [object()], "type object"),
        ("string", "\ud800", "surrogate"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_refusals(echo, pipeline, given, message):
    with pytest.raises(sluice.InvalidInputError, match=message):
        echo(pipeline, given)


def test_only_bfloat16_needs_ml_dtypes(server):
    program = f"""
import sys
sys.modules["ml_dtypes"] = None
import sluice
client = sluice.Client({server.address!r})
print(client.infer([1], pipeline="float16")["y"])
client.infer([1], pipeline="bfloat16")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "clients/python", capture_output=True, text=True
    )
    assert done.stdout == "[1.]\n"
    assert done.stderr.endswith(
        "sluice.Error: bfloat16 needs the package ml_dtypes, which is not installed\n"
    )
