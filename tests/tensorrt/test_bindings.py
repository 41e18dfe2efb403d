"""The builder's calls, against the oldest and the newest of NVIDIA's Python bindings."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.acceptance


@pytest.mark.parametrize(
    "wheel",
    [
        "tensorrt-cu12-bindings==10.8.0.43",
        "tensorrt-cu13-bindings==10.16.1.11",
        "tensorrt-cu13-bindings==11.1.0.106",
        "tensorrt-cu13-bindings==11.4.0.106",
    ],
)
def test_every_call_exists_with_these_arguments(tmp_path, fake_libraries, wheel):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path, wheel]
    subprocess.run(install, check=True)
    version = wheel.partition("==")[2]
    names = (f"lib{name}.so.{version[:2]}" for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"))
    variables = {"LD_LIBRARY_PATH": str(fake_libraries(*names)), "PYTHONPATH": str(tmp_path)}
    probe = [sys.executable, Path(__file__).with_name("bindings_probe.py")]
    seen = json.loads(subprocess.check_output(probe, env=os.environ | variables))

    assert (seen["version"], seen["errors"], seen["tactics"]) == (version, ["ERROR"], 1)
    before_building = seen["calls"][: [name for name, _ in seen["calls"]].index("build_serialized_network")]
    for call in (
        ["create_network", {"flags": 1 if version.startswith("11") else 2}],  # STRONGLY_TYPED
        ["clear_flag", {"flag": "TF32"}],
        ["set_flag", {"flag": "EDITABLE_TIMING_CACHE"}],
        ["set_flag", {"flag": "ERROR_ON_TIMING_CACHE_MISS"}],
        ["profiling_verbosity", "DETAILED"],
        ["set_shape", {"input": "x", "min": [1, 2], "opt": [1, 3], "max": [1, 4]}],
        ["set_timing_cache", {"cache": "ITimingCache", "ignore_mismatch": True}],
    ):
        assert call in before_building
    is_independent = ["set_flag", {"flag": "DISTRIBUTIVE_INDEPENDENCE"}] in before_building
    assert is_independent == (not version.startswith("10.8."))
    print(f"\nTensorRT {version}: {len(seen['calls'])} calls match the bindings")
