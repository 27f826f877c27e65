"""Runs the cmocka and pytest suites on a finished build, and counts their cases together."""

import argparse
import fnmatch
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
CMOCKA_CASE = re.compile(r"\[ RUN      \] ([^\n]*)\n(.*?)(?=\[ RUN      \]|\Z)", re.DOTALL)


def count_unit(name: str, output: str, succeeded: bool) -> Counter[str]:
    """Counts the cases in one cmocka program's output, and prints why any was skipped."""
    counts: Counter[str] = Counter()
    for case, said in CMOCKA_CASE.findall(output):
        reason, skipped, _ = said.partition(f"[  SKIPPED ] {case}")
        if skipped:
            print(f"SKIPPED {name} {case}: {reason.strip() or 'no reason given'}")
            counts["skipped"] += 1
        else:
            counts["passed" if f"[       OK ] {case}" in said else "failed"] += 1
    # A leak, or a crash between cases, fails the program without failing a case.
    if not succeeded or not counts:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def run_units(build: Path, pattern: str) -> Counter[str]:
    known = json.loads((build / "meson-info" / "intro-tests.json").read_text())
    names = fnmatch.filter([test["name"] for test in known], pattern)
    if not names:
        print(f"{build} has no unit test that matches '{pattern}'")
        return Counter(failed=1)
    log = build / "meson-logs" / "testlog.json"
    log.unlink(missing_ok=True)
    command = ["meson", "test", "-C", str(build), "--no-rebuild", "--print-errorlogs", *names]
    status = subprocess.run(command).returncode
    counts: Counter[str] = Counter()
    for line in log.read_text().splitlines() if log.exists() else []:
        result = json.loads(line)
        counts += count_unit(result["name"], result["stdout"], result["result"] == "OK")
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def run_pytest(build: Path, arguments: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.xml"
        status = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "-rsfE", *arguments, f"--junitxml={report}"],
            cwd=ROOT,
            env={
                **os.environ,
                "SLUICE_BINARY": str(build / "sluice"),
                "ORT_DISABLE_TELEMETRY": "1",
            },
        ).returncode
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            marks = {child.tag for child in case}
            if marks & {"failure", "error"}:
                counts["failed"] += 1
            else:
                counts["skipped" if "skipped" in marks else "passed"] += 1
    counts["failed"] = max(counts["failed"], int(status != 0))
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", default="*", metavar="GLOB", help="which ones; '' for none")
    parser.add_argument("--no-pytest", action="store_true")
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("pytest", nargs="*", help="arguments for pytest, after --")
    options = parser.parse_args()
    build = options.build.resolve()

    counts: Counter[str] = Counter()
    if options.units:
        counts += run_units(build, options.units)
        sys.stdout.flush()
    if not options.no_pytest:
        counts += run_pytest(build, options.pytest)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
