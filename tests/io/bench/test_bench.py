"""`sluice bench`, in process and against a server."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness import Server, sluice
from models import tiny_bert

BRIEFLY = ("--seconds", "0.2", "--warmup", "0", "--json")


@pytest.fixture
def lookup(tmp_path: Path) -> Path:
    path = tmp_path / "lookup.yaml"
    path.write_text(
        """
        version: 1
        inputs: {id: {dtype: int64, shape: [rows]}}
        constants: {table: {value: [10, 11, 12], dtype: int64}}
        nodes: {y: {op: gather, inputs: [table, id]}}
        outputs: {y: y}
        """
    )
    return path


def bench(*args: object, status: int = 0) -> tuple[dict[str, Any], str]:
    done = sluice("bench", *args, *BRIEFLY)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout), done.stderr


def test_an_array_is_one_request(lookup: Path, tmp_path: Path) -> None:
    np.save(tmp_path / "ids.npy", np.array([0, 1, 2, 1, 0], np.int32))
    report, _ = bench(lookup, "--input", tmp_path / "ids.npy", "--concurrency", 3)
    assert report["requests"] > 0 and report["errors"] == 0
    rate = report["requests"] / report["seconds"]
    assert report["requests_per_s"] == pytest.approx(rate, abs=0.01, rel=1e-6)
    assert report["rows_per_s"] == pytest.approx(5 * rate, abs=0.01, rel=1e-6)
    latency = report["latency_us"]
    assert 0 < latency["p50"] <= latency["p99"] <= latency["max"]


def test_input_is_made_up(lookup: Path) -> None:
    report, log = bench(lookup)
    assert report["requests"] > 0
    assert "made up int64 [1] for 'id'" in log


def test_failures_are_counted_and_shown(lookup: Path, tmp_path: Path) -> None:
    np.save(tmp_path / "ids.npy", [77])
    report, log = bench(lookup, "--input", tmp_path / "ids.npy", status=1)
    assert report["requests"] == 0
    assert report["errors_by_code"] == {"invalid_input": report["errors"]}
    assert f"{report['errors']} requests failed; the first with invalid_input" in log


def test_records_are_requests_and_bad_ones_are_left_out(tmp_path: Path) -> None:
    target, records = tmp_path / "p.yaml", tmp_path / "rows.jsonl"
    target.write_text(
        """
        inputs: {id: {dtype: int64, shape: [rows, n]}}
        constants: {table: {value: [10, 11, 12], dtype: int64}}
        nodes: {y: {op: gather, inputs: [table, id]}}
        outputs: {y: y}
        """
    )
    records.write_text('{"a": [0]}\n?\n{"a": [1, 2]}\n{"a": [1, 9]}\n')
    report, log = bench(target, "--input", records, "--column=a", "--concurrency=1", status=1)
    assert "rows.jsonl, line 2: not valid JSON" in log and "1 bad row was left out" in log
    assert abs(report["requests"] - 2 * report["errors"]) <= 3 and report["errors"] > 0
    (tmp_path / "rows.csv").write_text("a;b\n0;1\n2;2\n")
    report, _ = bench(target, "--input", tmp_path / "rows.csv")
    assert report["rows_per_s"] == report["requests_per_s"] > 0


def test_a_rate_is_never_exceeded(lookup: Path) -> None:
    with Server(lookup) as server:
        report, _ = bench("--connect", server.address, "--rate", 100)
        served = server.connect().call("stats")["pipelines"]["lookup"]
    assert 0 < report["requests"] <= served["answered"] == served["accepted"] <= 20


@pytest.mark.parametrize("remote", [False, True])
def test_deadlines_are_sent_and_counted(tmp_path: Path, remote: bool) -> None:
    path = tmp_path / "slow.yaml"
    path.write_text(
        """
        version: 1
        inputs: {x: {dtype: float32, shape: [rows]}}
        nodes: {y: {op: rate_limit, input: x, rate: 0.01, burst: 3}}
        outputs: {y: y}
        """
    )
    load = ("--rate", 100, "--timeout", "1s")
    if remote:
        with Server(path) as server:
            report, _ = bench("--connect", server.address, *load)
    else:
        report, _ = bench(path, *load)
    assert 0 < report["on_time_per_s"] <= report["requests_per_s"] and report["requests"] <= 4
    assert set(report["errors_by_code"]) <= {"deadline", "overloaded"}
    assert sum(report["errors_by_code"].values()) == report["errors"] > 0


def test_a_late_answer_is_not_on_time(lookup: Path) -> None:
    done = sluice("bench", lookup, "--rate", 100, "--timeout", "1ns", *BRIEFLY)
    assert json.loads(done.stdout)["on_time_per_s"] == 0


def test_lines_go_round_in_order(lookup: Path, tmp_path: Path) -> None:
    tiny_bert(tmp_path / "bert")
    lines = tmp_path / "lines.txt"
    lines.write_text("a " * 500 + "\nshort\n\n")
    with Server(tmp_path / "bert", lookup) as server:
        connect = ("--connect", server.address)
        unnamed, unknown = sluice("bench", *connect), sluice("bench", *connect, "--pipeline", "x")
        report, _ = bench(*connect, "--pipeline", "bert", "--input", lines, "--concurrency", 4)
        served = server.connect().call("stats")["pipelines"]["bert"]
    assert unnamed.returncode == 2 and "serves bert, lookup" in unnamed.stderr
    assert unknown.returncode == 2 and "no pipeline 'x'" in unknown.stderr
    assert 0 <= served["answered"] - report["requests"] <= 4
    assert served["rows"] == served["answered"]
    assert served["truncated"] == (served["answered"] + 2) // 3


def test_nobody_listens(tmp_path: Path) -> None:
    done = sluice("bench", "--connect", f"unix:{tmp_path}/none")
    assert done.returncode == 1 and "none" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "either a TARGET or --connect"),
        (("x.yaml", "--rate", "1", "--concurrency", "1"), "either --concurrency or --rate"),
        (("x.yaml", "--warmup", "soon"), "not a number of seconds"),
        (("x.yaml", "--seconds", "1e30"), "at most"),
    ],
)
def test_wrong_usage(args: tuple[str, ...], message: str) -> None:
    done = sluice("bench", *args)
    assert done.returncode == 2 and message in done.stderr
