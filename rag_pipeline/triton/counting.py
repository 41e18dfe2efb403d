"""What counts in the metrics. `check` and `compare` share these rules with the server."""

# Those commands sample at high temperatures and load the server on purpose, which must page nobody.
# Old servers meet new commands, so this prefix of their request ids never changes.
GATE_REQUEST_PREFIX = "rag-pipeline-gate:"
PROBE_REQUEST_ID = "rag-pipeline-probe"  # from `serve`, which watches its own models

# These say that the passages fell short, and not the pipeline, so they are neither successes nor failures.
_DECLINED = frozenset(
    {
        *("empty_context", "no_passages", "nothing_retrieved", "unreadable_input"),
        *("abstention", "low_confidence", "low_score", "partial_list", "unsupported"),
    }
)


def is_gate_traffic(request_id: str) -> bool:
    return request_id.startswith((GATE_REQUEST_PREFIX, PROBE_REQUEST_ID))


def is_failure(status: str, method: str) -> bool:
    """A guess, a cut-off or an empty output; not an answer that was rightly withheld or doubted."""
    return status != "ok" and method.removeprefix("beam_fallback:") not in _DECLINED
