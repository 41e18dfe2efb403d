"""Tells a dead or hung model from a busy one, by what is seen of it at each tick.

Time is counted in ticks, so that time in which the watch itself was suspended is not.
"""

from dataclasses import dataclass

import psutil

TICK = 0.5
STALL_SECONDS = 5  # for a process that neither computes nor answers
_IDLE_MODEL, _IDLE_SERVER = 0.02, 0.25  # shares of a core, below which each is only keeping house
_FAILED_BEATS = 5


@dataclass(frozen=True, slots=True)
class Vitals:
    """One model's process at one tick."""

    status: str  # psutil's
    cpu_seconds: tuple[float, float]  # the model's, and the server's
    is_responsive: bool = True  # it owes its heartbeat no reply, or is working off the queue before it
    failures: tuple[str, ...] = ()


class Symptoms:
    def __init__(self, hang_seconds: float, may_reload: bool) -> None:
        self._hang_seconds = hang_seconds
        # Triton collects a process that it ended itself at once, and leaves any other a zombie.
        self._zombie_seconds = 2 if may_reload else 0
        self._dead = self._stopped = self._silent = self._stalled = 0.0
        self._cpu_at_last_sign = (0.0, 0.0)

    def diagnose(self, vitals: Vitals) -> str | None:
        """Call it once a tick. It gives the end of a sentence about the process."""
        self._dead = self._dead + TICK if vitals.status == psutil.STATUS_ZOMBIE else 0
        self._stopped = self._stopped + TICK if vitals.status == psutil.STATUS_STOPPED else 0
        if self._dead > self._zombie_seconds:
            return "has died"
        if self._stopped > STALL_SECONDS:
            return f"hangs: it has been suspended for {STALL_SECONDS} s"
        if len(vitals.failures) >= _FAILED_BEATS:
            return f"fails every request ({vitals.failures[-1]})"
        if vitals.is_responsive:
            self._silent, self._stalled, self._cpu_at_last_sign = 0, 0, vitals.cpu_seconds
            return None
        return self._diagnose_silence(vitals.cpu_seconds)

    def _diagnose_silence(self, cpu: tuple[float, float]) -> str | None:
        self._silent += TICK
        self._stalled += TICK
        if self._silent > self._hang_seconds:
            return f"hangs: it has computed for {self._hang_seconds:g} s (--hang-seconds) without answering"
        if self._stalled >= STALL_SECONDS:
            by_model, by_server = (now - then for now, then in zip(cpu, self._cpu_at_last_sign, strict=True))
            if by_model < _IDLE_MODEL * self._stalled and by_server < _IDLE_SERVER * self._stalled:
                return f"hangs: it has neither answered nor computed for {STALL_SECONDS} s"
            self._stalled, self._cpu_at_last_sign = 0, cpu
        return None
