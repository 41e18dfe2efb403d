"""The reports of `check` and `compare`, for a terminal or a job's log."""

from rich.console import Console
from rich.text import Text

from rag_pipeline.cli.tables import plain_text, print_table, report_console
from rag_pipeline.rollout.check import CheckReport
from rag_pipeline.rollout.comparison import Comparison, Said
from rag_pipeline.rollout.figures import headline, measures, shortened
from rag_pipeline.rollout.matrix import DEFAULTS

_MOST_ROWS = 10
_MOST_TRACES = 3
_GOOD = ("same", "accepted", "passed", "ok")


def print_check(report: CheckReport) -> None:
    console = report_console()
    # Not a table: a probe's output becomes one Kubernetes event, and a job's is searched by line.
    width = max(len(finding.subject) for finding in report.findings)
    for finding in report.findings:
        line = _word(f"{finding.outcome:8}") + plain_text(f"{finding.subject:{width}}  {finding.detail}")
        console.print(line, soft_wrap=True)
    console.print(_word(report.verdict.upper()) + plain_text(f"  {report.url}"), soft_wrap=True)


def print_comparison(report: Comparison) -> None:
    console = report_console()
    verdict = _word(report.verdict.upper())
    by_quality = report.max_f1_loss is not None and bool(report.modes)
    if by_quality:
        console.print(verdict + plain_text(f"  {report.summary}"), end="\n\n", soft_wrap=True)
        _print_judged(console, report)
    print_table(console, ("", "blue", "green"), measures(report))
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
    print_table(console, ("Mode", "Same answer", "Same bits", "Extracted, blue", "Extracted, green"), modes)
    if not by_quality:
        _print_changes(console, report)
    odd = [(item.slot, str(item.id), item.mode, item.problem) for item in report.inconsistencies]
    print_table(console, ("Inconsistent", "Question", "Mode", "Problem"), odd, _MOST_ROWS)
    if report.verdict != "same" and not by_quality:
        for trace in report.traces[:_MOST_TRACES]:
            console.print(plain_text(f"Question {trace.id} ({trace.mode})", "bold"))
            console.print(
                *(plain_text(f"  {line}") for line in trace.sentences()), "", sep="\n", soft_wrap=True
            )
    causes = (
        (fact.topic, fact.name, shortened(fact.blue), shortened(fact.green))
        for fact in report.facts
        if fact.is_cause
    )
    print_table(console, ("Cause", "Fact", "blue", "green"), causes)
    if report.advice:
        console.print(report.advice, end="\n\n", soft_wrap=True)
    # The last line is always the verdict, since it is what the tail of a job's log shows.
    console.print(
        verdict + plain_text(f"  {f'{headline(report)}.' if by_quality else report.summary}"), soft_wrap=True
    )


def _print_judged(console: Console, report: Comparison) -> None:
    rows = (
        (
            item.change or "unlabelled",
            str(item.id),
            item.question,
            _said(item.blue),
            _said(item.green),
            "(no answer)" if item.answers == () else " | ".join(dict.fromkeys(item.answers or ())),
        )
        for item in report.listed_changes
    )
    print_table(console, ("Green is", "Id", "Question", "blue", "green", "Expected"), rows)


def _print_changes(console: Console, report: Comparison) -> None:
    # An upgrade is judged by the answers under the defaults, so none of those is left out.
    judged = sum(item.mode == DEFAULTS.name for item in report.changed_answers)
    most = _MOST_ROWS if report.min_agreement is None else max(judged, _MOST_ROWS)
    rows = [(str(a.id), a.mode, a.question, _said(a.blue), _said(a.green)) for a in report.changed_answers]
    print_table(console, ("Changed", "Mode", "Question", "blue", "green"), rows, most)


def _said(said: Said) -> str:
    status = "withheld" if said.is_withheld else said.status
    return said.text_output if status == "ok" else f"{said.text_output} ({status})".lstrip()


def _word(word: str) -> Text:
    plain = word.strip().lower()
    colour = "green" if plain in _GOOD else "yellow" if plain in ("warning", "unknown") else "red"
    return Text.assemble((word, f"bold {colour}"))
