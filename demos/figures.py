"""Figures from a server's stats, and the table in which a terminal shows them."""

import shutil
import sys
from collections import deque
from typing import Any, NamedTuple


class Span(NamedTuple):
    """What a server did between two readings of its stats."""

    before: dict[str, Any]
    after: dict[str, Any]

    @property
    def seconds(self) -> float:
        return max(self._gain("process", "uptime_s"), 1e-9)

    def _gain(self, *path: str | int) -> float:
        before: Any = self.before
        after: Any = self.after
        for key in path:
            before, after = before[key], after[key]
        return float(after - before)

    def count(self, pipeline: str, key: str = "answered") -> int:
        return int(self._gain("pipelines", pipeline, key))

    def rate(self, pipeline: str, key: str = "answered") -> float:
        return self.count(pipeline, key) / self.seconds

    def errors(self, pipeline: str, code: str) -> int:
        before, after = (stats["errors"][pipeline].get(code, 0) for stats in self)
        return int(after - before)

    def stages(self, pipeline: str) -> list[dict[str, Any]]:
        """As they were at the end."""
        return list(self.after["stages"][pipeline])

    def stage_seconds(self, pipeline: str, stage: int, key: str = "total_busy_us") -> float:
        return self._gain("stages", pipeline, stage, key) / 1e6

    def latency(self, pipeline: str) -> str:
        """The mean of the answered requests, with its unit."""
        total_us, count = (self._gain("latency_us", pipeline, key) for key in ("sum", "count"))
        return f"{total_us / count / 1e3:,.1f} ms" if count else "-"

    def batch_rows(self, pipeline: str) -> str:
        """The mean, in the last stage."""
        path = "stages", pipeline, -1, "batch_rows"
        rows, count = (self._gain(*path, key) for key in ("sum", "count"))
        return f"{rows / count:.1f}" if count else "-"


class Table:
    """On a terminal it shows its last rows in place, so that the dashboard's address stays in
    view. Elsewhere it prints every row. Columns map a title to its width: negative aligns left."""

    def __init__(self, columns: dict[str, int], keep: int = 8) -> None:
        self._widths = list(columns.values())
        self._rows: deque[str] = deque(maxlen=keep)
        print("\n" + self._line(*columns))

    def _line(self, *cells: object) -> str:
        words = (f"{c:,.0f}" if isinstance(c, int | float) else str(c) for c in cells)
        fitted = (
            word.rjust(width) if width > 0 else word.ljust(-width)
            for word, width in zip(words, self._widths, strict=True)
        )
        return "  ".join(fitted).rstrip()

    def add(self, *cells: object) -> None:
        if not sys.stdout.isatty():
            print(self._line(*cells))
            return
        back = "\033[F" * len(self._rows)
        self._rows.append(self._line(*cells))
        width = shutil.get_terminal_size().columns - 1  # a row that wraps would spoil the count
        print(back + "\n".join(f"\r{row[:width]}\033[K" for row in self._rows))
