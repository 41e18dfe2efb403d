"""Requests into the pipeline's input tensors, and its outputs into answers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rag_generator.errors import UnavailableError
from rag_generator.request import OPTIONS, OUTPUTS, Answer, Options, Request
from rag_generator.serving.values import Texts, checked_requests
from rag_pipeline.client.transport import Tensors
from rag_pipeline.triton.outputs import text_column, text_rows

Context = Texts

__all__ = ["Context", "Options", "read_answer", "request_tensors", "tensors_of", "text_of"]

_UNSET = Request("")
_MAY_LACK = {field.name for field in dataclasses.fields(Answer) if field.default is None}


def request_tensors(
    questions: Sequence[str],
    contexts: Sequence[Texts] | None,
    options: Mapping[str, Any],
    titles: Sequence[Texts] | None = None,
) -> Tensors:
    return tensors_of(checked_requests(questions, contexts, titles, options))


def tensors_of(requests: Sequence[Request]) -> Tensors:
    """Of shape [N, ...], for rows that share their options. What is unset is not sent."""
    tensors: dict[str, Any] = {"text_input": text_column(request.question for request in requests)}
    if requests[0].context is not None:
        tensors["context"] = text_rows(request.context or () for request in requests)
    if any(request.titles for request in requests):
        # Padded, because /generate hides a lone value among the parameters of a model that lacks the input.
        tensors["titles"] = text_rows((*request.titles, "") for request in requests)
    for name, tensor in OPTIONS.items():
        if (value := getattr(requests[0], name)) != getattr(_UNSET, name):
            rows = [[value] if tensor.width == 1 else value] * len(requests)
            tensors[name] = text_rows(rows) if tensor.dtype == "object" else np.array(rows, tensor.dtype)
    return tensors


def text_of(value: bytes | str) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def read_answer(outputs: Tensors, row: int, request: Request | None = None) -> Answer:
    """An output that the server lacks is None. `request` tells the row's own scores from their padding."""
    fields: dict[str, Any] = {}
    for name, tensor in OUTPUTS.items():
        if name not in outputs:
            if name in _MAY_LACK:
                continue
            raise UnavailableError(f"The server's reply has no {name}; check that it is this pipeline.")
        values = outputs[name][row].astype(tensor.dtype).tolist()  # JSON's digits, back to the tensor's bits
        values = list(map(text_of, values)) if tensor.dtype == "object" else values
        if tensor.width == 1:
            fields[name] = values[0]
        elif tensor.width > 1 or name == "passage_scores":
            fields[name] = tuple(values)
        else:
            fields[name] = tuple(value for value in values if value != tensor.padding)
    if request and "passage_scores" in fields:
        passages = fields.get("retrieved", ()) if request.context is None else request.context
        fields["passage_scores"] = fields["passage_scores"][: len(passages)]
    return Answer(**fields)
