"""`sluice pull` and hf: targets, against a hub on loopback."""

import json
import os
import pty
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from mock_hub import REPOSITORY, Handler, MockHub, etag_of

from checkpoints import checkpoint
from harness import BINARY, PATIENCE_S, sluice
from models import tiny_bert
from pictures import tiny_classifier

TARGET = f"hf:{REPOSITORY}"
MODEL = "onnx/model.onnx"
Files = dict[str, bytes]


def read_folder(folder: Path) -> Files:
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Files:
    """Exactly the files that loading needs."""
    found = read_folder(tiny_bert(tmp_path_factory.mktemp("tiny"), layers=1))
    needed = {name: found[name] for name in ("config.json", "tokenizer.json", MODEL)}
    modules = [("Transformer", ""), ("Pooling", "the pooling")]
    needed["modules.json"] = json.dumps(
        [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in modules]
    ).encode()
    needed["the pooling/config.json"] = b'{"pooling_mode_cls_token": true}'
    return needed


@pytest.fixture
def hub(files: Files, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[MockHub]:
    mock = MockHub()
    mock.publish({**files, "README.md": b"unused", "onnx/model_int8.onnx": b"unused"})
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", mock.url + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield mock
    mock.close()


def pull(target: str = TARGET, **env: object) -> Path:
    done = sluice("pull", target, env=env)
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def refusal(status: int, *args: object, **env: object) -> str:
    done = sluice(*args, env=env)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def loads(**env: object) -> bool:
    return sluice("check", TARGET, env=env).returncode == 0


def test_fetches_only_what_loading_needs(hub: MockHub, files: Files, tmp_path: Path) -> None:
    done = sluice("pull", TARGET)
    snapshot = tmp_path / "hub/models--acme--tiny/snapshots" / hub.revisions["main"]
    assert done.stdout == f"{snapshot}\n"
    assert read_folder(snapshot) == files
    assert os.readlink(snapshot / MODEL) == f"../../../blobs/{etag_of(MODEL, files[MODEL])}"
    assert f"downloading {MODEL}" in done.stderr and "\r" not in done.stderr


def test_first_use_downloads_and_later_ones_stay_off_the_network(
    hub: MockHub, tmp_path: Path
) -> None:
    arguments = ("--input", "-", "--output", "-")
    first = sluice("run", TARGET, *arguments, stdin=b"hello\n")
    assert first.returncode == 0, first.stderr
    hub.seen.clear()
    assert sluice("run", TARGET, *arguments, stdin=b"hello\n").stdout == first.stdout
    assert hub.seen == []
    assert sluice("run", pull(), *arguments, stdin=b"hello\n").stdout == first.stdout


def test_bar_on_a_terminal(hub: MockHub) -> None:
    ours, theirs = pty.openpty()
    subprocess.run([BINARY, "pull", TARGET], stderr=theirs, check=True, timeout=PATIENCE_S)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):
        while True:
            shown += os.read(ours, 1 << 16)
    os.close(ours)
    assert b"\r" + MODEL.encode() in shown and b"####] 100%" in shown


def test_huggingface_hub_reads_our_cache(hub: MockHub, files: Files, tmp_path: Path) -> None:
    snapshot, cache = pull(), tmp_path / "hub"
    found = hf_hub_download(REPOSITORY, MODEL, cache_dir=cache, local_files_only=True)
    assert Path(found) == snapshot / MODEL
    report = scan_cache_dir(cache)
    (repository,) = report.repos
    assert not report.warnings and set(repository.refs) == {"main"}
    assert repository.nb_files == len(files)


def test_we_read_its_cache(hub: MockHub, tmp_path: Path) -> None:
    snapshot_download(REPOSITORY, cache_dir=tmp_path / "hub", endpoint=hub.url, token=False)
    hub.seen.clear()
    assert loads()
    assert hub.seen == []


def test_partial_cache_is_completed_not_misread(hub: MockHub, tmp_path: Path) -> None:
    for name in ("config.json", "tokenizer.json", MODEL):
        hf_hub_download(REPOSITORY, name, cache_dir=tmp_path / "hub", endpoint=hub.url, token=False)
    hub.seen.clear()
    assert "not known to be complete" in refusal(2, "check", TARGET, HF_HUB_OFFLINE=1)
    assert loads()
    assert hub.downloads() == ["modules.json", "the pooling/config.json"]


def test_external_weights(hub: MockHub, files: Files, tmp_path: Path) -> None:
    model = onnx.load_from_string(files[MODEL])
    (tmp_path / "export").mkdir()
    onnx.save(model, tmp_path / "export/model.onnx", save_as_external_data=True, location="w #1")
    export = {f"onnx/{name}": data for name, data in read_folder(tmp_path / "export").items()}
    hub.publish({**files, **export})
    snapshot = pull()
    assert read_folder(snapshot) == {**files, **export}
    assert hub.downloads().count("onnx/w #1") == 1
    assert loads(HF_HUB_OFFLINE=1)
    (snapshot / "onnx/w #1").resolve().unlink()
    assert "onnx/w #1" in refusal(2, "check", TARGET, HF_HUB_OFFLINE=1)


