"""Folders of pictures as an input of bytes. Nothing here decodes them."""

import base64
import os
from pathlib import Path

import pytest
from file_runs import echo, file, outcome, refusal, run

from harness import sluice

PICTURES = ["10.jpg", "9.JPG", "B.png", "a b/z.jpeg", "a b/é/1.png", "a.webp", "c.png"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(rows):
    return [base64.b64decode(row["x"]).decode() if "x" in row else None for row in rows]


def test_order_names_and_what_is_left_out():
    for name in [*reversed(PICTURES), ".hidden.jpg", ".cache/1.jpg", "notes.txt", "a b/Thumbs.db"]:
        file(f"my photos/{name}", name)
    os.symlink(".", "my photos/loop")
    target = echo("bytes", "rows")
    done = sluice("run", target, "--input", "my photos")
    assert "leaves out 3 files not named as pictures" in done.stderr
    rows = run(target, "--input", "my photos/")
    assert [row["file"] for row in rows] == contents(rows) == PICTURES
    row = run(target, "--input", "my photos", "--keep", "name,folder", "--keep", "p=path")[4]
    assert [row["name"], row["folder"], row["p"]] == ["1.png", "a b/é", "my photos/a b/é/1.png"]
    assert (
        contents(run(target, "--input", "my photos/a b", "--format", "files"))[0] == "a b/Thumbs.db"
    )


def test_files_that_cannot_be_read_are_bad_rows():
    file("in/a.jpg", "a"), file("in/e.jpg", "e")
    os.symlink("gone", "in/b.jpg"), os.mkfifo("in/c.jpg")
    os.truncate(file("in/d.jpg", ""), (64 << 20) + 1)
    rows, log = outcome(echo("bytes", "rows"), "--input", "in")
    assert contents(rows) == ["a", None, None, None, "e"]
    assert rows[1] == {"file": "b.jpg", "error": "in/b.jpg: No such file or directory"}
    assert "in/c.jpg: it is not a regular file" in log and "in/d.jpg: the file is larger" in log


def test_pictures_by_name_and_from_standard_input():
    target = echo("bytes", "rows")
    rows = run(target, "--input", file("b.jpg", "1\n2"), file("a.png", "3"))
    assert [row["file"] for row in rows] == ["b.jpg", "a.png"] and contents(rows) == ["1\n2", "3"]
    jpeg = b"\xff\xd8\xff\n" * 99_999
    assert run(target, "--input", "-", stdin=jpeg) == [{"x": base64.b64encode(jpeg).decode()}]


def test_wrong_folders_and_outputs_inside_them():
    target = echo("bytes", "rows")
    labels = file("in/sub/labels.csv", "mine")
    assert "no file in the folder in is named as a picture" in refusal(target, "--input", "in")
    file("in/a.jpg", "a")
    assert "its columns are: file, name" in refusal(target, "--input", "in", "--keep", "id")
    assert "is in the folder of input 'x'" in refusal(target, "--input", "in", "--output", labels)
    assert Path(labels).read_text() == "mine"
    run(target, "--input", "in", "--output", "in/new.csv")
    assert Path("in/new.csv").read_text() == '"file","x"\n"a.jpg","YQ=="\n'
    assert "go into an input of bytes" in refusal(echo("float32", "rows"), "--input", "in/a.jpg")
