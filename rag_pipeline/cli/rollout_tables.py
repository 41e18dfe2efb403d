"""The reports of `check` and `compare`, for a terminal or a job's log."""

from rich.console import Console
from rich.text import Text

from rag_pipeline.cli.tables import plain_text, print_table, report_console
from rag_pipeline.rollout.check import CheckReport
from rag_pipeline.rollout.comparison import ChangedAnswer, Comparison, Said
from rag_pipeline.rollout.figures import differing_outputs, headline, measures, shortened, sureness
from rag_pipeline.rollout.matrix import DEFAULTS

_MOST_ROWS = 10
_MOST_FILES = 50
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
    if outputs := differing_outputs(report):
        console.print(outputs, end="\n\n", soft_wrap=True)
    if not by_quality:
        _print_changes(console, report)
    files = [(f.name, f.change, str(f.retrieved), str(f.changed_answers)) for f in report.changed_files]
    print_table(
        console, ("File", "Change", "Questions that retrieved it", "Answers changed"), files, _MOST_FILES
    )
    odd = [
        (item.slot, str(item.id), item.question, item.mode, item.problem) for item in report.inconsistencies
    ]
    print_table(console, ("Inconsistent", "Id", "Question", "Mode", "Problem"), odd, _MOST_ROWS)
    if report.verdict != "same" and not by_quality:
        for trace in report.traces[:_MOST_TRACES]:
            console.print(plain_text(f"Question {trace.id} ({trace.mode}): {trace.question}", "bold"))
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
            *_files(report, item),
        )
        for item in report.listed_changes
    )
    print_table(
        console, ("Green is", "Id", "Question", "blue", "green", "Expected", *_files_head(report)), rows
    )


def _print_changes(console: Console, report: Comparison) -> None:
    # An upgrade or new documents are judged by the answers under the defaults, so none of those is left out.
    judged = sum(item.mode == DEFAULTS.name for item in report.changed_answers)
    most = max(judged, _MOST_ROWS) if report.is_upgrade or report.changed_files else _MOST_ROWS
    rows = [
        (str(a.id), a.mode, a.question, _said(a.blue), _said(a.green), *_files(report, a))
        for a in report.listed_changes
    ]
    print_table(console, ("Changed", "Mode", "Question", "blue", "green", *_files_head(report)), rows, most)


def _files_head(report: Comparison) -> list[str]:
    return ["Because of"] if report.changed_files else []


def _files(report: Comparison, item: ChangedAnswer) -> list[str]:
    return [", ".join(item.files) or "no changed file"] if report.changed_files else []


def _said(said: Said) -> str:
    if said.withheld is not None:
        return f"(withheld {said.withheld!r}: {sureness(said)})"
    return said.text_output if said.status == "ok" else f"{said.text_output} ({said.status})".lstrip()


def _word(word: str) -> Text:
    plain = word.strip().lower()
    colour = "green" if plain in _GOOD else "yellow" if plain in ("warning", "unknown") else "red"
    return Text.assemble((word, f"bold {colour}"))
