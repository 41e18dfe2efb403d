import pytest

from rag_pipeline.client import Client
from tests.support.awaited import Awaited


@pytest.fixture(params=[Client, Awaited], ids=["blocking", "awaited"])
def connect(request):
    return request.param
