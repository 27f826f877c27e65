"""The outside checker. A request's payload and its right answer both follow from its id."""

from collections import Counter

import numpy as np

from harness import from_wire

TABLE = [n * n % 101 for n in range(64)]
PIPELINE = f"""
name: check
inputs:
  id: {{dtype: int64, shape: [rows]}}
  pick: {{dtype: int64, shape: [rows]}}
constants:
  table: {{value: {TABLE}, dtype: int64}}
nodes:
  picked: {{op: lookup_table, inputs: [table, pick], group: first}}
  y: {{op: add, inputs: [picked, id]}}
outputs: {{y: y}}
sources: {{in: {{kind: jetstream, subject: jobs, errors: errors, consumer: c, ack_wait: 2s}}}}
sinks: {{out: {{kind: jetstream, subject: results}}}}
groups: {{first: {{batch: {{max_rows: 64}}}}}}
"""


def is_wrong(number):
    """These have a pick outside the table, and must be refused."""
    return number % 97 == 0


def rows_of(number):
    """A few messages are long enough to be parsed by a worker, and to span reads."""
    return 5000 if number % 1009 == 1 else 1 + number % 7


def picks_of(number):
    return (number + np.arange(rows_of(number))) % len(TABLE)


def inputs_of(number):
    picks = picks_of(number) + (len(TABLE) if is_wrong(number) else 0)
    return {"id": np.full(len(picks), number), "pick": picks}


class Ledger:
    def __init__(self):
        self.violations = []
        self.counts = Counter()
        self.issued = 0
        self._table = np.array(TABLE)

    def issue(self, channel):
        self.counts[f"{channel}: sent"] += 1
        self.issued += 1
        return self.issued

    def require(self, condition, violation):
        if not condition:
            self.violations.append(violation)
        return condition

    def judge(self, channel, number, error, outputs, leaving=False):
        """Of one answer. Only a worker that is `leaving` may be unavailable."""
        if error and error["code"] == "unavailable" and leaving:
            self.counts[f"{channel}: refused by a worker that was leaving"] += 1
            return
        if is_wrong(number):
            right = error and error["code"] == "invalid_input"
        else:
            want = self._table[picks_of(number)] + number
            right = not error and np.array_equal(from_wire(outputs["y"]), want)
        if self.require(right, f"{channel}: a wrong answer to {number}: {error or outputs}"[:300]):
            self.counts[f"{channel}: answered rightly"] += 1
