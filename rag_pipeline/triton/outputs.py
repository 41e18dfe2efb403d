"""Answers and finished jobs -> output tensors."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rag_generator.request import OUTPUTS, PADDING, Answer, Tensor

if TYPE_CHECKING:
    from rag_generator.decoding.job import Job
    from rag_generator.service import Service


def _blank(tensor: Tensor) -> Any:
    if tensor.width != 1:
        return (tensor.padding,) * tensor.width
    return "" if tensor.dtype == "object" else 0


# A stream's response before its last, of which only the text means anything.
UNFINISHED = Answer(**{name: _blank(tensor) for name, tensor in OUTPUTS.items()})


def text_column(texts: Iterable[str]) -> NDArray[np.object_]:
    """[N, 1]. The object type keeps trailing NULs, which NumPy's string types drop."""
    return np.array([[text.encode()] for text in texts], dtype=np.object_)


def text_rows(rows: Iterable[Iterable[str]]) -> NDArray[np.object_]:
    """[N, k], padded with empty strings."""
    return _padded([[text.encode() for text in row] for row in rows], b"", np.object_)


def answer_tensors(answers: Sequence[Answer], wanted: Collection[str]) -> dict[str, NDArray[Any]]:
    tensors: dict[str, NDArray[Any]] = {}
    for name in OUTPUTS.keys() & wanted:
        values, tensor = [getattr(answer, name) for answer in answers], OUTPUTS[name]
        rows = [[value] for value in values] if tensor.width == 1 else values
        if tensor.dtype == "object":
            tensors[name] = text_rows(rows)
        else:
            tensors[name] = _padded(rows, tensor.padding, tensor.dtype)
    return tensors


def generator_tensors(
    jobs: Sequence["Job"], service: "Service", wanted: Collection[str]
) -> dict[str, NDArray[Any]]:
    tensors: dict[str, NDArray[Any]] = {}
    if "draft" in wanted:
        tensors["draft"] = text_column(job.generation.to_json() for job in jobs)
    if "text_output" in wanted:
        tensors["text_output"] = text_rows((c.plain_text for c in job.generation.candidates) for job in jobs)
    if "logits_digest" in wanted:
        tensors["logits_digest"] = text_column(job.generation.logits_digest for job in jobs)
    if any(job.options.return_logits for job in jobs):
        tensors |= _traces(jobs, service, "logits" in wanted)
    return tensors


def _traces(jobs: Sequence["Job"], service: "Service", with_logits: bool) -> dict[str, NDArray[Any]]:
    """Of each row's best candidate. A row that the model was not asked is all padding."""
    best = [job.attempt.hypotheses[0] if job.attempt.hypotheses else None for job in jobs]
    tensors = {}
    for side, ids in (
        ("input", [job.attempt.input_ids.tolist() for job in jobs]),
        ("output", [hypothesis.token_ids if hypothesis else () for hypothesis in best]),
    ):
        names = [[service.tokenizer.name(token_id).encode() for token_id in row] for row in ids]
        tensors[f"{side}_ids"] = _padded(ids, PADDING, np.int32)
        tensors[f"{side}_tokens"] = _padded(names, b"", np.object_)
    if with_logits:
        shape = (*tensors["output_ids"].shape, service.engine.shape.vocab_size)
        tensors["logits"] = np.zeros(shape, dtype=np.float32)
        for row, hypothesis in zip(tensors["logits"], best, strict=True):
            for position, values in enumerate(hypothesis.logits if hypothesis else ()):
                row[position] = values
    return tensors


def _padded(rows: Sequence[Sequence[Any]], padding: Any, dtype: type | str) -> NDArray[Any]:
    width = max(1, *map(len, rows))
    return np.array([[*row, *[padding] * (width - len(row))] for row in rows], dtype=dtype)
