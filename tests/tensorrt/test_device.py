import json
import os
import subprocess
import sys

import numpy as np
import pytest

from build_engines.tensorrt.target import missing_parts
from generator.engines.tensorrt.device import refuse_other_device
from generator.engines.tensorrt.dlpack import read_floats
from generator.engines.tensorrt.ignored_variables import REMEDIES, ignored_variable_warnings
from generator.errors import BundleError, EngineError
from tests.support.needs import ROOT

L4 = {
    "gpu": "Fake L4",
    "compute_capability": "8.9",
    "cuda": "13.3",
    "driver": "610.43.02",
    "tensorrt": "11.1.0.106",
}

ON_THE_FAKE_DEVICE = """
import json, numpy
from generator.engines.tensorrt import device as plan_device
from generator.engines.tensorrt import dlpack as plan_dlpack
copies = []
for _ in range(2):  # the second fails if the first left its context pushed
    capsule = numpy.arange(6, dtype="f4").reshape(2, 3).__dlpack__()
    plan_dlpack._capsule_pointer(capsule, b"dltensor").contents.device_type = 2
    copies.append(plan_dlpack.read_floats(capsule).tolist())
print(json.dumps([plan_device.device_facts(), copies, plan_device._primary_context.cache_info().hits]))
"""


def test_facts_and_logits_come_through_the_driver(fake_libraries):
    folder = fake_libraries("libcuda.so.1", "libnvidia-ml.so.1", "libnvinfer.so.11")
    output = subprocess.check_output(
        [sys.executable, "-c", ON_THE_FAKE_DEVICE], env=os.environ | {"LD_LIBRARY_PATH": str(folder)}
    )
    assert json.loads(output) == [L4, [[[0, 1, 2], [3, 4, 5]]] * 2, 1]


@pytest.mark.parametrize("array", [np.ones(4), np.ones(4, np.int32), np.ones((3, 4), np.float32)[:, ::2]])
def test_only_contiguous_floats_are_read(array):
    with pytest.raises(EngineError, match="contiguous float32"):
        read_floats(array.__dlpack__())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tensorrt": "11.1.0.107"}, r"TensorRT 11\.1\.0\.106 \(here: 11\.1\.0\.107\)"),
        ({"compute_capability": "9.0"}, r"compute capability 8\.9 \(here: 9\.0\).*a GPU like Fake L4"),
    ],
)
def test_another_tensorrt_or_architecture_is_refused(change, words):
    refuse_other_device(L4, L4 | {"gpu": "Fake L40", "driver": "620.1", "cuda": "13.4"})
    with pytest.raises(BundleError, match=f"{words}.*rag-pipeline build --target tensorrt"):
        refuse_other_device(L4, L4 | change)


@pytest.mark.parametrize(
    ("module", "device", "expected"),
    [
        ("11.1.0.106", L4, []),
        ("10.8.0.43", L4 | {"tensorrt": "10.8.0.43"}, []),
        ("10.16.1.11.post1", L4 | {"tensorrt": "10.16.1.11"}, []),
        ("11.1.0.106", L4 | {"gpu": "none"}, ["an NVIDIA GPU and its driver"]),
        (None, L4, ["TensorRT 10.8 or later, with its Python module"]),
        ("10.7.0.23", L4, ["TensorRT 10.8 or later (it has 10.7.0.23)"]),
        (
            "11.4.0.1",
            L4,
            ["one version of TensorRT (its Python module is 11.4.0.1, its libnvinfer 11.1.0.106)"],
        ),
    ],
)
def test_the_builder_names_what_is_missing(module, device, expected):
    assert missing_parts(module, device) == expected


@pytest.mark.parametrize("name", REMEDIES)
def test_an_ignored_variable_is_warned_of_and_documented(name):
    assert ignored_variable_warnings({"TRT_VERSION": "11"}) == []
    assert ignored_variable_warnings({name: "0"}) == [f"{name} is set, but does nothing. {REMEDIES[name]}"]
    assert f"| `{name}` |" in (ROOT / "docs" / "tensorrt.md").read_text(encoding="utf-8")
