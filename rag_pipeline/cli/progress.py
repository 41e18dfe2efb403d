"""Progress bars and notes for people. They go to stderr, so stdout holds only results."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rag_pipeline.cli.failures import printable as printable

T = TypeVar("T")

_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    """One line on stderr, above any bar."""
    _console.print(printable(message))


@contextmanager
def bar(description: str, total: int | None = None, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields `advance(steps)`. Where stderr is no terminal, the description is printed once."""
    if not _console.is_terminal:
        note(f"{description}...")
        yield lambda steps: None
        return
    counts = (MofNCompleteColumn(), TimeRemainingColumn()) if total is not None else ()
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), *counts)
    with Progress(*columns, console=_console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(printable(description), total=total, completed=completed)
        yield lambda steps: progress.advance(task, steps)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """`items`, with a bar that counts them."""
    with bar(description, len(items) if total is None and isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
