"""The reports of `check` and `compare`, for a terminal or a job's log."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rag_pipeline.cli.progress import printable
from rag_pipeline.rollout.check import CheckReport
from rag_pipeline.rollout.comparison import Comparison, Said
from rag_pipeline.rollout.figures import measures, shortened
from rag_pipeline.rollout.matrix import DEFAULTS

_LOG_WIDTH = 160
_MOST_ROWS = 10
_MOST_TRACES = 3
_GOOD = ("same", "accepted", "passed", "ok")


def print_check(report: CheckReport) -> None:
    console = _console()
    # Not a table: a probe's output becomes one Kubernetes event, and a job's is searched by line.
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        line = _word(f"{finding.outcome:8}") + _text(f"{finding.subject:{width}}  {finding.detail}")
        console.print(line, soft_wrap=True)
    console.print(_word(report.verdict.upper()) + _text(f"  {report.url}"), soft_wrap=True)


def print_comparison(report: Comparison) -> None:
    console = _console()
    _table(console, ("", "blue", "green"), measures(report))
    modes = (
        (
            mode.mode,
            f"{mode.same_answers}/{mode.questions}",
            f"{mode.same_bits}/{mode.questions}",
            f"{mode.blue_extracted:.0%}",
            f"{mode.green_extracted:.0%}",
        )
        for mode in report.modes
    )
    _table(console, ("Mode", "Same answer", "Same bits", "Extracted, blue", "Extracted, green"), modes)
    _print_changes(console, report)
    if report.verdict != "same":
        for trace in report.traces[:_MOST_TRACES]:
            console.print(_text(f"Question {trace.id} ({trace.mode})", "bold"))
            console.print(*(_text(f"  {line}") for line in trace.sentences()), "", sep="\n", soft_wrap=True)
    causes = (
        (fact.topic, fact.name, shortened(fact.blue), shortened(fact.green))
        for fact in report.facts
        if fact.is_cause
    )
    _table(console, ("Cause", "Fact", "blue", "green"), causes)
    if report.advice:
        console.print(report.advice, end="\n\n", soft_wrap=True)
    console.print(_word(report.verdict.upper()) + _text(f"  {report.summary}"), soft_wrap=True)


def _print_changes(console: Console, report: Comparison) -> None:
    # An upgrade is judged by the answers under the defaults, so none of those is left out.
    judged = sum(item.mode == DEFAULTS.name for item in report.changed_answers)
    most = _MOST_ROWS if report.min_agreement is None else max(judged, _MOST_ROWS)
    rows = [(str(a.id), a.mode, a.question, _said(a.blue), _said(a.green)) for a in report.changed_answers]
    _table(console, ("Changed", "Mode", "Question", "blue", "green"), rows, most)
    rows_of_slots = [(item.slot, str(item.id), item.mode, item.problem) for item in report.inconsistencies]
    _table(console, ("Inconsistent", "Question", "Mode", "Problem"), rows_of_slots, _MOST_ROWS)


def _said(said: Said) -> str:
    return said.text_output if said.status == "ok" else f"{said.text_output} ({said.status})".lstrip()


def _table(
    console: Console, heads: Sequence[str], rows: Iterable[Sequence[str]], most: int | None = None
) -> None:
    rows = list(rows)
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for head in heads:
        table.add_column(head, overflow="fold")
    for row in rows[:most]:
        table.add_row(*map(_text, row))
    console.print(table)
    if most is not None and len(rows) > most:
        console.print(f"... and {len(rows) - most} more, which --json and --html list.")
    console.print()


def _console() -> Console:
    return Console(
        markup=False, emoji=False, highlight=False, width=None if Console().is_terminal else _LOG_WIDTH
    )


def _text(text: str, style: str = "") -> Text:
    """Text from a user, a model or a server can neither act on the terminal nor pose as a line."""
    return Text(printable(text).replace("\n", "\\n"), style)


def _word(word: str) -> Text:
    plain = word.strip().lower()
    colour = "green" if plain in _GOOD else "yellow" if plain in ("warning", "unknown") else "red"
    return Text.assemble((word, f"bold {colour}"))
