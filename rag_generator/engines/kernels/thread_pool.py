"""The threads that share programs. Between calls they are blocked, and use no CPU."""

import threading
from collections.abc import Sequence
from queue import SimpleQueue

from rag_generator.engines.kernels.program import Machine, Program

Chain = Sequence[Program]  # programs that share scratch space, and so run in order

_THREADS_PER_CHAIN = 16  # few phases have more tasks than this; further threads would only wait


def share_out(lengths: Sequence[int], threads: int) -> list[list[int]]:
    """The indices of `lengths`, in at most `threads` shares of about equal length."""
    shares: list[list[int]] = [[] for _ in range(min(len(lengths), threads))]
    loads = [0] * len(shares)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        lightest = loads.index(min(loads))
        loads[lightest] += lengths[index]
        shares[lightest].append(index)
    return shares


class ThreadPool:
    def __init__(self, machine: Machine, threads: int) -> None:
        self._machine = machine
        self._calls: list[SimpleQueue[Sequence[Chain] | None]] = [SimpleQueue() for _ in range(threads - 1)]
        self._helpers = [
            threading.Thread(target=self._help, args=(member,), name="engine", daemon=True)
            for member in range(1, threads)
        ]
        for helper in self._helpers:
            helper.start()

    def run(self, chains: Sequence[Chain]) -> None:
        """Each thread starts on a chain of its own, and then joins those that are still running.

        The caller passes through every chain, so the work gets done even if no helper is ever scheduled.
        """
        for calls in self._calls[: max(len(chains) * _THREADS_PER_CHAIN - 1, 0)]:
            calls.put(chains)
        self._work(chains, 0)

    def close(self) -> None:
        for calls in self._calls:
            calls.put(None)
        for helper in self._helpers:
            helper.join()

    def _help(self, member: int) -> None:
        while (chains := self._calls[member - 1].get()) is not None:
            self._work(chains, member)

    def _work(self, chains: Sequence[Chain], member: int) -> None:
        for turn in range(len(chains)):
            for program in chains[(member + turn) % len(chains)]:
                self._machine.run(program)
