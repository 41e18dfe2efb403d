"""Triton over HTTP. tritonclient writes and reads the bodies; httpx carries them, as threads may share it."""

import contextlib
import json
import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult

import httpx
import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput, InferResult
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from generator.errors import BadInputError, UnavailableError
from rag_pipeline.client.base_transport import Tensors, Transport

_JSON_LENGTH = "Inference-Header-Content-Length"


class HttpTransport(Transport):
    def __init__(
        self,
        address: SplitResult,
        headers: Mapping[str, str],
        roots: str | None,
        timeout: float,
        retries: int,
    ) -> None:
        super().__init__(address, timeout, retries)
        try:
            self._http = httpx.Client(
                base_url=address.geturl(),
                headers=dict(headers),
                verify=ssl.create_default_context(cadata=roots),
                trust_env=not self._is_loopback,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=64),
            )
        except httpx.InvalidURL as error:
            raise BadInputError(f"{self.url!r} is not a server's URL ({error}); correct it.") from None

    def close(self) -> None:
        self._http.close()

    def _infer(
        self, model: str, inputs: Tensors, outputs: Sequence[str] | None, seconds: float, request_id: str
    ) -> Tensors:
        body, json_length = InferenceServerClient.generate_request_body(
            [
                InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(
                    array
                )
                for name, array in inputs.items()
            ],
            outputs=[InferRequestedOutput(name) for name in outputs or ()],
            request_id=request_id,
        )
        headers = {} if json_length is None else {_JSON_LENGTH: str(json_length)}
        with self._post(f"v2/models/{model}/infer", body, headers, seconds) as (response, chunks):
            content = b"".join(chunks)
        try:
            result = InferResult.from_response_body(content, header_length=response.headers.get(_JSON_LENGTH))
            return {item["name"]: result.as_numpy(item["name"]) for item in result.get_response()["outputs"]}
        except (ValueError, LookupError, TypeError, InferenceServerException):
            raise self._not_triton() from None

    def _stream(self, model: str, inputs: Tensors, seconds: float, request_id: str) -> Iterator[Tensors]:
        fields = {name: _json_field(array) for name, array in inputs.items()}
        body = json.dumps(fields | ({"id": request_id} if request_id else {})).encode()
        with self._post(f"v2/models/{model}/generate_stream", body, {}, seconds) as (_, chunks):
            unfinished = b""
            for chunk in chunks:
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield from (self._event(line[5:]) for line in lines if line.startswith(b"data:"))

    def _event(self, data: bytes) -> Tensors:
        try:
            fields = dict(json.loads(data))
        except (ValueError, TypeError):
            raise self._not_triton() from None
        if "error" in fields:
            raise self._stream_refusal(str(fields["error"]), 500)
        return {name: np.array(value, dtype=object).reshape(1, -1) for name, value in fields.items()}

    @contextlib.contextmanager
    def _post(
        self, path: str, body: bytes, headers: dict[str, str], seconds: float
    ) -> Iterator[tuple[httpx.Response, Iterator[bytes]]]:
        deadline = time.monotonic() + seconds

        def chunks(response: httpx.Response) -> Iterator[bytes]:
            for chunk in response.iter_bytes():  # httpx times each read, not their sum
                if time.monotonic() > deadline:
                    raise self._late(seconds)
                yield chunk

        timeout = httpx.Timeout(seconds, connect=min(seconds, 5))
        try:
            with self._http.stream("POST", path, content=body, headers=headers, timeout=timeout) as response:
                if response.status_code != 200:
                    reply = b"".join(chunks(response))
                    if reply.startswith(b"data:"):  # a stream whose first event is an error, always as a 400
                        raise self._stream_refusal(_error_message(reply[5:], response.reason_phrase), 400)
                    message = _error_message(reply, response.reason_phrase)
                    raise self._refusal(response.status_code, message)
                yield response, chunks(response)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._unreachable(error) from None
        except httpx.TimeoutException:
            raise self._late(seconds) from None
        except httpx.HTTPError as error:
            raise self._broken(error) from None

    def _not_triton(self) -> UnavailableError:
        return UnavailableError(f"The reply from {self.url} is not Triton's; check the URL.")


def _error_message(body: bytes, reason: str) -> str:
    try:
        return str(json.loads(body.decode("utf-8", "replace"))["error"])
    except (ValueError, LookupError, TypeError):
        return reason  # a proxy's page


def _json_field(array: Any) -> Any:
    """A one-row tensor as /generate takes it: a list of one would do, but scalars must be bare."""
    values = [value.decode() if isinstance(value, bytes) else value for value in array[0].tolist()]
    return values[0] if len(values) == 1 else values
