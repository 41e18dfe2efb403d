"""Compiled kernels on disk: used when they are sound, and never needed."""

import os
import subprocess
import sys

import pytest

from rag_generator.engines.kernels import code_cache
from rag_generator.engines.kernels.code_cache import cached


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cached("avx2", lambda: b"first") == b"first"
    (path,) = tmp_path.glob("rag-pipeline/kernels-*/*")
    return path


def test_code_is_compiled_once_for_each_cpu_release_and_source(entry, monkeypatch):
    assert cached("avx2", lambda: b"again") == b"first"
    assert cached("sse4", lambda: b"other cpu") == b"other cpu"
    monkeypatch.setattr(code_cache, "PRODUCT_VERSION", "99")
    assert cached("avx2", lambda: b"other release") == b"other release"
    monkeypatch.setattr(code_cache, "_sources", list)
    assert cached("avx2", lambda: b"other source") == b"other source"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"),
        lambda path: path.chmod(0o666),
    ],
    ids=["empty", "changed", "open to others"],
)
def test_a_file_that_cannot_be_trusted_is_replaced(entry, spoil):
    spoil(entry)
    assert cached("avx2", lambda: b"second") == b"second"
    assert cached("avx2", lambda: b"third") == b"second"


def test_another_users_file_is_not_run(entry, monkeypatch):
    if os.geteuid() == 0:
        os.chown(entry, 54321, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert cached("avx2", lambda: b"second") == b"second"


def test_a_cache_that_cannot_be_written_only_costs_time(entry, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))  # a file, in which not even root can make a folder
    assert [cached("avx2", lambda code=code: code) for code in (b"1", b"2")] == [b"1", b"2"]


def test_a_second_process_compiles_nothing_and_loads_no_onnx_runtime(repository, tmp_path):
    script = """
import pathlib, sys
from rag_generator.engines.kernels import program
from rag_generator.stored_service import StoredService
from rag_generator.serving.settings import Settings
if sys.argv[2] == "second":
    program.compile_module = None
StoredService(pathlib.Path(sys.argv[1], "rag_t5/1/bundle"), Settings(require_same_bits=True)).close()
assert "onnxruntime" not in sys.modules
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    for start in ("first", "second"):
        subprocess.run([sys.executable, "-c", script, repository, start], env=environment, check=True)
