"""Tensors, replies and errors, in the terms of Triton's Python backend."""

import json
import traceback
from collections.abc import Iterable, Mapping
from typing import Any

import triton_python_backend_utils as pb_utils
from numpy.typing import NDArray

from rag_generator.errors import SERVER_FAULT, BadInputError, PipelineError, UnavailableError
from rag_pipeline.triton.counting import PROBE_REQUEST_ID
from rag_pipeline.triton.logs import log_event

Tensors = Mapping[str, NDArray[Any]]

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def config_parameters(args: Mapping[str, str]) -> dict[str, str]:
    parameters = json.loads(args["model_config"]).get("parameters", {})
    return {name: value["string_value"] for name, value in parameters.items()}


def request_id(request: Any) -> str:
    try:
        return str(request.request_id())
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def is_probe(request_id: str) -> bool:
    """Whether `serve` is only asking if this process still answers."""
    return request_id == PROBE_REQUEST_ID


def inputs_of(request: Any) -> dict[str, NDArray[Any]]:
    return {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}


def to_triton(tensors: Tensors) -> list[Any]:
    return [pb_utils.Tensor(name, array) for name, array in tensors.items()]


def reply(tensors: Tensors, wanted: Iterable[str]) -> Any:
    return pb_utils.InferenceResponse(to_triton({name: tensors[name] for name in wanted if name in tensors}))


def error_reply(error: Exception, request_id: str) -> Any:
    codes = pb_utils.TritonError
    error = presentable(error, request_id)
    code = (
        codes.INVALID_ARG
        if isinstance(error, BadInputError)
        else codes.UNAVAILABLE
        if isinstance(error, UnavailableError)
        else codes.INTERNAL
    )
    message = f"{error} {SERVER_FAULT}" if code == codes.INTERNAL else str(error)
    # Triton passes the message on as a C string of UTF-8, and it may quote a caller's text.
    message = message.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    return pb_utils.InferenceResponse([], error=pb_utils.TritonError(message, code))


def presentable(error: Exception, request_id: str) -> PipelineError:
    """An error that we did not word may hold paths, so it goes to the log and the caller gets its name."""
    if isinstance(error, PipelineError):
        return error
    log_event(
        "error", "exception", request_id=request_id, traceback="".join(traceback.format_exception(error))
    )
    return PipelineError(f"The request failed with an internal {type(error).__name__}.")
