"""Two tiny repositories with other weights, built once, and a copy for each test to change."""

import dataclasses
import shutil

import pytest

from build_engines.build import build
from tests.support.building import quick_options


def _built(folder, seed):
    options = quick_options(folder, seed=seed)
    build(options)
    return options


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """The options that built `first.out`. Never change their files."""
    return _built(tmp_path_factory.mktemp("first"), seed=0)


@pytest.fixture(scope="session")
def second(tmp_path_factory):
    return _built(tmp_path_factory.mktemp("second"), seed=1)


@pytest.fixture
def copy(first, tmp_path):
    return shutil.copytree(first.out, tmp_path / "copy")


@pytest.fixture
def again(first, copy):
    """`again(**changes)`: the options of `first`, aimed at `copy`."""
    return lambda **changes: dataclasses.replace(first, **{"out": copy} | changes)
