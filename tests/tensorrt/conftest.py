import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from build_engines.calibration.t5 import calibrate
from build_engines.checkpoint.t5 import open_checkpoint
from build_engines.tensorrt.plans import write_plans
from rag_generator.bundle.contract import load_preset
from tests.support.needs import program
from tests.support.rehearsal.builder import compile_stand_in
from tests.support.tiny_models import write_tiny_t5


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return open_checkpoint(str(write_tiny_t5(tmp_path_factory.mktemp("tiny"))))


@pytest.fixture(scope="session")
def statistics(tiny):
    random = np.random.default_rng(0)
    return calibrate(tiny, [random.integers(2, 256, 80, dtype=np.int32) for _ in range(8)], 24)


@pytest.fixture(scope="session")
def plans(tmp_path_factory, tiny, statistics):
    """A folder with the tiny model's INT8 stand-ins, their timing cache and their layout."""
    folder = tmp_path_factory.mktemp("plans")
    write_plans(compile_stand_in, tiny, folder, statistics, load_preset("direct"), None)
    return folder


@pytest.fixture
def own_tmpdir(tmp_path, monkeypatch):
    """A refused audit leaves its layers in the temporary folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture(scope="session")
def fake_libraries(tmp_path_factory):
    """`fake_libraries(*sonames)` gives a folder for LD_LIBRARY_PATH, in which each is fake_nvidia.c."""

    def make(*sonames):
        folder, source = tmp_path_factory.mktemp("libraries"), Path(__file__).with_name("fake_nvidia.c")
        for soname in sonames:
            subprocess.run([program("gcc"), "-shared", "-fPIC", "-o", folder / soname, source], check=True)
        return folder

    return make
