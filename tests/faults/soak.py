"""Serves an encoder for a long time, under texts of every length, connections that come and go, and
reloads. Its memory and its descriptors must stay flat."""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from statistics import median

import msgpack
from broker import Broker
from serving import DEFAULT_MODEL

from cluster import Peer, Worker, config, outcome
from harness import ROOT, Client, until

PIPELINE = """
name: embed
inputs: {text: {dtype: string, shape: [rows]}}
nodes: {encoder: {op: model, input: text, path: "%s"}}
outputs: {embedding: encoder.embedding}
sources: {in: {kind: jetstream, subject: jobs}}
sinks: {out: {kind: jetstream, subject: results}}
"""
WORDS = (ROOT / "demos" / "sentences.txt").read_text().split()
PERIODS = 6
MOST_GROWTH = 0.02  # of the memory, from the second period to the last


class Visitors:
    """Each method is one client's visit, and returns how many requests it made."""

    def __init__(self, worker, broker, peer, seed):
        self.worker, self.broker, self.peer = worker, broker, peer
        self.chance = random.Random(seed)

    def texts(self):
        lengths = [
            int(self.chance.lognormvariate(2.3, 1.2)) for _ in range(self.chance.randint(1, 4))
        ]
        return [" ".join(self.chance.choices(WORDS, k=length)) for length in lengths]

    def requests(self):
        return [{"text": self.texts()} for _ in range(self.chance.randint(1, 6))]

    def socket(self):
        with Client(self.worker.address) as client:
            sent = {client.send_infer(inputs): inputs for inputs in self.requests()}
            for reply in [client.receive() for _ in sent]:
                assert len(reply.arrays()["embedding"]) == len(sent[reply.id]["text"])
        return len(sent)

    def socket_that_breaks_off(self):
        client = Client(self.worker.address)
        client.send("subscribe", "")
        sent = [client.send_infer(inputs) for inputs in self.requests()]
        client.socket.sendall(msgpack.packb([0, 99, "infer", ["", {"text": "a" * 9000}]])[:5000])
        client.reset()
        return len(sent)

    def http(self):
        texts = [text or "a" for text in self.texts()]
        body = json.dumps({"inputs": texts}).encode()
        with urllib.request.urlopen(f"{self.worker.url}/embed", body) as reply:
            assert len(json.load(reply)) == len(texts)
        with urllib.request.urlopen(
            f"{self.worker.url}/{self.chance.choice(['stats', 'metrics'])}"
        ):
            return 1

    def nats(self):
        sent = self.requests()
        with Peer(self.broker.url) as peer:
            for inputs, reply in zip(
                sent, peer.send_all("sluice.infer.embed", sent)(), strict=True
            ):
                assert len(outcome(reply)["embedding"]) == len(inputs["text"])
        return len(sent)

    def jobs(self):
        self.peer.submit("jobs", *(sent := self.requests()), {"text": 5})
        return len(sent) + 1

    def visit(self):
        ways = self.socket, self.socket_that_breaks_off, self.http, self.nats, self.jobs
        return self.chance.choice(ways)()


def measure(worker):
    """MiB, descriptors and threads, once it is idle and has one plan."""
    with Client(worker.address) as client:

        def rests():
            stats = client.call("stats")
            counts = stats["pipelines"]["embed"]
            busy = counts["in_flight"] + counts["old_plans"] + stats["nats"]["jobs_held"]
            return not busy and stats["connections"]["open"] == 1 and not stats["http"]["open"]

        until(rests)
        own = Path(f"/proc/{worker.process.pid}")
        resident = client.call("stats")["process"]["resident_bytes"] / 2**20
        return resident, *(len(list((own / part).iterdir())) for part in ("fd", "task"))


def soak(worker, visitors, options):
    """One sample for each reload, which happens under load."""
    samples, requests, visits = [], 0, 0
    start, round_s = time.monotonic(), 60 * options.minutes / options.reloads
    for done in range(1, options.reloads + 1):
        worker.process.send_signal(signal.SIGHUP)
        while time.monotonic() < start + done * round_s or worker.log.count("reloaded in") < done:
            began = time.monotonic()
            requests += visitors.visit()
            visits += 1
            time.sleep((time.monotonic() - began) * (1 / options.duty - 1))
        samples.append(measure(worker))
        print(done, *samples[-1], file=sys.stderr)
    print(f"{requests:,} requests in {visits:,} visits, and {options.reloads} reloads\n")
    return samples


def judge(samples):
    size = len(samples) // PERIODS
    periods = [samples[len(samples) - size * n :][:size] for n in range(PERIODS, 0, -1)]
    memory = [median(sample[0] for sample in period) for period in periods]
    descriptors, threads = ([max(s[i] for s in period) for period in periods] for i in (1, 2))
    print("MiB, the median of each sixth:", *(f"{mib:.1f}" for mib in memory))
    print("Descriptors, the most:", *descriptors)
    print("Threads, the most:", *threads)
    grown = memory[-1] > memory[1] * (1 + MOST_GROWTH)
    return not grown and descriptors[-1] <= descriptors[1] and threads[-1] <= threads[1]


def main():
    parser = argparse.ArgumentParser(prog="tests/faults/run soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=30)
    add("--reloads", type=int, default=100, help=f"at least {PERIODS}")
    add("--duty", type=float, default=0.5, help="the share of the time with a client at work")
    add("--model", default=DEFAULT_MODEL)
    add("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        target = config(Path(name), PIPELINE % options.model, "jobs")
        arguments = target, "--http", "127.0.0.1:0"
        with (
            Worker(broker.url, *arguments, awaited="takes jobs") as worker,
            Peer(broker.url) as peer,
        ):
            samples = soak(worker, Visitors(worker, broker, peer, options.seed), options)
    sys.exit(0 if judge(samples) else "it has grown")


if __name__ == "__main__":
    main()
