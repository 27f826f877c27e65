"""Showing a token, with both clients."""

import pytest
from clients_support import mock_server, target, values

import sluice
from harness import Server

TOKEN = "open sesame"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    path = target(tmp_path_factory.mktemp("guarded"), "int8")
    with Server(path, env={"SLUICE_TOKEN": TOKEN}) as server:
        yield server


@pytest.mark.parametrize(("argument", "variable"), [(TOKEN, "wrong"), (None, f"{TOKEN}\r\n")])
def test_the_argument_or_else_the_variable(connect, guarded, monkeypatch, argument, variable):
    monkeypatch.setenv("SLUICE_TOKEN", variable)
    with connect(guarded.address, token=argument) as client, client.subscribe() as results:
        assert values([client.infer([1]), next(results).outputs]) == [1, 1]


@pytest.mark.parametrize("token", ["wrong", ""])
def test_a_wrong_or_missing_token_fails_at_once(connect, guarded, monkeypatch, token):
    monkeypatch.setenv("SLUICE_TOKEN", TOKEN)
    with pytest.raises(sluice.UnauthenticatedError):
        connect(guarded.address, token=token)


def test_a_server_without_a_token_takes_any(connect, server):
    with connect(server.address, token=TOKEN) as client:
        assert values([client.infer([1], pipeline="int8")]) == [1]


def test_a_server_without_the_method(connect):
    def serve(peer):
        number, *call = peer.read()
        assert call == ["auth", [TOKEN]]
        peer.answer(number, error={"code": "not_found", "message": "no method 'auth'"})
        peer.greet()
        peer.echo(peer.read())
        peer.wait_for_end()

    with mock_server(serve) as address, connect(address, token=TOKEN) as client:
        assert values([client.infer([1])]) == [1]
