"""Notices a dead or hung model process. Triton 2.51 does not: it stays "ready" while clients wait."""

import signal
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import psutil

from rag_pipeline.launcher.command import OWN_PYTHON_MODELS
from rag_pipeline.launcher.metrics import scrape
from rag_pipeline.launcher.server import Server
from rag_pipeline.launcher.symptoms import TICK, Symptoms, Vitals

if TYPE_CHECKING:
    from rag_pipeline.launcher.heartbeat import Heartbeat

HANG_SECONDS = 60  # for a process that computes and never answers


@dataclass(slots=True)
class _Watched:
    model: str
    symptoms: Symptoms
    replies: int = 0  # to its heartbeat, at the last tick
    executions: float = 0


class Watch:
    """A context manager that keeps a heartbeat with each of the pipeline's models while it is open."""

    def __init__(self, server: Server, hang_seconds: float = HANG_SECONDS) -> None:
        self._server = server
        self._hang_seconds = hang_seconds
        self._may_reload = "model-repository" in server.open_apis
        self._stop = threading.Event()
        self._watched: dict[psutil.Process, _Watched] = {}
        self._heartbeats: dict[str, Heartbeat] = {}

    def __enter__(self) -> Self:
        import grpc  # not before the server has been started

        from rag_pipeline.launcher.heartbeat import CHANNEL_OPTIONS

        self._root = psutil.Process(self._server.pid)
        self._grpc = grpc.insecure_channel(self._server.grpc_address, CHANNEL_OPTIONS)
        self._find_models()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._grpc.close()

    def is_ready(self) -> bool:
        """Whether rag_t5 passed its last step. Plans take their golden check there, unknown to Triton."""
        heartbeat = self._heartbeats.get("rag_t5")
        return heartbeat is None or (heartbeat.has_passed.is_set() and not heartbeat.failures)

    def wait_for_first_step(self) -> str | None:
        """None once rag_t5 has passed one. Or what went wrong."""
        while "rag_t5" in self._heartbeats and not self._heartbeats["rag_t5"].has_passed.wait(TICK):
            if fault := self.tick():
                return fault
        return None

    def wait_for_fault(self) -> str | None:
        """What went wrong, as soon as something has. None once the watch is closed."""
        while not self._stop.is_set():
            time.sleep(TICK)
            if fault := self.tick():
                return fault
        return None

    def tick(self) -> str | None:
        if (status := self._server.process.exit_status()) is not None:
            how = f"by {signal.Signals(-status).name}" if -32 < status < 0 else f"with status {status}"
            return f"tritonserver ended {how}"
        if self._may_reload:
            self._find_models()
        for process, watched in list(self._watched.items()):
            if fault := self._examine(process, watched):
                return f"The process of the model {watched.model} (pid {process.pid}) {fault}"
        return None

    def _find_models(self) -> None:
        from rag_pipeline.launcher.heartbeat import Heartbeat

        for process, model in self._server.process.models().items():
            self._watched.setdefault(process, _Watched(model, Symptoms(self._hang_seconds, self._may_reload)))
            # Other people's models get no request that their owners did not send.
            if model in OWN_PYTHON_MODELS and model not in self._heartbeats:
                self._heartbeats[model] = Heartbeat(self._grpc, model, self._stop)
                self._heartbeats[model].start()

    def _examine(self, process: psutil.Process, watched: _Watched) -> str | None:
        try:
            status, cpu = process.status(), (_cpu_seconds(process), _cpu_seconds(self._root))
        except psutil.NoSuchProcess:
            del self._watched[process]
            return None if self._may_reload else "has died"
        if (heartbeat := self._heartbeats.get(watched.model)) is None:
            return watched.symptoms.diagnose(Vitals(status, cpu))
        before, watched.replies = watched.replies, heartbeat.replies
        is_responsive = (
            not heartbeat.is_waiting or watched.replies != before or self._works_off_a_queue(watched)
        )
        return watched.symptoms.diagnose(Vitals(status, cpu, is_responsive, tuple(heartbeat.failures)))

    def _works_off_a_queue(self, watched: _Watched) -> bool:
        """Overload, in which the heartbeat waits its turn while the requests before it get theirs."""
        executions = scrape(self._server.metrics_url, "nv_inference_exec_count")
        pending = scrape(self._server.metrics_url, "nv_inference_pending_request_count")
        before, watched.executions = watched.executions, executions.get(watched.model, 0)
        return watched.executions > before and pending.get(watched.model, 0) > 0


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
