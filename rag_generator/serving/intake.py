"""Reads large requests on a side thread, a slice at a time, so that they hold up nobody."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rag_generator.decoding.admission import SchedulingPolicy, out_of_time, waited_too_long
from rag_generator.errors import UnavailableError
from rag_generator.reading.work import Work

_SLICE_SECONDS = 0.02


@dataclass(eq=False, slots=True)
class Reading:
    size: int  # bytes of text
    on_refusal: Callable[[Exception], None]
    deadline: float
    arrived: float  # moves on by the time spent on this request, which is no waiting


class Intake:
    """The smallest goes first, even in the middle of a larger one."""

    def __init__(self, policy: SchedulingPolicy, most_bytes: float) -> None:
        self._policy, self._most_bytes = policy, most_bytes
        self._changed = threading.Condition()
        self._work: dict[Reading, Work[None]] = {}
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="intake", daemon=True)
        self._thread.start()

    def add(self, reading: Reading, work: Work[None]) -> None:
        """`work` reports its own errors."""
        with self._changed:
            if self._closing:
                raise UnavailableError("The model is shutting down; try again.")
            if (held := sum(other.size for other in self._work)) + reading.size > self._most_bytes:
                raise UnavailableError(
                    f"The server is full: {held:,} bytes of text wait to be read, and it holds "
                    f"{self._most_bytes:,}; try again shortly."
                )
            self._work[reading] = work
            self._changed.notify()

    def stop(self) -> None:
        """The thread ends once it has finished all that was added."""
        with self._changed:
            self._closing = True
            self._changed.notify()

    def close(self) -> None:
        self.stop()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._work or self._closing)
                if not self._work:
                    return
            self._turn()

    def _turn(self) -> None:
        with self._changed:
            readings = list(self._work)
        over = [reading for reading in readings if self._refuse(reading)]
        if (first := min(readings, key=lambda reading: reading.size)) not in over and self._slice(first):
            over.append(first)
        with self._changed:
            for reading in over:
                del self._work[reading]

    def _refuse(self, reading: Reading) -> bool:
        now = time.monotonic()
        if now > reading.deadline:
            reading.on_refusal(out_of_time())
        elif now - reading.arrived > self._policy.max_queue_seconds:
            reading.on_refusal(waited_too_long(now - reading.arrived, self._policy))
        else:
            return False
        return True

    def _slice(self, reading: Reading) -> bool:
        """Returns whether the work is over."""
        started = time.monotonic()
        for _ in self._work[reading]:
            if (seconds := time.monotonic() - started) > _SLICE_SECONDS:
                reading.arrived += seconds
                return False
        return True
