"""Progress bars and notes for people. They go to stderr, so stdout holds only results."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from rag_pipeline.cli.failures import printable as printable

T = TypeVar("T")

_COUNTED = "{desc} {bar:40} {n_fmt}/{total_fmt}, {remaining} left"


class _Bar(tqdm):  # type: ignore[misc]
    """Without tqdm's own thread, and without its lock between processes, which may start one."""

    monitor_interval = 0


_Bar.set_lock(threading.RLock())


def note(message: str) -> None:
    """One line on stderr, above any bar."""
    if sys.stderr:
        _Bar.write(printable(message), sys.stderr)
        sys.stderr.flush()


@contextmanager
def bar(description: str, total: int | None = None, completed: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields `advance(steps)`. Outside a terminal or a notebook, the description is printed once."""
    if "ipykernel" not in sys.modules and not (sys.stderr and sys.stderr.isatty()):
        note(f"{description}...")
        yield lambda steps: None
        return
    form = _COUNTED if total else "{desc}..."
    with _Bar(
        desc=printable(description), total=total, initial=completed, bar_format=form, leave=False, miniters=1
    ) as shown:
        yield shown.update


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """`items`, with a bar that counts them."""
    with bar(description, len(items) if total is None and isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
