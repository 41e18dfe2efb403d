"""The bodies of Triton's /infer and /generate_stream. tritonclient writes and reads the binary ones."""

import json
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput, InferResult
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from rag_generator.errors import PipelineError
from rag_pipeline.client.base_transport import Inference, Tensors
from rag_pipeline.client.failures import Failures

_JSON_LENGTH = "Inference-Header-Content-Length"

Post = dict[str, Any]  # httpx's arguments


def infer_post(call: Inference) -> Post:
    body, json_length = InferenceServerClient.generate_request_body(
        [
            InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in call.inputs.items()
        ],
        outputs=[InferRequestedOutput(name) for name in call.outputs],
        request_id=call.trace.request_id,
        parameters=call.trace.parameters,
        timeout=call.microseconds_left,
    )
    headers = {} if json_length is None else {_JSON_LENGTH: str(json_length)}
    return {"url": f"v2/models/{call.model}/infer", "content": body, "headers": headers}


def stream_post(call: Inference) -> Post:
    fields = {name: _json_field(array) for name, array in call.inputs.items()}
    fields["parameters"] = {"timeout": call.microseconds_left, **call.trace.parameters}
    if call.trace.request_id:
        fields["id"] = call.trace.request_id
    return {"url": f"v2/models/{call.model}/generate_stream", "content": json.dumps(fields).encode()}


def read_outputs(response: httpx.Response, body: bytes, failures: Failures) -> Tensors:
    try:
        result = InferResult.from_response_body(body, header_length=response.headers.get(_JSON_LENGTH))
        return {item["name"]: result.as_numpy(item["name"]) for item in result.get_response()["outputs"]}
    except (ValueError, LookupError, TypeError, InferenceServerException):
        raise failures.not_triton() from None


def read_refusal(response: httpx.Response, body: bytes, failures: Failures) -> PipelineError:
    try:
        message = str(json.loads(body.removeprefix(b"data:").decode("utf-8", "replace"))["error"])
    except (ValueError, LookupError, TypeError):
        message = response.reason_phrase  # a proxy's page
    if body.startswith(b"data:"):  # a stream whose first event is an error, always as a 400
        return failures.stream_refusal(message, 400)
    return failures.refusal(response.status_code, message)


class Events:
    """A stream's server-sent events. Split as bytes, since an answer may hold what `str` calls a line end."""

    def __init__(self, failures: Failures) -> None:
        self._failures = failures
        self._unfinished = b""

    def completed_by(self, chunk: bytes) -> Iterator[Tensors]:
        *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
        return (self._read(line[5:]) for line in lines if line.startswith(b"data:"))

    def _read(self, data: bytes) -> Tensors:
        try:
            fields = dict(json.loads(data))
        except (ValueError, TypeError):
            raise self._failures.not_triton() from None
        if "error" in fields:
            raise self._failures.stream_refusal(str(fields["error"]), 500)
        return {name: np.array(value, dtype=object).reshape(1, -1) for name, value in fields.items()}


def _json_field(array: Any) -> Any:
    """A one-row tensor as /generate takes it: a list of one would do, but scalars must be bare."""
    values = [value.decode() if isinstance(value, bytes) else value for value in array[0].tolist()]
    return values[0] if len(values) == 1 else values
