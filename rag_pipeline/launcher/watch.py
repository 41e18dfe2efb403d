"""Notices a dead or hung model process. Triton 2.51 does not: it stays "ready" while clients wait."""

import signal
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import psutil

from rag_pipeline.launcher.command import OWN_PYTHON_MODELS
from rag_pipeline.launcher.grpc_settings import CHANNEL_OPTIONS
from rag_pipeline.launcher.metrics import scrape
from rag_pipeline.launcher.server import Server

if TYPE_CHECKING:
    from rag_pipeline.launcher.probe import Probe

HANG_SECONDS = 60  # for a process that computes and never answers
_STALL_SECONDS = 5  # for one that does neither
_TICK = 0.5
_IDLE_MODEL, _IDLE_SERVER = 0.02, 0.25  # shares of a core, below which each is only keeping house
_FAILED_PROBES = 5


@dataclass(slots=True)
class _Symptoms:
    """How long each has lasted, counted in ticks, so that time in which the watch was suspended is not."""

    dead: float = 0
    stopped: float = 0
    silent: float = 0
    stalled: float = 0
    replies: int = 0
    executions: float = 0
    cpu_at_last_sign: tuple[float, float] = (0, 0)  # the model's seconds, and the server's


class Watch:
    """A context manager that probes while it is open."""

    def __init__(self, server: Server, hang_seconds: float = HANG_SECONDS) -> None:
        self._server = server
        self._hang_seconds = hang_seconds
        self._stop = threading.Event()
        self._models: dict[psutil.Process, str] = {}
        self._symptoms: dict[psutil.Process, _Symptoms] = {}
        self._probes: dict[str, Probe] = {}

    def __enter__(self) -> Self:
        import grpc  # not before the server has been started

        self._root = psutil.Process(self._server.pid)
        self._grpc = grpc.insecure_channel(self._server.grpc_address, CHANNEL_OPTIONS)
        self._find_models()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._grpc.close()

    def wait_for_fault(self) -> str | None:
        """What went wrong, as soon as something has. None once the watch is closed."""
        while not self._stop.is_set():
            time.sleep(_TICK)
            if fault := self._fault():
                return fault
        return None

    def wait_for_first_step(self) -> str | None:
        """None once rag_t5 has passed a probe, at which plans take their golden check. Or what went wrong."""
        while "rag_t5" in self._probes and not self._probes["rag_t5"].has_passed.wait(_TICK):
            if fault := self._fault():
                return fault
        return None

    def _fault(self) -> str | None:
        if (status := self._server.process.exit_status()) is not None:
            how = f"by {signal.Signals(-status).name}" if -32 < status < 0 else f"with status {status}"
            return f"tritonserver ended {how}"
        if self._may_reload:
            self._find_models()
        for process, model in list(self._models.items()):
            if fault := self._examine(process, model):
                return f"The process of the model {model} (pid {process.pid}) {fault}"
        return None

    @property
    def _may_reload(self) -> bool:
        return "model-repository" in self._server.open_apis

    def _find_models(self) -> None:
        from rag_pipeline.launcher.probe import Probe

        self._models |= self._server.process.models()
        # Other people's models get no request that their owners did not send.
        for model in set(self._models.values()).intersection(OWN_PYTHON_MODELS).difference(self._probes):
            self._probes[model] = Probe(self._grpc, self._server.url, model, self._stop)
            self._probes[model].start()

    def _examine(self, process: psutil.Process, model: str) -> str | None:
        seen = self._symptoms.setdefault(process, _Symptoms())
        try:
            status, cpu = process.status(), (_cpu_seconds(process), _cpu_seconds(self._root))
        except psutil.NoSuchProcess:
            del self._models[process], self._symptoms[process]
            return None if self._may_reload else "has died"
        # Triton collects a process that it ended itself at once, and leaves any other a zombie.
        seen.dead = seen.dead + _TICK if status == psutil.STATUS_ZOMBIE else 0
        seen.stopped = seen.stopped + _TICK if status == psutil.STATUS_STOPPED else 0
        if seen.dead > (2 if self._may_reload else 0):
            return "has died"
        if seen.stopped > _STALL_SECONDS:
            return f"hangs: it has been suspended for {_STALL_SECONDS} s"
        return self._examine_probe(model, seen, cpu) if model in self._probes else None

    def _examine_probe(self, model: str, seen: _Symptoms, cpu: tuple[float, float]) -> str | None:
        probe = self._probes[model]
        if len(failures := probe.failures) >= _FAILED_PROBES:
            return f"fails every request ({failures[-1]})"
        if not probe.is_waiting or probe.replies != seen.replies or self._works_off_a_queue(model, seen):
            seen.replies, seen.silent, seen.stalled, seen.cpu_at_last_sign = probe.replies, 0, 0, cpu
            return None
        seen.silent += _TICK
        seen.stalled += _TICK
        if seen.silent > self._hang_seconds:
            return f"hangs: it has computed for {self._hang_seconds:g} s (--hang-seconds) without answering"
        if seen.stalled >= _STALL_SECONDS:
            by_model, by_server = (now - then for now, then in zip(cpu, seen.cpu_at_last_sign, strict=True))
            if by_model < _IDLE_MODEL * seen.stalled and by_server < _IDLE_SERVER * seen.stalled:
                return f"hangs: it has neither answered nor computed for {_STALL_SECONDS} s"
            seen.stalled, seen.cpu_at_last_sign = 0, cpu
        return None

    def _works_off_a_queue(self, model: str, seen: _Symptoms) -> bool:
        """Overload, in which the probe waits its turn while the requests before it get theirs."""
        executions = scrape(self._server.metrics_url, "nv_inference_exec_count")
        pending = scrape(self._server.metrics_url, "nv_inference_pending_request_count")
        before, seen.executions = seen.executions, executions.get(model, 0)
        return seen.executions > before and pending.get(model, 0) > 0


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
