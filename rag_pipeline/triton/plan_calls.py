"""Calls the plan models from inside `rag_t5`, through plain BLS."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

from rag_generator.engines.tensorrt.engine import PlanCall
from rag_generator.engines.tensorrt.layout import PlanLayout
from rag_generator.engines.tensorrt.logits import read_floats
from rag_generator.errors import EngineError


def plan_call(layout: PlanLayout) -> PlanCall:
    return partial(_call, layout)


def _call(layout: PlanLayout, model: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
    # With no preferred_memory, outputs stay on the GPU. That is one choice for all of a call's outputs, so
    # the logits are fetched afterwards.
    request = pb_utils.InferenceRequest(
        model_name=model,
        inputs=[_tensor(name, value) for name, value in inputs.items()],
        requested_output_names=[tensor.name for tensor in layout.plans[model].outputs],
    )
    try:
        response = request.exec()
    except pb_utils.TritonModelException as error:
        raise _failure(model, str(error)) from None
    if response.has_error():
        raise _failure(model, response.error().message())
    return {
        tensor.name(): read_floats(tensor) if tensor.name() == "logits" else tensor
        for tensor in response.output_tensors()
    }


def _tensor(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return pb_utils.Tensor(name, value)
    return pb_utils.Tensor.from_dlpack(name, value.to_dlpack())  # an earlier output, renamed where it lies


def _failure(model: str, reason: str) -> EngineError:
    return EngineError(
        f"{model} failed: {reason.rstrip('.')}. Check that it is loaded, and the server's log."
    )
