"""The two things that the relay writes into Triton's gRPC messages, which it otherwise passes as bytes."""

from typing import Any

from google.protobuf.message import DecodeError
from tritonclient.grpc import service_pb2

SERVICE = f"/{service_pb2.DESCRIPTOR.services_by_name['GRPCInferenceService'].full_name}"
INFER, STREAM_INFER = f"{SERVICE}/ModelInfer", f"{SERVICE}/ModelStreamInfer"


def with_timeout(request: bytes, seconds: float | None) -> bytes:
    """`request` with Triton's `timeout` parameter at `seconds`, unless its own is shorter."""
    if seconds is None:
        return request
    microseconds = min(max(round(seconds * 1e6), 1), 1 << 62)  # 0 would mean no limit
    own = _read(request).parameters.get("timeout")
    # A value of another type is left for Triton to refuse.
    if own is not None and (not own.HasField("int64_param") or 0 < own.int64_param < microseconds):
        return request
    # Joining two messages merges them, and the later of two equal keys wins.
    addition = service_pb2.ModelInferRequest(parameters={"timeout": {"int64_param": microseconds}})
    return request + bytes(addition.SerializeToString())


def stream_error(request: bytes, message: str) -> bytes:
    """The response that fails one request of a stream."""
    failed = {"id": _read(request).id}
    response = service_pb2.ModelStreamInferResponse(error_message=message, infer_response=failed)
    return bytes(response.SerializeToString())


def _read(request: bytes) -> Any:
    try:
        return service_pb2.ModelInferRequest.FromString(request)
    except DecodeError:
        return service_pb2.ModelInferRequest()  # Triton will refuse it
