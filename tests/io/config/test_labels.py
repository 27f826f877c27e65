"""The attribute `labels` of top_k."""

import json

import numpy as np

import plans
from harness import Server, sluice

NAMES = ["tench", "great white shark, man-eater", "crème brûlée", "zebra"]
FILES = {
    "saved.txt": "\ufeff" + " \r\n".join(NAMES) + "\r\n\r\n",
    "config.json": json.dumps({"id2label": {str(i): NAMES[i] for i in (2, 0, 3, 1)}}),
    "timm.json": json.dumps({"label_names": NAMES}),
    "gaps.json": json.dumps({"id2label": {"1": "one"}}),
    "short.txt": "a\nb\nc\n",
    "long.json": json.dumps({"id2label": {"4": "fifth"}}),
    "none.json": "{}",
}


def config(folder, files, shape="[rows, 4]"):
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    lines = [f"inputs: {{x: {{dtype: float32, shape: {shape}}}}}", "nodes:"]
    lines += ["  odds: {op: softmax, input: x}"]
    lines += [f"  n{i}: {{op: top_k, input: odds, k: 2, labels: {f}}}" for i, f in enumerate(files)]
    lines += ["outputs:", *(f"  y{i}: n{i}.labels" for i in range(len(files)))]
    (folder / "a.yaml").write_text("\n".join(lines))
    return folder / "a.yaml"


def test_labels_name_the_indices(tmp_path):
    x = np.array([[0, 3, 2, 1], [5, 0, 1, 9]], np.float32)
    with Server(config(tmp_path, ["saved.txt", "config.json", "timm.json", "gaps.json"])) as server:
        got = server.connect().infer({"x": x})
    for name in "y0", "y1", "y2":
        assert got[name].tolist() == [[NAMES[1], NAMES[2]], [NAMES[3], NAMES[0]]]
    assert got["y3"].tolist() == [["one", "LABEL_2"], ["LABEL_3", "LABEL_0"]]


def test_softmax_still_fuses_and_rows_stay_free(tmp_path):
    report = plans.explain(config(tmp_path, ["config.json"], "[rows, classes]"))
    assert plans.ops(report) == ["softmax_top_k", "gather"]
    assert report["stages"][0]["batch"]["tied_by"] is None


def test_files_that_do_not_fit_are_refused_once_each(tmp_path):
    done = sluice("check", config(tmp_path, ["short.txt", "long.json", "none.json", "lost.txt"]))
    assert done.returncode == 2
    problems = [line for line in done.stderr.splitlines() if "a.yaml:" in line]
    wanted = [
        "short.txt has 3 labels, but there are 4 numbers to choose from",
        "long.json: id2label must map numbers from 0 to 3",
        "none.json: it has no 'id2label'",
        "lost.txt",
    ]
    for problem, message in zip(problems, wanted, strict=True):
        assert message in problem
