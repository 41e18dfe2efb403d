"""The thread count follows affinity and the quota, and other systems are known."""

import os
import pickle
import platform
import subprocess
import sys

import pytest

from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.platform import cpu_class, default_threads
from tests.support.needs import ROOT


@pytest.mark.parametrize(
    ("membership", "files", "threads"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/box", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/host/path",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_the_tightest_limit_wins(membership, files, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n", encoding="utf-8")
    assert default_threads(tmp_path, tmp_path / "membership") == threads


@pytest.mark.parametrize(
    ("system", "name", "sets"),
    [("Darwin", "arm64", ["neon-dot"]), ("Windows", "AMD64", []), ("Windows", "ARM64", [])],
)
def test_other_systems_names_for_a_cpu_are_known(system, name, sets, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: name)
    assert [isa.name for isa in supported_instruction_sets()] == sets
    assert cpu_class().split()[0] == ("x86_64" if name == "AMD64" else "aarch64")


_AS_ON_WINDOWS = """
import os, pickle, platform, sys
import filelock, onnxruntime  # they choose their own code by the system
from pathlib import Path
sys.modules["fcntl"] = None
platform.system = lambda: "Windows"
del os.O_DIRECTORY
from build_engines.build import build
from build_engines.reporter import Notes
from rag_pipeline.verification import verify_repository
build(options := pickle.load(sys.stdin.buffer))
print(verify_repository(options.out, None, Notes()).bundle_id)
"""


def test_a_build_needs_nothing_that_windows_lacks(first, again):
    given = pickle.dumps(again(force=True))
    printed = subprocess.check_output([sys.executable, "-c", _AS_ON_WINDOWS], input=given, cwd=ROOT)
    assert printed.decode().strip() == read_manifest(first.out / BUNDLE_PATH).bundle_id
