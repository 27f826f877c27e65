"""`meson install`, scripts/deb and `meson dist`, on the objects of the build under test.
scripts/try_installs does the same from scratch."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

import harness
from harness import BINARY, PATIENCE_S, ROOT, Server, sluice
from installed import install
from models import tiny_bert

pytestmark = pytest.mark.once

MAINTAINER = {"DEBFULLNAME": "Test Maintainer", "DEBEMAIL": "test@example.org"}


def run(*command, env=None, status=0):
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"NOT TESTED: needs {program}")


def files_in(folder):
    paths = folder.rglob("*")
    return {str(path.relative_to(folder)) for path in paths if path.is_symlink() or path.is_file()}


@pytest.fixture(scope="module")
def prefix():
    return install().prefix


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not shutil.which("dpkg-deb"):
        pytest.skip("NOT TESTED: needs dpkg-deb")
    folder = tmp_path_factory.mktemp("a package")
    env = MAINTAINER | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}  # xz takes seconds
    done = run(ROOT / "scripts/deb", "--from", BINARY.parent, folder, env=env)
    run("dpkg-deb", "--raw-extract", done.stdout.strip(), folder / "unpacked")
    return folder / "unpacked"


@pytest.fixture
def use(monkeypatch, tmp_path):
    """Makes the harness run the program under a prefix, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda prefix: monkeypatch.setattr(harness, "BINARY", prefix / "bin/sluice")


def test_both_serve_minilm_from_another_folder(prefix, package, minilm, use):
    texts = ["Where is my card?", "My card has not arrived.", "The soup needs more salt."]
    for each in [prefix, package / "usr"]:
        use(each)
        with Server(minilm, "--no-tune") as server:
            asked, near, far = server.connect().infer({"text": texts})["embedding"]
        assert asked.shape == (384,)
        assert asked @ near > 0.5 > 0.2 > asked @ far


def test_no_installed_file_names_the_checkout(prefix, package):
    for folder in [prefix, package]:
        for name in files_in(folder):
            if not (folder / name).is_symlink():
                assert os.fsencode(f"{ROOT}/") not in (folder / name).read_bytes(), name


def test_the_examples_run_where_they_are_installed(prefix, use, tmp_path):
    use(prefix)
    configs = prefix / "share/sluice/configs"
    for name, given, rows in [("recommend", "user", 3), ("attention", "x", 8)]:
        data = configs / f"samples/{name}/{given}.npy"
        done = sluice("run", configs / f"{name}.yaml", "--input", data, "--output", f"{name}/")
        assert done.returncode == 0, done.stderr
        assert {len(np.load(path)) for path in (tmp_path / name).iterdir()} == {rows}
    model = {"MODEL": tiny_bert(tmp_path / "tiny")}
    done = sluice("run", configs / "search.yaml", "--input", "-", stdin=b"the cat\n", env=model)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["lines"][0] in (ROOT / "demos/sentences.txt").read_text()


def test_the_manual_completion_and_schema_are_installed(prefix):
    manual = prefix / "share/doc/sluice"
    assert files_in(manual / "docs") == files_in(ROOT / "docs")
    assert (manual / "docs/../configs/embed.yaml").is_file()  # as pipelines.md links to it
    assert (manual / "examples/embed.c").is_file()
    assert (manual / "README.md").is_file()
    completion = prefix / "share/bash-completion/completions/sluice"
    assert completion.read_text() == (ROOT / "packaging/sluice.bash").read_text()
    assert (prefix / "share/sluice/pipeline.schema.json").read_text() == sluice("schema").stdout


