import openai
import pytest

from rag_pipeline.client import Client
from tests.support.fronts import fronted


@pytest.fixture(scope="module")
def front(server):
    with fronted(server, 256 << 20) as running:
        yield running


@pytest.fixture(scope="module")
def base_url(front):
    return f"{front.url}/v1"


@pytest.fixture(scope="module")
def api(base_url):
    with openai.OpenAI(base_url=base_url, api_key="unused", max_retries=0) as connected:
        yield connected


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as connected:
        yield connected
