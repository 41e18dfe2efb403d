"""How a server tells the requests of `check`, `compare` and probes from its users'."""

# Those commands sample at high temperatures and load the server on purpose, which must page nobody.
# Old servers meet new commands, so this prefix never changes.
GATE_REQUEST_PREFIX = "rag-pipeline-gate:"


def is_gate_traffic(request_id: str) -> bool:
    return request_id.startswith(GATE_REQUEST_PREFIX)
