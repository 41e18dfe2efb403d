"""Sends the same cases to several slots at the same time."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from rag_pipeline.rollout.matrix import Case
from rag_pipeline.rollout.slot import Slot, SlotError, TimedAnswer

T = TypeVar("T")

Replies = dict[Case, TimedAnswer]
# Called with a description and a count of steps; the context gives `advance(steps)`.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


class SlotFailures(Exception):
    """What went wrong in each slot that failed one call."""

    def __init__(self, errors: list[SlotError]) -> None:
        super().__init__(" ".join(map(str, errors)))
        self.errors = errors


def no_progress(_description: str, _total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _steps: None)


def on_each(slots: Sequence[Slot], call: Callable[[Slot], T]) -> list[T]:
    """Waits for every slot, because a failure in one means something else than a failure in both."""
    with ThreadPoolExecutor(len(slots)) as pool:
        futures = [pool.submit(call, slot) for slot in slots]
    if errors := [error for future in futures if isinstance(error := future.exception(), SlotError)]:
        raise SlotFailures(errors)
    return [future.result() for future in futures]


def ask_all(
    slots: Sequence[Slot], cases: Sequence[Case], concurrency: int, advance: Callable[[int], None]
) -> list[Replies]:
    """Each slot's replies, with `concurrency` cases in flight. The first failure ends the run."""

    def ask(case: Case) -> list[TimedAnswer]:
        replies = on_each(slots, lambda slot: slot.ask(case))
        advance(1)
        return replies

    with ThreadPoolExecutor(concurrency) as pool:
        rows = list(pool.map(ask, cases))  # on an error, `map` cancels the calls that have not begun
    return [{case: row[index] for case, row in zip(cases, rows, strict=True)} for index in range(len(slots))]
