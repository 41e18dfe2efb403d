"""One JSON object a line on stderr. Questions and answers appear only at debug level."""

import contextlib
import json
import os
from datetime import UTC, datetime
from functools import cache
from typing import Literal

from rag_generator.errors import BadInputError, UnavailableError
from rag_generator.request import Answer
from rag_pipeline.triton.counting import is_gate_traffic

Level = Literal["debug", "info", "warning", "error"]

_RANKS = {"debug": 0, "info": 1, "warning": 2, "error": 3}
_LEVEL_VARIABLE = "RAG_PIPELINE_LOG_LEVEL"
_TEXT_FIELDS = frozenset({"text_output", "raw_output", "quote", "location"})  # a location holds a heading
_MAX_REQUEST_ID = 256  # the caller chooses it
_STDERR = 2


@cache
def _least_rank() -> int:
    level = os.environ.get(_LEVEL_VARIABLE) or "info"
    if level.lower() not in _RANKS:
        raise BadInputError(f"{_LEVEL_VARIABLE} is {level!r}; set it to one of {', '.join(_RANKS)}.")
    return _RANKS[level.lower()]


def log_event(level: Level, event: str, **fields: object) -> None:
    """Write one line. Fields that hold users' or the model's text are dropped unless debugging is on."""
    if _RANKS[level] < _least_rank():
        return
    if _least_rank() > _RANKS["debug"]:
        fields = {name: value for name, value in fields.items() if name not in _TEXT_FIELDS}
    if "request_id" in fields:
        fields["request_id"] = str(fields["request_id"])[:_MAX_REQUEST_ID]
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = json.dumps({"time": time, "level": level, "event": event, **fields}, default=str) + "\n"
    # One write keeps the models' lines apart. A full disk or a closed pipe must not fail a request.
    with contextlib.suppress(OSError):
        os.write(_STDERR, line.encode("ascii"))


def forwarded_id(parameters_json: str) -> dict[str, str]:
    """The header X-Request-Id, which the front passes on as a request parameter, in its sender's case."""
    for name, value in json.loads(parameters_json or "{}").items():
        if name.lower().replace("-", "_") == "x_request_id":
            return {"x_request_id": str(value)[:_MAX_REQUEST_ID]}
    return {}


def log_answer(answer: Answer, seconds: float, request_id: str, parameters_json: str) -> None:
    log_event(
        "debug" if is_gate_traffic(request_id) else "info",
        "answered",
        request_id=request_id,
        **forwarded_id(parameters_json),
        status=answer.status,
        method=answer.method,
        answer_type=answer.answer_type,
        confidence=round(answer.confidence or 0, 4),
        threshold=round(answer.threshold or 0, 4),
        calibrated=answer.calibrated,
        passages_read=answer.passages_read,
        quote_source=answer.quote_source,
        document=answer.document,
        bundle_id=answer.bundle_id,
        index_id=answer.index_id,
        finish_reason=answer.finish_reason,
        input_tokens=answer.num_input_tokens,
        output_tokens=answer.num_output_tokens,
        input_truncated=answer.input_truncated,
        seconds=round(seconds, 4),
        logits_digest=answer.logits_digest,
        text_output=answer.text_output,
        raw_output=answer.raw_output,
        quote=answer.quote,
        location=answer.location,
    )


def log_failure(error: Exception, request_id: str, parameters_json: str) -> None:
    refused = isinstance(error, BadInputError | UnavailableError)
    log_event(
        "warning" if refused else "error",
        "refused" if refused else "failed",
        request_id=request_id,
        **forwarded_id(parameters_json),
        error=type(error).__name__,
        message=str(error),
    )