@needs("groff")
def test_the_man_page_is_clean_and_has_every_flag_and_variable(prefix):
    page = prefix / "share/man/man1/sluice.1"
    done = run("groff", "-ww", "-man", "-Tascii", "-P-cbou", "-rLL=80n", page)
    assert done.stderr == ""
    text = " ".join(done.stdout.split())
    rows = []
    for command in re.findall(r"^  (\w+)", sluice("--help").stdout, re.M):
        usage, *lines = sluice(command, "--help").stdout.splitlines()
        rows += [usage.removeprefix("usage: "), *lines]
    assert len(rows) > 100
    assert [row for row in rows if " ".join(row.split()) not in text] == []
    variables = set(re.findall(rb"\0((?:SLUICE|HF)_[A-Z_]+)(?=\0)", BINARY.read_bytes()))
    assert b"SLUICE_TOKEN" in variables
    assert [name for name in variables if name.decode() not in text] == []


@needs("systemd-analyze")
def test_systemd_accepts_the_unit_and_does_not_find_it_by_itself(package, tmp_path):
    assert [name for name in files_in(package) if "systemd" in name] == []
    unit = (package / "usr/share/sluice/sluice.service").read_text()
    assert '\nExecStart="/usr/bin/sluice" serve ' in unit
    unit = unit.replace("/usr/bin/sluice", f"{package}/usr/bin/sluice").replace("#Load", "Load")
    (tmp_path / "sluice.service").write_text(unit)
    done = run("systemd-analyze", "verify", "--man=no", tmp_path / "sluice.service")
    assert "sluice.service" not in done.stderr  # an unknown key is only a warning


def test_the_package_holds_the_install_under_usr(prefix, package):
    assert files_in(prefix) - files_in(package / "usr") == {"share/man/man1/sluice.1"}
    assert (package / "usr/share/doc/sluice/copyright").is_file()
    assert (
        ".ds datadir /usr/share\n" in run("zcat", package / "usr/share/man/man1/sluice.1.gz").stdout
    )
    (settings,) = package.glob("usr/lib/*/pkgconfig/sluice.pc")
    assert "prefix=/usr" in settings.read_text().splitlines()
    (library,) = (path for path in package.rglob("libsluice.so*") if not path.is_symlink())
    for binary in [package / "usr/bin/sluice", library]:
        described = run("readelf", "--sections", "--dynamic", binary).stdout
        assert ".dynsym" in described
        assert not re.search(r"\.symtab|RUNPATH|RPATH", described)


def test_the_package_describes_itself(package):
    fields = dict(re.findall(r"^([\w-]+): (.*)", (package / "DEBIAN/control").read_text(), re.M))
    assert f"sluice {fields['Version']}\n" == sluice("--version").stdout
    assert fields["Maintainer"] == "Test Maintainer <test@example.org>"
    assert re.search(r"libdnnl\S* \(>= .*libuv1\S* \(>= ", fields["Depends"])
    assert "sluice" not in fields["Depends"]
    assert (package / "DEBIAN/triggers").read_text() == "activate-noawait ldconfig\n"
    run("env", "-C", package, "md5sum", "--check", "DEBIAN/md5sums")


@needs("dpkg-deb")
def test_no_package_without_a_maintainer_or_a_build(tmp_path):
    nobody = {"DEBFULLNAME": "", "GIT_CONFIG": os.devnull}
    for env, cause in [(nobody, "set DEBFULLNAME"), (MAINTAINER, "holds no finished build")]:
        assert cause in run(ROOT / "scripts/deb", "--from", tmp_path, env=env, status=1).stderr


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="NOT TESTED: meson dist needs git's files")
def test_the_archive_holds_the_last_commit_and_all_that_the_build_reads(tmp_path):
    clone = tmp_path / "clone"  # meson dist refuses a checkout with changes
    run("git", "clone", "--quiet", ROOT, clone)
    run("meson", "setup", clone / "build", clone)
    run("meson", "dist", "-C", clone / "build", "--no-tests", "--formats", "gztar")
    run("ninja", "-C", clone / "build", "-n", "all")
    (archive,) = clone.glob("build/meson-dist/sluice-*.tar.gz")
    with tarfile.open(archive) as members:
        modes = {each.name.partition("/")[2]: each.mode for each in members if not each.isdir()}
    assert modes.keys() == set(run("git", "-C", clone, "ls-files", "-z").stdout[:-1].split("\0"))
    assert modes["scripts/build"] & 0o100
