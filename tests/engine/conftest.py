import functools

import pytest

from tests.support.engine_runs import write_tiny_engines


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny(variant)` gives a small random model's engines. Never change them."""
    return functools.cache(lambda variant: write_tiny_engines(tmp_path_factory.mktemp(variant), variant))
