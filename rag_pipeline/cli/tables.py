"""Tables and lines of a report, for a terminal or a job's log."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rag_pipeline.cli.progress import printable

_LOG_WIDTH = 160


def report_console() -> Console:
    return Console(
        markup=False, emoji=False, highlight=False, width=None if Console().is_terminal else _LOG_WIDTH
    )


def print_table(
    console: Console, heads: Sequence[str], rows: Iterable[Sequence[str]], most: int | None = None
) -> None:
    rows = list(rows)
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for head in heads:
        table.add_column(head, overflow="fold")
    for row in rows[:most]:
        table.add_row(*map(plain_text, row))
    console.print(table)
    if most is not None and len(rows) > most:
        console.print(f"... and {len(rows) - most} more, which --json and --html list.")
    console.print()


def plain_text(text: str, style: str = "") -> Text:
    """Text from a user, a model or a server can neither act on the terminal nor pose as a line."""
    return Text(printable(text).replace("\n", "\\n"), style)
