"""The scheduler's own code, run by explorer.c in every order of its threads' steps.

SLUICE_EXPLORE=all adds the scenes that take minutes and gigabytes.
"""

import os
import re
import subprocess

import pytest

from harness import BINARY, ROOT

pytestmark = pytest.mark.once

EXPLORED = [
    "engine/ring.c",
    *(f"scheduler/{name}.c" for name in ["pool", "station", "replica", "lane", "bell"]),
    *(f"scheduler/{name}.c" for name in ["order", "flight", "batching"]),
    "tests/proofs/stand_ins.c",
]
# Spinning only reads, so one look stands for any number. The arrays only take room.
SHRUNK = {
    "scheduler/pool.c": ("SPIN_NS = 30000, WAITING_JOBS = 1024", "SPIN_NS = 0, WAITING_JOBS = 2"),
    "scheduler/batching.h": ("SL_MOST_CONSIDERED = 512", "SL_MOST_CONSIDERED = 4"),
}

# ring_scene.c and pool_scene.c explain the words.
SCENES = [
    "ring 1 1 1",
    "ring 2 1 1",
    "ring 1 1 2",
    "ring 3 2 2",
    "pool crew stopped",
    "pool apart stages=2",
    "pool moved",
    "pool workers=1 requests=3 capacity=1 together",
    "pool workers=1 requests=2 quick",
    "pool asleep requests=2 together stages=2 apart",
    "pool workers=1 requests=2 together device stopped",
    "pool workers=1 requests=2 held batch=2",
    "pool workers=1 held batch=2 abandoned",
    "pool workers=1 requests=2 stream=1",
    "pool workers=1 jobs=1 reloaded stopped",
    "pool asleep requests=2",
    "pool asleep requests=2 together replicas=2 slow",
    "pool asleep requests=2 together replicas=2 slow capacity=1",
    "pool asleep requests=2 together replicas=2 crew",
    "pool asleep requests=2 together replicas=2 stream=2",
    "pool asleep held batch=2 crew",
    "pool asleep reloaded",
    "pool asleep jobs=1 together slow",
    "pool asleep jobs=2 requests=0 slow",
    "pool asleep workers=3 requests=2 together replicas=2 crew",
]
LARGE_SCENES = [
    "ring 2 1 2",
    "ring 2 2 3",
    "pool requests=2",
    "pool requests=2 replicas=2 slow",
    "pool requests=2 together replicas=2 crew stopped",
    "pool requests=2 together stages=2",
    "pool device stopped",
    "pool held batch=2 crew",
    "pool reloaded stopped",
    "pool jobs=1 together slow",
    "pool workers=3 crew",
    "pool asleep requests=2 quick",
    "pool asleep requests=3 together stages=2 apart",
]

# A fault: the scene that shows it, a file, some of its text, and what replaces that.
MUTANTS = {
    "no look for work before sleeping": (
        "pool crew stopped",
        "scheduler/pool.c",
        "if (sl_station_ready(station)) return 0;",
        "",
    ),
    "no fence between going idle and that look": (
        "pool crew stopped",
        "scheduler/pool.c",
        "atomic_store(&self->state, SPINNING);",
        "atomic_store_explicit(&self->state, SPINNING, memory_order_release);",
    ),
    "sleeping although woken while spinning": (
        "pool crew stopped",
        "scheduler/pool.c",
        "atomic_compare_exchange_strong(&self->state, &from, SLEEPING);",
        "if (atomic_load(&self->state) == SPINNING) atomic_store(&self->state, SLEEPING);",
    ),
    "no look at the order to stop": (
        "pool crew stopped",
        "scheduler/pool.c",
        "if (atomic_load(&pool->stopping) || sees_job(self) ||",
        "if (sees_job(self) ||",
    ),
    "borrowed cores are kept": (
        "pool crew stopped",
        "scheduler/pool.c",
        "give_back(self, threads);",
        "",
    ),
    "nobody is woken for the next stage": (
        "pool apart stages=2",
        "scheduler/pool.c",
        "delegate(self, false);",
        "",
    ),
    "nobody is woken for the second batch": (
        "pool asleep requests=2 together replicas=2 slow",
        "scheduler/pool.c",
        "bool alone = !delegate(self, true);",
        "bool alone = false;",
    ),
    "a lane is freed while a worker looks at it": (
        "pool asleep reloaded",
        "scheduler/pool.c",
        "settled = false;",
        "",
    ),
    "no room is reserved in the next ring": (
        "pool asleep requests=2 together stages=2 apart",
        "scheduler/station.c",
        "atomic_fetch_sub(&station->next->room, (int64_t)count);",
        "{}",
    ),
    "two choose at once": (
        "pool asleep requests=2",
        "scheduler/station.c",
        "atomic_exchange_explicit(&station->choosing, true, memory_order_acquire)",
        "false",
    ),
    "an event during a look is taken as seen": (
        "pool workers=1 held batch=2 abandoned",
        "scheduler/station.c",
        "count ? events - 1 : events",
        "atomic_load(&station->events) - (count > 0)",
    ),
    "the loop asks for room after looking": (
        "pool asleep requests=2 together replicas=2 slow capacity=1",
        "scheduler/lane.c",
        "int64_t room = atomic_load(&first->room);",
        "atomic_store(&lane->hungry, false); int64_t room = atomic_load(&first->room);"
        "atomic_store(&lane->hungry, true);",
    ),
    "the bell is cleared before it is read": (
        "pool workers=1 requests=2 quick",
        "scheduler/bell.c",
        "eventfd_read(bell->fd, &rings);",
        "atomic_exchange(&bell->state, 0); eventfd_read(bell->fd, &rings);"
        "bell->heard(bell); return;",
    ),
    "a ring is lost while the bell is held": (
        "pool workers=1 requests=2 quick",
        "scheduler/bell.c",
        "(atomic_exchange(&bell->state, 0) & RUNG)",
        "(atomic_load(&bell->state) & RUNG) + (atomic_store(&bell->state, 0), 0)",
    ),
    "nobody is woken for a device's result": (
        "pool workers=1 requests=2 together device stopped",
        "scheduler/replica.c",
        "course->returned(course, station);",
        "",
    ),
    "cells are claimed without comparing": (
        "ring 2 1 1",
        "engine/ring.c",
        "atomic_compare_exchange_weak(position, &first, at)",
        "atomic_store(position, at), true",
    ),
    "a cell's lap is ignored": (
        "ring 1 1 2",
        "engine/ring.c",
        "!= 2 * at + state",
        "% 2 != state",
    ),
}


