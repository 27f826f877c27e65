"""Runs a `sluice` command again and again, each time with another of its allocations failing.

SLUICE_STARVE chooses the allocations: `all`, a list such as `17,230`, or by default a sample, which
SLUICE_STARVE_SEED changes.
"""

import ctypes
import mmap
import os
import random
import re
import select
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from harness import BINARY, PATIENCE_S, SANITIZER_REPORT, TOTALS

SANITIZED = "sanitize=" in (BINARY.parent / "compile_commands.json").read_text()
SAMPLE = 6 if SANITIZED else 40  # of each scenario's allocations
NEVER = 1 << 62
ENDED = r"\nstarved: ended (\d+)\n"


class Ledger(ctypes.Structure):
    """As in starved.c."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("first", "end", "asked", "refused", "live")),
        ("callers", ctypes.c_int64 * 12),
    )


class Starved:
    """A command, which runs in the current folder."""

    def __init__(self, *args, program="starved"):
        self.program = BINARY.parent / "tests" / "proofs" / program
        Path("stdin").touch()
        Path("ledger").write_bytes(bytes(Ledger()))
        with open("ledger", "r+b") as file:
            self.ledger = Ledger.from_buffer(mmap.mmap(file.fileno(), 0))
        self.parent = subprocess.Popen(
            [self.program, *map(str, args)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "GOMP_SPINCOUNT": "5000"},  # or each run would start anew
        )
        self.log = ""  # of this run
        self.failing = range(0)
        self.counted = 0

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.parent.kill()
        self.parent.__exit__(*failure)

    def logged(self, pattern, start=0):
        give_up = time.monotonic() + PATIENCE_S
        while not (found := re.search(pattern, self.log[start:])):
            assert not re.search(ENDED, self.log), f"it ended without logging {pattern!r}"
            assert self.read(max(give_up - time.monotonic(), 0)), "it hangs"
        return found

    def has_logged(self, text):
        self.read(0)
        return text in self.log

    def read(self, patience_s):
        if not select.select([self.parent.stderr], [], [], patience_s)[0]:
            return False
        more = self.parent.stderr.read(1 << 16)
        assert more, f"{self.program} has gone"
        self.log += more.decode(errors="replace")
        return True

    @contextmanager
    def starving(self):
        """Allocations are counted from here, and those in `failing` fail."""
        before = self.ledger.asked
        self.ledger.first = before + self.failing.start
        self.ledger.end = before + self.failing.stop
        yield
        self.ledger.end = 0
        self.counted = self.ledger.asked - before

    def relent(self):
        """Gives memory again, if any has been refused."""
        if self.ledger.refused:
            self.ledger.end = 0

    def begin(self):
        self.parent.stdin.write(b".")
        self.pid = int(self.logged(r"starved: began (\d+)\n")[1])

    def end(self):
        """The exit status of a run that did not crash or leak, and whose counters balance."""
        status = os.waitstatus_to_exitcode(int(self.logged(ENDED)[1]))
        assert status >= 0, f"it died of signal {-status}"
        assert not SANITIZER_REPORT.search(self.log), "a sanitizer objects"
        assert "self-check" not in self.log, "a fusion rule is blamed"
        assert self.ledger.live == 0, f"{self.ledger.live} block(s) leaked"
        for accepted, *ends in TOTALS.findall(self.log):
            assert int(accepted) == sum(map(int, ends)), "the counters do not balance"
        return status

    def attempt(self, scenario, failing):
        self.ledger.__init__(0, 0, 0, 0, 0)
        self.log, self.failing = "", failing
        try:
            scenario()
        finally:
            if not re.search(ENDED, self.log):
                os.kill(self.pid, signal.SIGKILL)
                self.logged(ENDED)

    def callers(self):
        command = ["addr2line", "-fsp", "-e", self.program, *map(hex, self.ledger.callers)]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return " < ".join(line for line in lines[1:] if not line.startswith("??"))

    def sweep(self, scenario, sample=SAMPLE):
        """Calls `scenario` with all the memory it wants. Then, for each chosen allocation of that
        run, once with only that one failing, and once with all later ones failing too."""
        self.attempt(scenario, range(0))
        count, starved, faults = self.counted, 0, {}
        for number in chosen(count, sample):
            for which, end in ("alone", number + 1), ("and all after it", NEVER):
                try:
                    self.attempt(scenario, range(number, end))
                except (AssertionError, OSError, ValueError) as fault:
                    told = f"allocation {number} {which}: {fault!r}\n{self.log[:4000]}"
                    faults.setdefault(self.callers(), told)
                starved += self.ledger.refused > 0
        print(f"{count} allocations, {starved} starved runs")
        assert not faults, "\n".join(f"in {place}\n{told}" for place, told in faults.items())
        assert starved


def chosen(count, sample):
    wish = os.environ.get("SLUICE_STARVE")
    if wish:
        return range(count) if wish == "all" else map(int, wish.split(","))
    draw = random.Random(os.environ.get("SLUICE_STARVE_SEED", ""))
    return sorted(draw.sample(range(count), min(count, sample)))


def alike(got, want):
    """Of values as JSON has them. Numbers may differ as between a fused and an unfused graph."""
    if isinstance(want, float):
        return isinstance(got, int | float) and abs(got - want) <= 1e-4 * max(1, abs(want))
    if isinstance(want, dict) and isinstance(got, dict):
        return got.keys() == want.keys() and all(alike(got[key], want[key]) for key in want)
    if isinstance(want, list) and isinstance(got, list):
        return len(got) == len(want) and all(map(alike, got, want))
    return got == want
