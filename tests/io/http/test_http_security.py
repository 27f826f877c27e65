"""The token, TLS, and the defences against web pages."""

import http.client
import re
import ssl
import subprocess

import openai
import pytest
import tritonclient.http as triton
import web
from huggingface_hub import InferenceClient

from harness import PATIENCE_S, ROOT, Server, sluice
from models import tiny_bert

TOKEN = "c0rrect-horse"
INFER = "/v2/models/double/infer"
PUBLIC = {"/", "/dashboard/main.js", "/health", "/v2/health/live", "/v2/health/ready"}
PATHS = {
    pattern.replace("dashboard/*", "dashboard/main.js").replace("*", "double")
    for pattern in re.findall(r'X\("(/[^"]*)"', (ROOT / "io/http/routes.c").read_text())
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "token").write_text(f"{TOKEN}\r\n", encoding="utf-8-sig")
    flags = ("--token-file", folder / "token", "--log-level", "debug")
    with web.serve(folder, "double", tiny_bert(folder / "bert"), *flags) as running:
        yield running
    assert TOKEN not in running.log


@pytest.fixture(scope="module")
def unguarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unguarded")
    with web.serve(folder, "double", "--allow-host", "Sluice.test") as running:
        yield running


def test_the_token_guards_every_route_and_method_but_the_public_ones(guarded):
    assert PUBLIC | {INFER, "/metrics"} < PATHS
    for path in PATHS | {"/nothing"}:
        for method in "GET", "HEAD", "POST", "PUT", "OPTIONS":
            public = path in PUBLIC and method in ("GET", "HEAD")
            answer = web.ask(guarded, path, method=method)
            assert answer.status == (200 if public else 401), (method, path)
            assert public or answer.headers["WWW-Authenticate"] == "Bearer"
            assert b"double" not in answer.body
            shown = web.ask(guarded, path, None, {"Authorization": f"bearer {TOKEN}"}, method)
            assert shown.status != 401 and shown.status < 500, (method, path)


@pytest.mark.parametrize(
    "header", ["", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", TOKEN]
)
def test_wrong_tokens(guarded, header):
    assert web.ask(guarded, INFER, b" " * 200_000, {"Authorization": header}).status == 401


def test_the_real_clients_show_the_token(guarded):
    with openai.OpenAI(base_url=f"{guarded.url}/v1", api_key=TOKEN) as client:
        assert len(client.embeddings.create(model="bert", input="a").data) == 1
        with pytest.raises(openai.AuthenticationError, match="token is wrong") as refused:
            client.with_options(api_key="wrong").models.list()
        assert refused.value.code == "invalid_api_key"
    assert InferenceClient(guarded.url, token=TOKEN).feature_extraction("a").shape == (1, 32)
    with triton.InferenceServerClient(guarded.url.removeprefix("http://")) as client:
        assert client.is_server_ready() and not client.is_model_ready("double")
        assert client.is_model_ready("double", headers={"Authorization": f"Bearer {TOKEN}"})


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"Origin": "https://page.example"}, False),
        ({"Origin": "null"}, False),
        ({"Host": "localhost:7401", "Origin": "http://localhost:3000"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        # A page whose name has been pointed at this machine.
        ({"Host": "page.example:7401"}, False),
        ({"Host": "page.example:7401", "Origin": "http://page.example:7401"}, False),
        ({"Host": "127.0.0.1.page.example"}, False),
        ({"Host": "localhost.page.example"}, False),
        ({"Host": "localhost:7401", "Origin": "http://localhost:7401"}, True),
        ({"Host": "[::1]:7401", "Sec-Fetch-Site": "none"}, True),
        ({"Host": "sluice.test:80"}, True),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, True),
    ],
    ids=str,
)
def test_web_pages(unguarded, headers, allowed):
    for path, body in (INFER, web.ONE_ROW), ("/stats", None), ("/metrics", None):
        answer = web.ask(unguarded, path, body, headers)
        assert answer.status == (200 if allowed else 403)
        assert "Access-Control-Allow-Origin" not in answer.headers
    assert web.ask(unguarded, "/health", None, headers).status == 200


def test_with_a_token_any_name_will_do_but_no_other_origin(guarded):
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "any.example"}
    assert web.ask(guarded, "/stats", None, headers).status == 200
    assert web.ask(guarded, "/stats", None, headers | {"Origin": "http://b.example"}).status == 403


@pytest.mark.parametrize(("token", "warning"), [(None, "without a token"), (TOKEN, "without TLS")])
def test_listening_wider_earns_a_warning(unguarded, tmp_path, token, warning):
    assert "warning" not in unguarded.log
    with Server(
        web.target(tmp_path, "double"), "--http", "0.0.0.0:0", env={"SLUICE_TOKEN": token}
    ) as server:
        assert re.search(f"warning: HTTP on 0.0.0.0:.* beyond loopback {warning}", server.log)


def certify(folder, name):
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return files


def test_tls(tmp_path):
    certificate, key = certify(tmp_path, "ours")
    context = ssl.create_default_context(cafile=certificate)
    for path in certificate, key:
        path.write_text(path.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    with web.serve(tmp_path, "double", "--tls-cert", certificate, "--tls-key", key) as server:
        place = server.url.removeprefix("https://")
        connection = http.client.HTTPSConnection(place, context=context, timeout=PATIENCE_S)
        for body in web.ONE_ROW, web.ONE_ROW | {"id": "x" * 500_000}, web.ONE_ROW:
            reply = web.receive(web.send(connection, INFER, body)).value()
            assert reply["outputs"][0]["data"] == [2, 4] and reply.get("id") == body.get("id")
        with pytest.raises((http.client.HTTPException, OSError)):
            web.ask(f"http://{place}", "/health")


def test_bad_tls_files(tmp_path):
    (certificate, key), (_, other) = certify(tmp_path, "ours"), certify(tmp_path, "other")
    for files, cause in [
        ((certificate, other), "cannot serve TLS"),
        ((key, certificate), "cannot serve TLS"),
        ((certificate, tmp_path / "none"), "No such file"),
    ]:
        flags = ("--http", "127.0.0.1:0", "--tls-cert", files[0], "--tls-key", files[1])
        done = sluice("serve", web.target(tmp_path, "double"), "--listen", "off", *flags)
        assert done.returncode == 2 and cause in done.stderr
