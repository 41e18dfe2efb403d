"""Questions and options into the pipeline's input tensors, and its outputs into answers."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rag_generator.errors import BadInputError, UnavailableError
from rag_generator.request import OPTIONS, OUTPUTS, PADDING, Answer, Options
from rag_pipeline.client.transport import Tensors

Context = str | Sequence[str] | None


__all__ = ["Context", "Options", "read_answer", "request_tensors", "text_of"]


_ADDED_OUTPUTS = {field.name for field in dataclasses.fields(Answer) if field.default is None}


def request_tensors(
    questions: Sequence[str], contexts: Sequence[Context] | None, options: Mapping[str, Any]
) -> Tensors:
    """Tensors of shape [N, ...], in which every row has the same options."""
    tensors = {"text_input": _text_tensor("text_input", [[question] for question in questions])}
    if contexts is not None:
        tensors["context"] = _text_tensor("context", [_listed(context) for context in contexts])
    for name, value in options.items():
        if name not in OPTIONS:
            raise BadInputError(f"There is no option {name}; choose from {', '.join(OPTIONS)}.")
        if values := _listed(value):
            is_text = OPTIONS[name].dtype == "object"
            row = _text_tensor(name, [values]) if is_text else _number_tensor(name, values)
            tensors[name] = np.repeat(row, len(questions), axis=0)
    return tensors


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) else [value]


def _text_tensor(name: str, rows: Sequence[Sequence[str]]) -> NDArray[np.object_]:
    tensor = np.full((len(rows), max(1, *map(len, rows))), b"", dtype=object)  # empty strings pad
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            if not isinstance(text, str):
                raise BadInputError(f"{name} holds a {type(text).__name__} in row {row}; send text.")
            try:
                tensor[row, column] = text.encode()
            except UnicodeEncodeError as error:
                raise BadInputError(
                    f"{name} is not valid UTF-8 at character {error.start} of row {row}; correct it."
                ) from None
    return tensor


def _number_tensor(name: str, values: Sequence[Any]) -> NDArray[Any]:
    """Checked here, because NumPy would wrap or round a number that does not fit its type."""
    dtype: Any = np.dtype(OPTIONS[name].dtype)
    is_whole = np.issubdtype(dtype, np.integer)
    limits: Any = np.iinfo(dtype) if is_whole else np.finfo(dtype)
    for value in values:
        is_number = isinstance(value, numbers.Integral if is_whole else numbers.Real)
        if not is_number or isinstance(value, bool) or not limits.min <= value <= limits.max:
            kind = "a whole number" if is_whole else "a finite number"
            raise BadInputError(f"{name} is {value!r}; send {kind} that fits {dtype.name}.")
    return np.array([values], dtype=dtype)


def text_of(value: bytes | str) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def read_answer(outputs: Tensors, row: int) -> Answer:
    fields: dict[str, Any] = {}
    for name, tensor in OUTPUTS.items():
        if name not in outputs:
            if name in _ADDED_OUTPUTS:
                continue
            raise UnavailableError(f"The server's reply has no {name}; check that it is this pipeline.")
        values = outputs[name][row].astype(tensor.dtype).tolist()  # JSON's digits, back to the tensor's bits
        if tensor.width != 1:
            fields[name] = tuple(value for value in values if tensor.width > 0 or value != PADDING)
        else:
            fields[name] = text_of(values[0]) if tensor.dtype == "object" else values[0]
    return Answer(**fields)
