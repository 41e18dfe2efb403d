import json
import os
import subprocess
import sys

import numpy as np
import pytest

from build_engines.tensorrt.target import missing_parts
from rag_generator.engines.tensorrt.device import device_facts, refuse_other_device
from rag_generator.engines.tensorrt.ignored_variables import REMEDIES, ignored_variable_warnings
from rag_generator.engines.tensorrt.logits import read_floats
from rag_generator.errors import BundleError, EngineError, PipelineError
from rag_pipeline.plan_staging import tensorrt_target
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
from rag_generator.engines.tensorrt.device import device_facts
from rag_generator.engines.tensorrt.logits import read_floats

class OnDevice:  # as Triton's tensor, whose __dlpack__ takes only a stream
    array = numpy.arange(6, dtype="f4").reshape(2, 3)
    def __dlpack__(self, stream=None): return self.array.__dlpack__()
    def __dlpack_device__(self): return 2, 0

# The second copy fails if the first left its context pushed.
print(json.dumps([device_facts(), [read_floats(OnDevice()).tolist() for _ in range(2)]]))
"""


def test_facts_and_logits_come_through_nvidias_packages_and_the_driver(fake_libraries):
    folder = fake_libraries("libcuda.so.1", "libnvidia-ml.so.1", "libnvinfer.so.11")
    result = subprocess.run(
        [sys.executable, "-c", ON_THE_FAKE_DEVICE],
        env=os.environ | {"LD_LIBRARY_PATH": str(folder)},
        capture_output=True,
        encoding="utf-8",
    )
    assert result.stderr == "copied 24 bytes\n" * 2
    assert json.loads(result.stdout) == [L4, [[[0, 1, 2], [3, 4, 5]]] * 2]


def test_without_the_gpu_extra_building_and_serving_name_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(PipelineError, match="the gpu extra"):
        tensorrt_target(None).preflight("int8", None)
    with pytest.raises(BundleError, match="the gpu extra"):
        refuse_other_device(L4, device_facts())


@pytest.mark.parametrize("array", [np.ones(4), np.ones(4, np.int32), np.ones((3, 4), np.float32)[:, ::2]])
def test_only_contiguous_floats_are_read(array):
    with pytest.raises(EngineError, match="contiguous float32"):
        read_floats(array)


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
