"""Connecting to NATS: again and again, with credentials, and over TLS."""

import base64
import binascii
import hashlib
import json
import os
import signal
import ssl
import subprocess

import nkeys
import pytest
from broker import Broker

from cluster import DOUBLE, Peer, Worker, config
from harness import sluice, until

JOBS = """
sources: {in: {kind: jetstream, subject: jobs}}
sinks: {out: {kind: jetstream, subject: results}}
"""


def assert_answers(url, **options):
    with Peer(url, **options) as peer:
        until(lambda: listens(peer))
        assert peer.infer("double", {"x": [4]})["y"] == [8]


def listens(peer):
    try:
        return peer.request("sluice.describe", b"")
    except Exception as error:
        if "no responders" not in str(error):
            raise


def refusal(target, url, *flags, env=None):
    done = sluice("serve", target, "--listen=off", "--http=off", "--nats", url, *flags, env=env)
    assert done.returncode == 1
    return done.stderr


def test_it_waits_for_the_server_and_outlasts_whatever_that_does(tmp_path, broker):
    broker.kill()
    with Worker(broker.url, config(tmp_path, DOUBLE + JOBS), awaited="trying again") as worker:
        assert worker.counts()["connected"] == 0
        for settings, logged in [
            ("", "JetStream does not answer"),
            ("authorization {token: other}", "cannot connect.*Authorization Violation"),
        ]:
            broker.start(settings)
            worker.wait_for_log(logged)
            broker.kill()
        broker.start("jetstream {}")
        worker.wait_for_log("takes jobs from")
        assert_answers(broker.url)
        with Peer(broker.url) as peer:
            peer.submit("jobs", {"x": [1]})
            assert len(peer.stored("RESULTS", 1)) == 1
        assert worker.counts()["connections"] == 2


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL])
def test_it_can_leave_while_the_server_hangs_or_is_gone(tmp_path, broker, how):
    with Worker(broker.url, config(tmp_path, DOUBLE + JOBS)) as worker:
        broker.process.send_signal(how)
        assert worker.connect().infer({"x": [1]})["y"].tolist() == [2]


def test_it_moves_to_a_server_that_it_has_learnt_of(tmp_path):
    member = 'cluster {name: c, listen: "127.0.0.1:-1", routes: [%s]}'
    with Broker(tmp_path / "a", member % "") as first:
        route = first.log.partition("route connections on ")[2].split()[0]
        with Broker(tmp_path / "b", member % f"nats://{route}") as second:
            until(lambda: "Route connection created" in first.log)
            with Worker(first.url, config(tmp_path, DOUBLE)) as worker:
                assert_answers(second.url)
                first.kill()
                worker.wait_for_log("is back")
                assert_answers(second.url)


@pytest.mark.parametrize(
    ("settings", "in_url", "env", "options"),
    [
        (
            "user: me, password: s3cret",
            "me:s3cret",
            {"SLUICE_NATS_USER": "me", "SLUICE_NATS_PASSWORD": "s3cret"},
            {"user": "me", "password": "s3cret"},
        ),
        ("token: s3cret", "s3cret", {"SLUICE_NATS_TOKEN": "s3cret"}, {"token": "s3cret"}),
    ],
)
def test_passwords_and_tokens(tmp_path, settings, in_url, env, options):
    target = config(tmp_path, DOUBLE)
    with Broker(tmp_path / "nats", f"authorization {{{settings}}}") as broker:
        log = refusal(target, broker.url.replace("//", f"//{in_url}x@"))
        assert f"cannot connect to NATS at {broker.url}: " in log and "Authorization" in log
        for url, variables in (broker.url, env), (broker.url.replace("//", f"//{in_url}@"), None):
            with Worker(url, target, env=variables) as worker:
                assert_answers(broker.url, **options)
            log += worker.log
        assert "s3cret" not in log


def key_pair(prefix):
    raw = bytes([nkeys.PREFIX_BYTE_SEED | prefix >> 5, (prefix & 31) << 3]) + os.urandom(32)
    seed = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).rstrip(b"=")
    return nkeys.from_seed(bytearray(seed))


def jwt(issuer, subject, kind, **claims):
    def text(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    names = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    body = {**names, "iat": 1, "jti": hashlib.sha256(kind.encode()).hexdigest()}
    body["nats"] = {"type": kind, "version": 2, **claims}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, body
    signed = b".".join(text(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + text(issuer.sign(signed))).decode()


def test_a_creds_file(tmp_path):
    kinds = nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER
    operator, account, user = map(key_pair, kinds)
    free = {"subs": -1, "data": -1, "payload": -1}
    limits = free | {"conn": -1, "wildcards": True}
    known = f"{account.public_key.decode()}: {jwt(operator, account, 'account', limits=limits)}"
    settings = f"operator: {jwt(operator, operator, 'operator')}\n"
    sections = {
        "NATS USER JWT": jwt(account, user, "user", **free),
        "USER NKEY SEED": user.seed.decode(),
    }
    (creds := tmp_path / "user.creds").write_text(
        "".join(f"-----BEGIN {k}-----\n{v}\n------END {k}------\n\n" for k, v in sections.items())
    )
    target = config(tmp_path, DOUBLE)
    with Broker(
        tmp_path / "nats", settings + f"resolver: MEMORY\nresolver_preload {{{known}}}"
    ) as b:
        assert "Authorization" in refusal(target, b.url)
        with Worker(b.url, target, "--nats-creds", creds):
            assert_answers(b.url, user_credentials=str(creds))


def certificate(folder, name, host):
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    flags = "-addext", f"subjectAltName={host}", "-out", paths[0], "-keyout", paths[1]
    subprocess.run([*command.split(), *flags], check=True, capture_output=True)
    return paths


def test_tls(tmp_path, broker):
    target = config(tmp_path, DOUBLE)
    assert "secure connection" in refusal(target, broker.url.replace("nats:", "tls:")).lower()
    pem, key = certificate(tmp_path, "right", "IP:127.0.0.1")
    other, other_key = certificate(tmp_path, "other", "DNS:elsewhere.example")
    broker.kill()
    broker.start(f'tls {{cert_file: "{other}", key_file: "{other_key}"}}')
    assert "mismatch" in refusal(target, broker.url, "--nats-ca", other)
    broker.kill()
    broker.start(f'tls {{cert_file: "{pem}", key_file: "{key}", ca_file: "{other}", verify: true}}')
    own = "--nats-cert", other, "--nats-key", other_key
    assert "self-signed" in refusal(target, broker.url, *own)
    assert "cannot connect" in refusal(target, broker.url, "--nats-ca", pem)
    context = ssl.create_default_context(cafile=pem)
    context.load_cert_chain(other, other_key)
    with Worker(broker.url.replace("nats:", "tls:"), target, "--nats-ca", pem, *own):
        assert_answers(broker.url, tls=context)
        flags = "--nats-ca", pem, *own, "--seconds=.1", "--warmup=0"
        assert sluice("bench", "--connect", broker.url, *flags).returncode == 0
