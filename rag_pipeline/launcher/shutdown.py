"""Stops a server without losing a request in flight.

On SIGTERM, Triton refuses new HTTP connections, waits for the open ones to close, and only then stops its
models, which fails any ensemble call still running over gRPC. So a connection of ours keeps it in that
wait until the work is done. A client's idle connection would keep it there for nothing, so then it is killed.
"""

import contextlib
import time

import httpx

from rag_pipeline.launcher.activity import connections_awaiting_reply, local_http, read_metrics
from rag_pipeline.launcher.probe import IN_FLIGHT_REQUEST
from rag_pipeline.launcher.server import Server

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default
_QUIET_SECONDS = 0.5  # longer than a request spends between two members of an ensemble


def drain(server: Server, seconds: float = DRAIN_SECONDS) -> bool:
    """Returns once the server may be killed: False if it was still at work after `seconds`."""
    deadline = time.monotonic() + seconds
    with local_http(timeout=seconds + 1) as http:
        with contextlib.suppress(httpx.HTTPError):
            http.get(f"{server.url}/v2/health/live")
        server.process.terminate()
        if not _wait_until_quiet(server, http, deadline):
            return False
    time.sleep(0.1)
    if not connections_awaiting_reply(server.ports["http"]):  # none is open, so models get their finalize()
        server.process.exit_status(wait=max(deadline - time.monotonic(), 0))
    return True


def _wait_until_quiet(server: Server, http: httpx.Client, deadline: float) -> bool:
    quiet_since, finished_before = time.monotonic(), None
    while server.process.exit_status(wait=0.1) is None:
        metrics = read_metrics(http, server.metrics_url)
        # Not rag_t5's, which counts our own asking.
        finished = (
            metrics["nv_inference_request_success", ""] - metrics["nv_inference_request_success", "rag_t5"]
        )
        is_busy = (
            finished_before not in (None, finished)
            or metrics["nv_inference_pending_request_count", ""]
            or any(connections_awaiting_reply(server.ports["http"]))
            or _generator_is_busy(server, http)
        )
        now, finished_before = time.monotonic(), finished
        if is_busy and now > deadline:
            return False
        if is_busy:
            quiet_since = now
        elif now - quiet_since >= _QUIET_SECONDS:
            break
    return True


def _generator_is_busy(server: Server, http: httpx.Client) -> bool:
    """Triton's own counts lose sight of a request once rag_t5 has taken it."""
    try:
        reply = http.post(f"{server.url}/v2/models/rag_t5/infer", json=IN_FLIGHT_REQUEST)
        return reply.is_success and reply.json()["outputs"][0]["data"] != [0]
    except httpx.HTTPError as error:
        return isinstance(error, httpx.TimeoutException)
