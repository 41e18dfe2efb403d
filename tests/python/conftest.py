import pytest

from rag_pipeline import Reader
from rag_pipeline.client import Client
from tests.support.telemetry import turn_telemetry_off

turn_telemetry_off()


@pytest.fixture(scope="module")
def reader(repository):
    with Reader(repository) as opened:
        yield opened


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as connected:
        yield connected
