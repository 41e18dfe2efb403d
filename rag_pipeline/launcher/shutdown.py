"""Stops a server without losing a request in flight.

On SIGTERM, Triton refuses new HTTP connections, waits for the open ones to close, and only then stops its
models, which fails any ensemble call still running over gRPC. So a connection of ours keeps it in that
wait until the work is done. A client's idle connection would keep it there for nothing, so it is killed.
"""

import contextlib
import time

import httpx

from generator.errors import PipelineError
from rag_pipeline.client.transport import DeadlineError, Transport, open_transport
from rag_pipeline.launcher.metrics import local_http, scrape
from rag_pipeline.launcher.probe import PROBED_MODELS, requests_in_flight
from rag_pipeline.launcher.server import Server
from rag_pipeline.launcher.sockets import connections_awaiting_reply

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default
_QUIET_SECONDS = 0.5  # longer than a request spends between two members of an ensemble
_UNLOAD_SECONDS = 3


def drain(server: Server, seconds: float = DRAIN_SECONDS) -> bool:
    """Returns once the server may be killed: False if it was still at work after `seconds`."""
    deadline = time.monotonic() + seconds
    grpc = open_transport(f"grpc://{server.grpc_address}", {}, None, timeout=seconds + 1, retries=0)
    # `holder` is used only once, because httpx closes its idle connections whenever it sends again.
    with local_http(timeout=2) as holder, local_http(timeout=2) as http, contextlib.closing(grpc):
        with contextlib.suppress(httpx.HTTPError):
            holder.get(f"{server.url}/v2/health/live")
        server.process.terminate()
        if not _wait_until_quiet(server, http, grpc, deadline):
            return False
    # The pipeline's models have nothing to save. Other people's get their finalize(), and the time to
    # finish gRPC calls that we cannot see, which Triton gives them once no HTTP connection is open.
    time.sleep(0.1)
    has_guests = not set(server.process.models().values()) <= set(PROBED_MODELS)
    if has_guests and not connections_awaiting_reply(server.ports["http"]):
        server.process.exit_status(wait=max(deadline - time.monotonic(), _UNLOAD_SECONDS))
    return True


def _wait_until_quiet(server: Server, http: httpx.Client, grpc: Transport, deadline: float) -> bool:
    quiet_since, answered_before = time.monotonic(), None
    while server.process.exit_status(wait=0.1) is None:
        answered = scrape(http, server.metrics_url, "nv_inference_request_success")
        answered.pop("rag_t5", None)  # which counts our own asking
        is_busy = (
            answered_before not in (None, answered)
            or any(scrape(http, server.metrics_url, "nv_inference_pending_request_count").values())
            or any(connections_awaiting_reply(server.ports["http"]))
            or _generator_is_busy(grpc)
        )
        now, answered_before = time.monotonic(), answered
        if is_busy and now > deadline:
            return False
        if is_busy:
            quiet_since = now
        elif now - quiet_since >= _QUIET_SECONDS:
            break
    return True


def _generator_is_busy(grpc: Transport) -> bool:
    try:
        return requests_in_flight(grpc) > 0
    except PipelineError as error:
        return isinstance(error, DeadlineError)  # otherwise it is absent or dead
