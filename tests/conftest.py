"""Real repositories and real servers, each made once for the whole run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.support.models import SMALL, SMALL_DIRECT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if "built" in getattr(item, "fixturenames", ()):
        item.add_marker("built")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """`built(name, *options)` gives the repository that `rag-pipeline build` writes. Never change it.

    Set RAG_PIPELINE_TEST_REPOSITORIES to a folder to keep repositories between runs, by name.
    """
    run = tmp_path_factory.getbasetemp()
    shared = run.parent if "PYTEST_XDIST_WORKER" in os.environ else run  # a worker's folder is in the run's
    folder = Path(os.environ.get("RAG_PIPELINE_TEST_REPOSITORIES") or shared / "built")
    folder.mkdir(parents=True, exist_ok=True)

    def build(name, *options):
        out = folder / name
        with FileLock(folder / f"{name}.test-lock"):
            if not (out / "rag_t5" / "1" / "bundle").exists():
                command = [Path(sys.executable).with_name("rag-pipeline"), "build", *options, "--out", out]
                result = subprocess.run(command, capture_output=True, encoding="utf-8")
                assert result.returncode == 0, result.stderr
        return out

    return build


@pytest.fixture(scope="session")
def repository(built):
    """flan-t5-small, INT8, the `direct` contract: the quickest real model."""
    return built("int8", *SMALL_DIRECT)


@pytest.fixture(scope="session")
def fp32_repository(built):
    return built("fp32", *SMALL_DIRECT, "--precision", "fp32")


@pytest.fixture(scope="session")
def grounded_repository(built):
    return built("grounded", "--model", SMALL, "--contract", "grounded")


@pytest.fixture(scope="session")
def default_repository(built):
    """What users get with no options: flan-t5-base, INT8, the `grounded` contract."""
    return built("default")


@pytest.fixture(scope="session")
def server(repository):
    """tritonserver on `repository`. Tests that damage a server start their own."""
    from rag_pipeline.launcher import Server

    with Server(repository) as running:
        yield running
