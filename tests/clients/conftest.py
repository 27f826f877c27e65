"""One server for all tests of the Python client, and a client of each kind."""

import pytest
from clients_support import CONFIGS, async_clients, target

import sluice
from harness import Server


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("SLUICE_TOKEN", raising=False)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    targets = [target(folder, name) for name in CONFIGS]
    with Server(*targets, "--subscriber-memory", "1MiB") as server:
        yield server


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    if request.param == "blocking":
        yield sluice.Client
    else:
        with async_clients() as connect:
            yield connect


@pytest.fixture
def client(connect, server):
    with connect(server.address) as client:
        yield client
