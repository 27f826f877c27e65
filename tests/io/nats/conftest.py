import pytest
from broker import Broker

from cluster import Peer


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "nats") as started:
        yield started


@pytest.fixture
def peer(broker):
    with Peer(broker.url) as connected:
        yield connected
