"""Names that follow a request into the server's log."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

TRACE_PARAMETER = "x-request-id"


class Trace(NamedTuple):
    request_id: str = ""  # Triton's id of the request
    callers_id: str = ""  # the X-Request-Id of the request on whose behalf it is sent

    @property
    def parameters(self) -> dict[str, str]:
        return {TRACE_PARAMETER: self.callers_id} if self.callers_id else {}


_UNTRACED = Trace()
current_trace = ContextVar("trace", default=_UNTRACED)


@contextlib.contextmanager
def traced(request_id: str, callers_id: str) -> Iterator[None]:
    """Labels the calls that this task or thread starts within the block."""
    token = current_trace.set(Trace(request_id, callers_id))
    try:
        yield
    finally:
        current_trace.reset(token)
