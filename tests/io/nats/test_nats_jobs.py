"""JetStream's sources and sinks."""

import signal

import msgpack
import numpy as np
import pytest
from broker import Broker

from cluster import DOUBLE, TOTAL, WIDE, Peer, Worker, config, lists, packed, slow
from harness import BINARY, sluice, until

JOBS = """
sources: {in: {kind: jetstream, subject: jobs, errors: errors, consumer: c, ack_wait: 1s}}
sinks: {out: {kind: jetstream, subject: results, outputs: y}}
"""


def worker(broker, target, *flags):
    return Worker(broker.url, target, *flags, awaited="takes jobs from")


def by_job(messages):
    found = {message.headers["job"]: lists(msgpack.unpackb(message.data)) for message in messages}
    assert len(found) == len(messages)
    return found


def settled(peer):
    state = peer.consumer("JOBS", "c")
    return state["num_pending"] == state["num_ack_pending"] == 0


def test_results_errors_and_a_chain(tmp_path, broker, peer):
    first = (
        DOUBLE.replace("{y: y, x: x}", "{x: y, given: x}")
        + """
sources: {in: {kind: jetstream, subject: jobs.*}}
sinks:
  next: {kind: jetstream, subject: halfway, outputs: x}
  copy: {kind: jetstream, subject: audit}
"""
    )
    second = TOTAL + JOBS.replace("subject: jobs", "subject: halfway")
    with (
        worker(broker, config(tmp_path, first, "first")) as one,
        worker(broker, config(tmp_path, second, "second")),
    ):
        peer.submit("jobs.a", {"x": [1, 2]}, **{"Nats-Msg-Id": "mine"})
        peer.submit("jobs.b", {"x": np.full(5000, 3)}, {"x": [10]}, b"?")
        assert by_job(peer.stored("RESULTS", 2)) == {
            "mine": {"y": [2, 6]},
            "JOBS__.2": {"y": list(range(6, 30_001, 6))},
        }
        assert by_job(peer.stored("AUDIT", 2))["mine"] == {"x": [2, 4], "given": [1, 2]}
        reports = [msgpack.unpackb(m.data) for m in peer.stored("SLUICE_ERRORS_DOUBLE", 2)]
        reports.sort(key=lambda report: report["sequence"])
        assert [report.pop("error")["code"] for report in reports] == ["invalid_input"] * 2
        assert reports == [
            {"subject": "jobs.b", "stream": "JOBS__", "sequence": number, "payload": packed(job)}
            for number, job in ((3, {"x": [10]}), (4, b"?"))
        ]
        peer.submit("halfway", {"x": [1]}, stream="a")
        assert b"a job cannot continue a stream" in peer.stored("ERRORS", 1)[0].data
        until(lambda: peer.consumer("JOBS__", "double-in")["ack_floor"]["stream_seq"] == 4)
        assert (one.counts()["jobs_done"], one.counts()["jobs_failed"]) == (2, 2)
    assert "job 'JOBS__.3' goes to sluice.errors.double: " in one.log


def test_a_job_waits_unacknowledged_while_its_sink_is_full(tmp_path, broker, peer):
    sink = {"name": "MINE", "subjects": ["results"], "discard": "new"}
    peer.api("STREAM.CREATE.MINE", max_msgs=1, **sink)
    with worker(broker, config(tmp_path, DOUBLE + JOBS), "--connection-requests", 4) as running:
        peer.submit("jobs", *({"x": [i % 10]} for i in range(50)))
        until(lambda: running.counts()["publishes_repeated"] >= 12)  # for longer than ack_wait
        running.wait_for_log("cannot store to results: JetStream says: maximum messages")
        state = peer.consumer("JOBS", "c")
        assert 1 <= state["num_ack_pending"] <= 4
        assert state["num_ack_pending"] + state["num_pending"] == 49
        peer.api("STREAM.UPDATE.MINE", max_msgs=-1, **sink)
        want = {f"JOBS.{i + 1}": {"y": [i % 10 * 2]} for i in range(50)}
        assert by_job(peer.stored("MINE", 50)) == want
        until(lambda: settled(peer))


def test_a_job_that_is_delivered_again_has_one_result(tmp_path, broker, peer):
    with worker(broker, config(tmp_path, DOUBLE + JOBS)) as running:
        peer.submit("jobs", {"x": [1]}, {"x": [2]})
        until(lambda: running.counts()["jobs_done"] == 2)
        assert peer.request("$JS.API.CONSUMER.DELETE.JOBS.c", b"").data.endswith(b"true}")
        until(lambda: running.counts()["jobs_done"] == 4)
        assert peer.count("RESULTS") == 2


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_another_worker_finishes_what_one_leaves(tmp_path, broker, peer, how):
    leaving = worker(broker, config(tmp_path, slow(0.01) + JOBS), "--drain-timeout", "200ms")
    peer.submit("jobs", *({"x": [i, i]} for i in range(20)))
    until(lambda: leaving.counts()["jobs_held"] > 0)
    leaving.process.send_signal(how)
    leaving.wait(-how if how == signal.SIGKILL else 0)
    with worker(broker, config(tmp_path, slow(1e6) + JOBS)) as staying:
        want = {f"JOBS.{i + 1}": {"y": [i, i]} for i in range(20)}
        assert by_job(peer.stored("RESULTS", 20)) == want
        assert staying.counts()["jobs_redelivered"] > 0


