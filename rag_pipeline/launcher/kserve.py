"""The few fields of Triton's gRPC messages that the launcher reads or writes.

tritonclient has the whole protocol, but importing it loads NumPy, which would add half to `serve`'s memory.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

INFER = "/inference.GRPCInferenceService/ModelInfer"
STREAM_INFER = "/inference.GRPCInferenceService/ModelStreamInfer"

# Message -> field -> its number and type. Text is held as bytes, and a map as a list of its entries.
_MESSAGES = {
    "Value": {"int64_param": (2, "int64")},
    "Parameter": {"key": (1, "bytes"), "value": (2, "Value")},
    "Tensor": {"name": (1, "bytes"), "datatype": (2, "bytes"), "shape": (3, "repeated int64")},
    "Request": {
        "model_name": (1, "bytes"),
        "id": (3, "bytes"),
        "parameters": (4, "repeated Parameter"),
        "inputs": (5, "repeated Tensor"),
        "outputs": (6, "repeated Tensor"),
        "raw_input_contents": (7, "repeated bytes"),
    },
    "Response": {"id": (3, "bytes")},
    "StreamResponse": {"error_message": (1, "bytes"), "infer_response": (2, "Response")},
}


def _message_classes(*names: str) -> list[Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="kserve.proto")
    for message, fields in _MESSAGES.items():
        declared = file.message_type.add(name=message)
        for name, (number, declaration) in fields.items():
            repeated, _, kind = declaration.rpartition(" ")
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = declared.field.add(name=name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


Request, _StreamResponse = _message_classes("Request", "StreamResponse")


def with_timeout(request: bytes, seconds: float | None) -> bytes:
    """`request` with Triton's `timeout` parameter at `seconds`, unless its own is shorter."""
    if seconds is None:
        return request
    microseconds = min(max(round(seconds * 1e6), 1), 1 << 62)  # 0 would mean no limit
    for value in [entry.value for entry in _read(request).parameters if entry.key == b"timeout"][-1:]:
        # A value of another type is left for Triton to refuse.
        if not value.HasField("int64_param") or 0 < value.int64_param < microseconds:
            return request
    # Joining two messages merges them, and the later of two equal keys wins.
    parameter = {"key": b"timeout", "value": {"int64_param": microseconds}}
    return request + bytes(Request(parameters=[parameter]).SerializeToString())


def stream_error(request: bytes, message: str) -> bytes:
    """The response that fails one request of a stream."""
    response = _StreamResponse(error_message=message.encode(), infer_response={"id": _read(request).id})
    return bytes(response.SerializeToString())


def _read(request: bytes) -> Any:
    try:
        return Request.FromString(request)
    except DecodeError:
        return Request()  # Triton will refuse it
