import httpx
import pytest

from rag_pipeline.client import Client


@pytest.fixture
def client(server):
    with Client(server.url, retries=0) as connected:
        yield connected


@pytest.fixture
def grpc_client(server):
    with Client(f"grpc://{server.grpc_address}", retries=0) as connected:
        yield connected


@pytest.fixture
def http(server):
    """Plain HTTP, under /v2/models."""
    with httpx.Client(base_url=f"{server.url}/v2/models", timeout=120, trust_env=False) as connected:
        yield connected