def test_a_checkpoint_is_fetched_only_where_it_is_needed_and_can_run(
    hub: MockHub, files: Files, tmp_path: Path
) -> None:
    folder = checkpoint(tiny_bert(tmp_path / "export", layers=1), tmp_path / "plain")
    weights = {"model.safetensors": (folder / "model.safetensors").read_bytes()}
    hub.publish({**files, **weights})
    assert read_folder(pull()) == files

    plain = {name: data for name, data in files.items() if name != MODEL} | weights
    other = files["config.json"].replace(b'"bert"', b'"mpnet"')
    export = f"optimum-cli export onnx --task feature-extraction --model {REPOSITORY} FOLDER"
    hub.publish({**plain, "config.json": other})
    log = refusal(2, "pull", TARGET)
    assert "the model type 'mpnet' is not built in" in log and export in log
    hub.publish({name: data for name, data in plain.items() if name != "tokenizer.json"})
    assert export in refusal(2, "pull", TARGET)
    assert "model.safetensors" not in hub.downloads()

    hub.publish({**plain, "pytorch_model.bin": b"unused"})
    assert read_folder(pull()) == plain
    hub.seen.clear()
    assert loads() and hub.seen == []


def test_revisions(hub: MockHub, files: Files) -> None:
    commit = hub.publish({**files, "tokenizer_config.json": b"{}"}, "refs/pr/1")
    assert pull(f"{TARGET}@refs/pr/1").name == commit
    assert pull(f"{TARGET}@{commit}", HF_HUB_OFFLINE="true").name == commit
    assert "not in the cache" in refusal(2, "pull", TARGET, HF_HUB_OFFLINE=1)
    assert "no such revision" in refusal(2, "pull", f"{TARGET}@v9")


def test_update_keeps_the_old_commit_until_the_new_is_whole(hub: MockHub, files: Files) -> None:
    old = pull()
    new = hub.publish({**files, "config.json": files["config.json"] + b"\n"})
    hub.faults["config.json"] = lambda request, _: request.answer(503, {})
    assert "HTTP 503" in refusal(1, "pull", TARGET)
    assert pull(HF_HUB_OFFLINE=1) == old
    hub.faults.clear()
    hub.seen.clear()
    assert pull().name == new == pull(HF_HUB_OFFLINE=1).name
    assert hub.downloads() == ["config.json"]


def test_pull_repairs_a_damaged_file(hub: MockHub, files: Files) -> None:
    (pull() / MODEL).write_bytes(files[MODEL][::-1])
    assert read_folder(pull()) == files


