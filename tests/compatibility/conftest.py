"""What the releases wrote, their code, and servers. The `record_` modules say how the files were made."""

import json
from pathlib import Path

import pytest

from tests.compatibility.record_0_1_0 import extract
from tests.compatibility.release import COMMITS, Release, is_in_history
from tests.support.commands import serving
from tests.support.rollouts import run

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def recorded():
    return json.loads((HERE / "0.1.0.json").read_bytes())


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """The folder of release 0.1.0's files. Never change them."""
    return extract("0.1.0", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def code_of(tmp_path_factory):
    def unpacked(version):
        if not is_in_history(version):
            pytest.skip(f"this checkout's history lacks commit {COMMITS[version]}")
        return Release(tmp_path_factory.mktemp("code"), version)

    return unpacked


@pytest.fixture(scope="session")
def release(code_of):
    return code_of("0.1.0")


@pytest.fixture(scope="session")
def pulled(written, recorded, tmp_path_factory):
    """The release's bundle, from the release's store, with today's files around it."""
    out = tmp_path_factory.mktemp("pulled") / "repository"
    result = run("pull", written / "store", recorded["ids"]["wide-int8"], "--out", out)
    assert result.returncode == 0, result.stderr
    return out


@pytest.fixture(scope="package")
def as_written(written):
    """Today's code, on the repository exactly as the release wrote it."""
    with serving(written / "wide-int8") as server:
        yield server.ready()


@pytest.fixture(scope="package")
def upgraded(pulled):
    with serving(pulled) as server:
        yield server.ready()


@pytest.fixture(scope="package")
def old_server(release, written):
    with release.serving(written / "wide-int8") as server:
        yield server.ready()