def test_a_job_may_take_longer_than_ack_wait_and_outlast_sigterm(tmp_path, broker, peer):
    with worker(broker, config(tmp_path, slow(10) + JOBS)) as running:
        peer.submit("jobs", {"x": [1] * 25})
        until(lambda: running.counts()["jobs_held"] == 1)
        with worker(broker, config(tmp_path, slow(10) + JOBS)) as idle:
            running.stop()
            assert peer.count("RESULTS") == 1 and idle.counts()["jobs"] == 0
            until(lambda: settled(peer))


def test_results_that_nats_will_never_take(tmp_path):
    with Broker(tmp_path / "nats", "jetstream {}\nmax_payload: 20000") as b, Peer(b.url) as peer:
        peer.api("STREAM.CREATE.R", name="R", subjects=["results"], max_msg_size=6000)
        peer.api("STREAM.CREATE.E", name="E", subjects=["errors"], max_msg_size=1000)
        with worker(b, config(tmp_path, WIDE + JOBS)):
            peer.submit("jobs", *({"x": np.ones((n, 1), np.float32)} for n in (1, 2, 6, 999, 4980)))
            reports = {m.headers["job"]: msgpack.unpackb(m.data) for m in peer.stored("E", 4)}
            assert {report["error"]["code"] for report in reports.values()} == {"too_large"}
            assert "size exceeds maximum" in reports["JOBS.2"]["error"]["message"]
            assert "max_payload is 20000" in reports["JOBS.3"]["error"]["message"]
            assert ["payload" in reports[f"JOBS.{n}"] for n in (2, 3, 4, 5)] == [1, 1, 0, 0]
            assert list(by_job(peer.stored("R", 1))) == ["JOBS.1"]
            until(lambda: settled(peer))


def test_an_internal_error_is_reported_at_the_fifth_delivery(tmp_path, broker, peer):
    faulty = f"""
plugins: ["{BINARY.parent}/tests/nodes/plugin/libprobes.so"]
inputs: {{x: {{dtype: int64, shape: [rows]}}}}
nodes: {{y: {{op: probe_shift, input: x}}}}
outputs: {{y: y}}
"""
    with worker(broker, config(tmp_path, faulty + JOBS)) as one:
        peer.submit("jobs", {"x": [np.iinfo(np.int64).min]}, {"x": [1]})
        (report,) = (msgpack.unpackb(message.data) for message in peer.stored("ERRORS", 1))
        assert (report["sequence"], report["error"]["code"]) == (1, "internal")
        assert list(by_job(peer.stored("RESULTS", 1))) == ["JOBS.2"]
        until(lambda: settled(peer))
        counts = one.counts()
        assert [counts[f"jobs_{end}"] for end in ("returned", "failed", "done")] == [4, 1, 1]


def test_an_operators_own_stream_and_consumer(tmp_path, broker, peer):
    peer.api("STREAM.CREATE.JOBS", name="JOBS", subjects=["jobs"], retention="workqueue")
    limits = {"max_batch": 1, "max_expires": 10**8, "max_bytes": 500}
    own = {"durable_name": "c", "ack_policy": "explicit", **limits}
    peer.api("CONSUMER.DURABLE.CREATE.JOBS.c", stream_name="JOBS", config=own)
    peer.submit("jobs", *[{"x": [1]}] * 20)
    with worker(broker, config(tmp_path, DOUBLE + JOBS)) as running:
        until(lambda: peer.count("JOBS") == 0)
        assert peer.count("RESULTS") == 20
    assert "warning" not in running.log


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"ack_policy": "all"}, "is not explicit"),
        ({}, "it would deliver results"),
        ({"filter_subject": "results"}, "it reads another subject"),
    ],
)
def test_it_waits_for_a_consumer_that_fits(tmp_path, broker, peer, settings, fault):
    peer.api("STREAM.CREATE.JOBS", name="JOBS", subjects=["jobs", "results"])
    own = {"durable_name": "c", "ack_policy": "explicit"} | settings
    peer.api("CONSUMER.DURABLE.CREATE.JOBS.c", stream_name="JOBS", config=own)
    with Worker(broker.url, config(tmp_path, DOUBLE + JOBS), awaited=fault) as running:
        assert peer.infer("double", {"x": [1]})["y"] == [2]
        peer.request("$JS.API.CONSUMER.DELETE.JOBS.c", b"")
        running.wait_for_log("takes jobs from")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("subject: results", "subject: jobs", "source 'in' would take what goes to jobs as jobs"),
        ("subject: jobs", "subject: '>'", "'errors': source 'in' would take"),
        ("subject: results", "subject: a.*", "it has a wildcard"),
        ("subject: jobs", "subject: a..b", "a part between its dots is empty"),
        ("subject: jobs", "subject: a.>.b", "'>' must be its last part"),
        ("consumer: c", "consumer: a.b", "'consumer' must be"),
        ("1s", "10ms", "'ack_wait' must be at least 1s"),
        ("1s", "30", "'ack_wait': "),
        ("jetstream, subject: results", "stdout", "kind jetstream all must be"),
        ("sinks:", "#", "no sink takes its results"),
    ],
)
def test_wrong_sections(tmp_path, old, new, message):
    done = sluice("check", config(tmp_path, DOUBLE + JOBS.replace(old, new)))
    assert done.returncode == 2 and message in done.stderr


def test_jobs_need_nats(tmp_path):
    done = sluice("serve", config(tmp_path, DOUBLE + JOBS), "--listen=off", "--http=off")
    assert done.returncode == 2 and "jobs need --nats URL" in done.stderr