def cut_off(request: Handler, data: bytes) -> None:
    request.begin(200, {"Content-Length": len(data)})
    request.wfile.write(data[: len(data) // 2])


def stall(request: Handler, data: bytes) -> None:
    request.begin(200, {"Content-Length": len(data)})
    request.hub.closing.wait()


FAULTS: list[tuple[str, Callable[[Handler, bytes], None], str]] = [
    (MODEL, cut_off, "broke off"),
    (MODEL, lambda request, data: request.answer(200, {}, data[:-1]), "broke off"),
    (MODEL, lambda request, data: request.answer(200, {}, data + b"x"), "longer than"),
    (MODEL, lambda request, data: request.answer(200, {}, data[::-1]), "corrupt"),
    ("modules.json", lambda request, data: request.answer(200, {}, data[::-1]), "corrupt"),
    (MODEL, stall, "timed out"),
]


@pytest.mark.parametrize(("name", "fault", "message"), FAULTS)
def test_broken_download_never_counts(
    hub: MockHub,
    files: Files,
    tmp_path: Path,
    name: str,
    fault: Callable[[Handler, bytes], None],
    message: str,
) -> None:
    hub.faults[name] = fault
    log = refusal(1, "pull", TARGET, HF_HUB_DOWNLOAD_TIMEOUT=1 if fault is stall else None)
    assert f"{TARGET}: {name}: " in log and message in log
    assert not list(tmp_path.glob(f"hub/*/blobs/{etag_of(name, files[name])}*"))
    refusal(2, "check", f"{TARGET}@{hub.revisions['main']}", HF_HUB_OFFLINE=1)
    hub.faults.clear()
    assert read_folder(pull()) == files


def test_killed_pull_is_finished_by_the_next(hub: MockHub, files: Files) -> None:
    halfway = threading.Event()

    def hang(request: Handler, data: bytes) -> None:
        cut_off(request, data)
        halfway.set()
        hub.closing.wait()

    hub.faults[MODEL] = hang
    with subprocess.Popen([BINARY, "pull", TARGET], stderr=subprocess.DEVNULL) as process:
        reached = halfway.wait(PATIENCE_S)
        process.kill()
    assert reached and not loads(HF_HUB_OFFLINE=1)
    hub.faults.clear()
    hub.seen.clear()
    assert read_folder(pull()) == files
    assert hub.downloads() == [MODEL]


def test_concurrent_pulls_download_each_file_once(hub: MockHub, files: Files) -> None:
    with ThreadPoolExecutor(4) as pool:
        (snapshot,) = set(pool.map(pull, [TARGET] * 4))
    assert read_folder(snapshot) == files
    assert sorted(hub.downloads()) == sorted(files)


@pytest.mark.parametrize("stored", [False, True])
def test_token_goes_to_the_hub_alone(hub: MockHub, tmp_path: Path, stored: bool) -> None:
    hub.token = "hf_madeup"
    assert "needs HF_TOKEN" in refusal(2, "pull", TARGET)
    log = refusal(2, "pull", TARGET, HF_TOKEN="hf_wrong")
    assert "the token does not allow it" in log and "hf_wrong" not in log
    hub.seen.clear()
    (tmp_path / "token").write_bytes(b"hf_madeup\r\n" if stored else b"hf_outdated")
    done = sluice("pull", TARGET, env={"HF_TOKEN": None if stored else hub.token})
    assert done.returncode == 0 and hub.token not in done.stderr
    sent = {(seen.server, seen.authorization) for seen in hub.seen}
    assert sent == {("hub", "Bearer hf_madeup"), ("storage", None)}


def test_refusals_name_their_cause(hub: MockHub, files: Files) -> None:
    assert "hf:acme/other: not found" in refusal(2, "pull", "hf:acme/other")
    assert "hf:acme/other: not found" in refusal(2, "check", "hf:acme/other")
    hub.publish({name: data for name, data in files.items() if name != MODEL})
    assert "no model.onnx or onnx/model.onnx" in refusal(2, "pull", TARGET)
    hub.refusal = (403, "GatedRepo")
    assert "gated" in refusal(2, "pull", TARGET)
    hub.seen.clear()
    assert "HF_ENDPOINT must be" in refusal(2, "pull", TARGET, HF_ENDPOINT=hub.url[7:])
    assert "no token has" in refusal(2, "pull", TARGET, HF_TOKEN="two\nlines")
    assert hub.seen == []
    hub.close()
    log = refusal(1, "pull", TARGET, HF_ENDPOINT=hub.url.replace("//", "//me:madeup@"))
    assert "cannot reach 127.0.0.1" in log and "madeup" not in log


@pytest.mark.parametrize(
    "name", ["acme/tiny", "hf:", "hf:tiny", "hf:a/b/c", "hf:../b", "hf:a/b@", "hf:a/b@../../x"]
)
def test_wrong_names(hub: MockHub, name: str) -> None:
    assert "expected hf:ORG/NAME" in refusal(2, "pull", name)
    assert hub.seen == []


def test_names_from_the_server_stay_in_the_cache(
    hub: MockHub, files: Files, tmp_path: Path
) -> None:
    outside = "../../../../outside"
    modules = files["modules.json"].replace(b"the pooling", outside.encode())
    hub.publish({**files, "modules.json": modules, f"{outside}/config.json": b"{}"})
    assert "not inside its folder" in refusal(2, "pull", TARGET)
    hub.etags["config.json"] = outside
    assert "no checksum" in refusal(1, "pull", TARGET)
    for hub.listing in (json.dumps({"sha": outside, "siblings": []}).encode(), b"<html>", b""):
        assert "not a commit" in refusal(1, "pull", TARGET)
    assert os.listdir(tmp_path) == ["hub"]


def test_cache_location(hub: MockHub, tmp_path: Path) -> None:
    env: dict[str, object] = {"HOME": tmp_path, "HF_HOME": None, "XDG_CACHE_HOME": None}
    steps: list[tuple[dict[str, object], str]] = [
        ({}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": tmp_path / "xdg"}, "xdg/huggingface/hub"),
        ({"HF_HOME": "~/home"}, "home/hub"),
        ({"HF_HUB_CACHE": tmp_path / "own"}, "own"),
    ]
    for change, cache in steps:
        env.update(change)
        assert pull(TARGET, **env).parents[2] == tmp_path / cache
    (tmp_path / "file").touch()
    assert "cannot write to the cache" in refusal(1, "pull", TARGET, HF_HOME=tmp_path / "file")


def test_an_image_classifier_needs_its_preprocessor_and_no_tokenizer(
    hub: MockHub, tmp_path: Path
) -> None:
    needed = read_folder(tiny_classifier(tmp_path / "tiny"))
    hub.publish({**needed, "README.md": b"unused"})
    assert read_folder(pull()) == needed
    assert sluice("check", TARGET, env={"HF_HUB_OFFLINE": 1}).returncode == 0
    del needed["preprocessor_config.json"]
    hub.publish(needed)
    done = sluice("pull", TARGET)
    assert done.returncode == 2 and "has no preprocessor_config.json" in done.stderr
