"""`serve` on a model that tells what reached it."""

import pytest

from tests.launcher.witness import write_witness
from tests.support.commands import serving


@pytest.fixture(scope="session")
def relayed(tmp_path_factory):
    options = ("--max-request-mib=8", "--triton-arg=--grpc-header-forward-pattern=.*")
    with serving(write_witness(tmp_path_factory.mktemp("witness")), *options) as running:
        yield running.ready()