class Workshop:
    """Builds the scenes from copies of the sources."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "scheduler").mkdir()
        (folder / "scheduler/batching.h").write_text(self.source("scheduler/batching.h"))
        self.objects = {path: self.compile(path) for path in EXPLORED}
        self.mains = {
            kind: self.compile(f"tests/proofs/{kind}_scene.c") for kind in ("ring", "pool")
        }
        self.explorer = folder / "explorer.o"
        self.cc("-O2", "-c", ROOT / "tests/proofs/explorer.c", "-o", self.explorer)
        self.programs = {kind: self.link(kind) for kind in self.mains}

    def cc(self, *args, text=None):
        flags = [
            "-std=c11",
            "-D_GNU_SOURCE",
            f"-I{self.folder}",
            f"-I{ROOT}",
            "-fcf-protection=none",
        ]
        subprocess.run(["gcc", *flags, *args], input=text, text=True, check=True)

    def source(self, path, *changes):
        text = (ROOT / path).read_text()
        for old, new in [*changes, *([SHRUNK[path]] if path in SHRUNK else [])]:
            assert text.count(old) == 1, f"{path} no longer has just one {old!r}"
            text = text.replace(old, new)
        return text

    def compile(self, path, *changes):
        """At -Og, stacks hold the least that is dead, which would tell equal states apart."""
        made = self.folder / ("mutant.o" if changes else path.replace("/", "_") + ".o")
        flags = ["-Og", "-include", "tests/proofs/intercept.h", "-c", "-xc", "-", "-o", made]
        self.cc(*flags, text=self.source(path, *changes))
        return made

    def link(self, kind, changed=None):
        """What is not explored comes from the product's archive."""
        program = self.folder / ("mutant" if changed else kind)
        objects = (self.objects | (changed or {})).values()
        libraries = [BINARY.parent / "libcore.a", "-luv", "-lutf8proc", "-lm", "-Wl,-z,now"]
        self.cc(self.mains[kind], self.explorer, *objects, *libraries, "-o", program)
        return program


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("explorer"))


def explore(program, words):
    return subprocess.run([program, *words], capture_output=True, text=True, timeout=1200)


@pytest.mark.parametrize(
    "scene", SCENES + LARGE_SCENES * (os.environ.get("SLUICE_EXPLORE") == "all")
)
def test_no_order_loses_a_wake_up_or_an_item(workshop, scene):
    kind, *words = scene.split()
    done = explore(workshop.programs[kind], words)
    print(done.stdout, end="")
    assert done.returncode == 0
    assert int(re.fullmatch(r"(\d+) states, \d+ steps\n", done.stdout)[1]) > 1000


@pytest.mark.parametrize("fault", MUTANTS)
def test_a_fault_is_found(workshop, fault):
    scene, path, old, new = MUTANTS[fault]
    assert scene in SCENES
    kind, *words = scene.split()
    done = explore(workshop.link(kind, {path: workshop.compile(path, (old, new))}), words)
    print(done.stdout.splitlines()[-1:])
    assert done.returncode == 1 and "\nFAULT: " in done.stdout
