"""One Triton whose models tell what reached them. Each front before it runs in this process."""

import pytest

from rag_pipeline.launcher import Server
from tests.support.fronts import fronted
from tests.support.witness import stock_stub, write_witness


@pytest.fixture(scope="session")
def witness(tmp_path_factory):
    forwarded = ["--http-header-forward-pattern=(?i)^(x-|authorization)", "--grpc-header-forward-pattern=.*"]
    with Server(write_witness(tmp_path_factory.mktemp("witness")), extra_args=forwarded) as running:
        yield running


@pytest.fixture(scope="module")
def front(witness):
    with fronted(witness) as running:
        yield running


@pytest.fixture
def stub(front):
    with stock_stub(front.grpc_url) as connected:
        yield connected
