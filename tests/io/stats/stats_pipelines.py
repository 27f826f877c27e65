"""What the tests of both reports serve."""

import signal
import time

from harness import PATIENCE_S

HELD_ROWS = 8

CONFIGS = {
    "double": """
inputs: {x: {dtype: float32, shape: [rows]}}
nodes: {y: {op: scale, input: x, factor: 2}}
outputs: {y: y}
""",
    # Its second stage takes nothing from its ring until a batch is full.
    "held": f"""
inputs: {{x: {{dtype: float32, shape: [rows]}}}}
nodes:
  a: {{op: scale, input: x, factor: 2, group: first}}
  y: {{op: relu, input: a, group: second}}
outputs: {{y: y}}
groups:
  first: {{}}
  second: {{queue: {{capacity: 20}}, batch: {{max_rows: {HELD_ROWS}, wait: 600s}}}}
""",
}


def target(folder, name):
    path = folder / f"{name}.yaml"
    path.write_text("version: 1" + CONFIGS[name])
    return path


def stats_when(client, condition, *since):
    give_up = time.monotonic() + PATIENCE_S
    while not condition(stats := client.call("stats", *since)):
        assert time.monotonic() < give_up, stats
        time.sleep(0.005)
    return stats


def reload(server):
    """Returns once the new plans serve."""
    done = server.log.count("reloaded in")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log(rf"(?s)(reloaded in.*){{{done + 1}}}")


def wait_for_old_plans(server):
    server.wait_for_log(r"(?s)old plans have drained(?!.*reloaded in)")
