"""What release 0.1.0 wrote, its code, and servers of both releases. See make_fixtures.py."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.compatibility.release import COMMIT, Release, is_in_history
from tests.support.commands import run, serving

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def recorded():
    return json.loads((HERE / "released.json").read_bytes())


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """The folder of the release's files. Never change them."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(HERE / "released.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    if not is_in_history():
        pytest.skip(f"this checkout's history lacks commit {COMMIT}")
    return Release(tmp_path_factory.mktemp("code"))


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
