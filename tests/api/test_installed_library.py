"""libsluice, its headers and the two examples, as a user has them after `meson install`."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import harness
from harness import PATIENCE_S, ROOT, RpcError, Server, sluice
from installed import install, succeed
from models import tiny_bert

pytestmark = pytest.mark.once

STRICT = ("-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers")


def header(name):
    return install().prefix / "include" / name


def test_exports_exactly_what_the_header_declares():
    code = succeed("cc", "-E", "-P", header("sluice.h"))
    declared = set(re.findall(r"\b(sluice_\w+)\(", re.sub(r"typedef[^;{]*;", "", code)))
    assert {"sluice_open", "sluice_submit", "sluice_close"} <= declared
    symbols = succeed("nm", "-D", "--defined-only", install().libdir / "libsluice.so")
    # The version's own name is an absolute symbol.
    exported = re.findall(r"^\w+ [^A] (\S+)$", symbols, re.MULTILINE)
    assert sorted(exported) == sorted(f"{name}@@SLUICE_0.1" for name in declared)


def test_has_a_soname_that_the_program_does_not_need():
    assert "soname: [libsluice.so.0]" in succeed("readelf", "-d", install().libdir / "libsluice.so")
    assert "libsluice" not in succeed("readelf", "-d", install().binary)
    assert install().pkg_config("--modversion") == sluice("--version").stdout.split()[1:]


@pytest.mark.parametrize("names", [["sluice.h"], ["sluice_op.h"], ["sluice_op.h", "sluice.h"] * 2])
@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_headers_compile_alone_and_together(compiler, names):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("NOT TESTED: there is no C++ compiler; install g++")
    includes = [word for name in names for word in ("-include", header(name))]
    succeed(*compiler.split(), *STRICT, "-pedantic", "-fsyntax-only", *includes, os.devnull)


@pytest.fixture(scope="module")
def embed(tmp_path_factory):
    program = tmp_path_factory.mktemp("embed") / "embed"
    flags = install().pkg_config("--cflags", "--libs")
    succeed("cc", *STRICT, ROOT / "examples" / "embed.c", "-o", program, *flags)
    env = {**os.environ, "LD_LIBRARY_PATH": str(install().libdir), "GOMP_SPINCOUNT": "5000"}
    assert str(install().libdir / "libsluice.so.0") in succeed("ldd", program, env=env)
    return lambda target, lines: subprocess.run(
        [program, target], input=lines, env=env, capture_output=True, timeout=PATIENCE_S
    )


def test_the_library_example_embeds_as_the_program_does(embed, tmp_path):
    model = tiny_bert(tmp_path / "model")
    words = ["the", "cat", "sat", "on", "a", "mat", "hello"]
    # More than the example lets be open at once.
    lines = "".join(" ".join(words[: 1 + i * 3 % 7]) + "\n" for i in range(700)).encode()
    done = embed(model, lines)
    assert done.returncode == 0, done.stderr
    rows = sluice("run", model, "--input", "-", stdin=lines).stdout.splitlines()
    want = [json.loads(row)["embedding"] for row in rows]
    assert len(want) == 700
    np.testing.assert_allclose(np.loadtxt(done.stdout.splitlines()), want, atol=1e-5)

    done = embed(model, b"cat\n\xff\ncat\n")
    assert (done.returncode, len(done.stdout.splitlines())) == (1, 2)
    assert b"line 2: input 'text': element 0 is not valid UTF-8" in done.stderr


def test_the_library_example_tells_why_it_cannot_load(embed, tmp_path):
    done = embed(tmp_path / "absent.yaml", b"")
    assert done.returncode == 2
    assert b"absent.yaml: No such file" in done.stderr


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "libclip_norm.so"
    flags = (*install().pkg_config("--cflags"), "-lm", "-Wl,--no-undefined")
    source = ROOT / "examples" / "clip_norm.c"
    succeed("cc", *STRICT, "-shared", "-fPIC", source, "-o", library, *flags)
    return library


def test_the_library_loads_plugins(embed, plugin, tmp_path):
    tiny_bert(tmp_path / "model")
    (tmp_path / "short.yaml").write_text(f"""
        plugins: [{plugin}]
        inputs: {{text: {{dtype: string, shape: [rows]}}}}
        nodes:
          model: {{op: model, path: model, input: text}}
          short: {{op: example_clip_norm, input: model.embedding, limit: 0.25, order: l1}}
        outputs: {{embedding: short}}
    """)
    done = embed(tmp_path / "short.yaml", b"the cat\n")
    assert done.returncode == 0, done.stderr
    assert np.abs(np.loadtxt([done.stdout])).sum() == pytest.approx(0.25, rel=1e-4)


def test_the_plugin_example_is_served(plugin, monkeypatch):
    config = shutil.copy(ROOT / "examples" / "clip_norm.yaml", plugin.parent)
    monkeypatch.setattr(harness, "BINARY", install().binary)
    with Server(config) as server:
        client = server.connect()
        got = client.infer({"x": np.float32([[6, 8], [0.3, -0.4]])})
        np.testing.assert_allclose(got["y"], [[3, 4], [0.3, -0.4]], rtol=1e-6)
        np.testing.assert_allclose(got["norm"], [10, 0.5], rtol=1e-6)
        with pytest.raises(RpcError, match="invalid_input: node 'clipped': a row holds NaN"):
            client.infer({"x": np.float32([[np.nan]])})
