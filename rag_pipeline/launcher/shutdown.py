"""Stops a server without losing a request. Triton alone fails gRPC calls in an ensemble when told to stop."""

import threading
import time
from collections.abc import Callable

from rag_pipeline.launcher.command import OWN_PYTHON_MODELS
from rag_pipeline.launcher.server import Server

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows by default
_UNLOAD_SECONDS = 3


def drain(server: Server, drain_front: Callable[[], object], seconds: float = DRAIN_SECONDS) -> bool:
    """Returns once the server may be killed: False if it was still at work after `seconds`.

    `drain_front` stops taking requests for the server, and returns once it has answered the rest.
    """
    start = time.monotonic()
    draining = threading.Thread(target=drain_front, daemon=True)
    draining.start()
    draining.join(max(seconds, 1))  # closing takes a moment itself
    if draining.is_alive():
        return False
    # The pipeline's models have nothing to save. Other people's get their finalize().
    if not set(server.process.models().values()) <= set(OWN_PYTHON_MODELS):
        server.process.terminate()
        server.process.exit_status(wait=max(start + seconds - time.monotonic(), _UNLOAD_SECONDS))
    return True
