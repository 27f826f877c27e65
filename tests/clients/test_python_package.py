"""Installing the client with pip. The build backend and the dependencies are this environment's,
so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import sluice
from harness import PATIENCE_S, ROOT

pytestmark = pytest.mark.once

OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, *OFFLINE)


def install_and_use(source, folder, server):
    pip("install", "--no-compile", "--target", folder / "site", source)
    program = f"""
import importlib.metadata, sluice
with sluice.Client({server.address!r}) as client:
    print(client.infer([2], pipeline="lookup")["y"])
print(sluice.__file__)
print(importlib.metadata.version("sluice-client"))
"""
    env = {**os.environ, "PYTHONPATH": str(folder / "site")}
    printed = run(sys.executable, "-c", program, cwd=folder, env=env).splitlines()
    assert printed == ["[[12.]]", str(folder / "site/sluice/__init__.py"), sluice.__version__]
    assert (folder / "site/sluice/py.typed").exists()


def test_its_version_is_the_servers(server):
    assert sluice.__version__ == server.connect().call("describe")["version"]


def test_a_wheel(tmp_path, server):
    pip("wheel", "--wheel-dir", tmp_path, ROOT / "clients/python")
    (wheel,) = tmp_path.glob("sluice_client-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        info = f"sluice_client-{sluice.__version__}.dist-info"
        metadata = archive.read(f"{info}/METADATA").decode().splitlines()
        assert archive.read(f"{info}/licenses/LICENSE") == (ROOT / "LICENSE").read_bytes()
    needed = [line for line in metadata if line.startswith("Requires-Dist") and "extra" not in line]
    assert needed == ["Requires-Dist: msgpack>=1.0", "Requires-Dist: numpy>=1.21"]
    install_and_use(wheel, tmp_path, server)


@pytest.mark.skipif(not shutil.which("git"), reason="NOT TESTED: git is not installed")
def test_a_git_url(tmp_path, server):
    repository = tmp_path / "repository"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "clients", repository / "clients", ignore=ignore)
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "-m", "Add the client"]):
        run(*git, *step, env=env)
    install_and_use(f"git+{repository.as_uri()}#subdirectory=clients/python", tmp_path, server)
