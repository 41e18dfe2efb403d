"""A plan's stand-in: its ONNX graph on ONNX Runtime, held to the profile that the builder was given.

In the rehearsal this file is the model.py of both plan models.
"""

import json
import os
from pathlib import Path

import onnxruntime

# The folder in which a test leaves `fail` (the decoder refuses every call) or `nan` (its logits are NaN).
# With `stale`, a decoder with CUDA graphs gives the logits of its previous call of that shape, as
# triton-inference-server/server#8550 reports.
FAULTS = "REHEARSAL_FAULTS"


class OnnxPlan:
    def __init__(self, path, threads=1):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Integer products that never saturate, as on a GPU, whatever this CPU is.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        self._profile = json.loads(self._session.get_modelmeta().custom_metadata_map["profile"])
        self._dims = {tensor.name: tensor.shape for tensor in self._session.get_inputs()}

    def run(self, inputs):
        sizes = {}
        for name, array in inputs.items():
            least, most = self._profile["min"][name], self._profile["max"][name]
            if not all(low <= size <= high for low, size, high in zip(least, array.shape, most, strict=True)):
                raise ValueError(f"{name} {list(array.shape)} is outside the profile, {least} to {most}")
            for dim, size in zip(self._dims[name], array.shape, strict=True):
                if sizes.setdefault(dim, size) != size:  # TensorRT takes dimensions of one name to be equal
                    raise ValueError(f"{name} has {dim} {size}, but another input has {sizes[dim]}")
        names = [tensor.name for tensor in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, dict(inputs)), strict=True))


class TritonPythonModel:
    def initialize(self, args):
        (plan,) = Path(args["model_repository"], args["model_version"]).glob("*.trt")
        self._plan = OnnxPlan(plan)
        self._has_graphs = (
            json.loads(args["model_config"])["parameters"]["cuda_graphs"]["string_value"] == "True"
        )
        self._previous = {}

    def execute(self, requests):
        import triton_python_backend_utils as pb_utils

        (request,) = requests  # a plan model must never batch
        try:
            outputs = self._plan.run({tensor.name(): tensor.as_numpy() for tensor in request.inputs()})
            if "logits" in outputs and _is_ordered("fail"):
                raise ValueError("the device fell off the bus")
            if "logits" in outputs and _is_ordered("nan"):
                outputs["logits"][..., 0] = float("nan")
            if "logits" in outputs and self._has_graphs and _is_ordered("stale"):
                shapes, logits = str([tensor.shape() for tensor in request.inputs()]), outputs["logits"]
                outputs["logits"], self._previous[shapes] = self._previous.get(shapes, logits), logits
        except ValueError as error:
            return [pb_utils.InferenceResponse(error=pb_utils.TritonError(str(error)))]
        return [pb_utils.InferenceResponse([pb_utils.Tensor(*output) for output in outputs.items()])]


def _is_ordered(fault):
    return FAULTS in os.environ and Path(os.environ[FAULTS], fault).exists()
