"""Reads what --trace writes."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple


class Event(NamedTuple):
    process: str
    track: str
    start_ns: int
    end_ns: int
    stage: str
    category: str
    rows: int

    def overlaps(self, other: "Event") -> bool:
        return self.start_ns < other.end_ns and other.start_ns < self.end_ns


def read_trace(path: Path) -> tuple[list[Event], int]:
    """The events, of which no two on a track overlap, and the number of those forgotten."""
    whole = json.loads(path.read_text())
    processes, tracks, events = {}, {}, []
    for each in whole["traceEvents"]:
        place = each["pid"], each["tid"]
        if each["ph"] == "X":
            start, length = round(each["ts"] * 1e3), round(each["dur"] * 1e3)
            where = processes[each["pid"]], tracks[place]
            what = each["name"], each["cat"], each["args"]["rows"]
            events.append(Event(*where, start, start + length, *what))
        elif each["name"] == "process_name":
            processes[each["pid"]] = each["args"]["name"]
        else:
            tracks[place] = each["args"]["name"]
    events.sort()
    for a, b in itertools.pairwise(events):
        assert a[:2] != b[:2] or a.end_ns <= b.start_ns, (a, b)
    return events, whole["otherData"]["forgotten"]
