"""Turns what `compare` measured into a verdict, an exit status and a short paragraph on each topic."""

import dataclasses
from collections.abc import Iterator, Sequence
from statistics import median
from typing import get_args

from rag_evaluation.paired import Outcome, PairedDifference
from rag_pipeline.rollout.comparison import Comparison, Verdict
from rag_pipeline.rollout.documents import FileChange
from rag_pipeline.rollout.figures import duration
from rag_pipeline.rollout.slot import SlotError

_EXIT_STATUS: dict[Verdict, int] = {
    "same": 0,
    "accepted": 0,
    "drift": 1,
    "worse": 1,
    "broken": 1,
    "unknown": 3,
}
_BY_OUTCOME: dict[Outcome, Verdict] = {"within": "accepted", "beyond": "worse", "undecided": "unknown"}
_FILES_NAMED = 3  # of each kind of change
# A change in the median latency is mentioned from this ratio and these seconds on.
_LATENCY_RATIO, _LATENCY_SECONDS = 1.5, 0.02


def judge(report: Comparison) -> None:
    total = sum(mode.questions for mode in report.modes)
    other_bits = total - sum(mode.same_bits for mode in report.modes)
    one_bundle = report.blue.bundle_id == report.green.bundle_id
    if one_bundle and not (other_bits or report.causes or report.inconsistencies):
        if report.quality:  # twins need no sample to speak for them
            report.quality = dataclasses.replace(report.quality, outcome=None, questions_needed=None)
        _conclude(
            report, "same", f"Both slots gave the same bits in all {total} cases, alone and under load."
        )
    elif report.is_upgrade:
        _judge_upgrade(report, other_bits)
    else:
        changed = len(report.changed_answers)
        effect = f"Of {total} cases, {other_bits} gave other bits and {changed} another answer."
        _conclude(report, "drift", _cause(report, other_bits), effect, _self_disagreement(report))
    report.paragraphs += (*_left_out(report), *_latency(report))


def judge_failures(report: Comparison, errors: Sequence[SlotError]) -> None:
    for error in errors:
        report.slots[error.slot.name].error = str(error)
    statuses = {error.exit_status for error in errors}
    told = [*map(str, errors), _cause(report, 0) if report.causes else ""]
    if len(errors) == 1 and statuses != {3}:  # the other slot answered the same call
        _conclude(report, "broken", *told)
    else:
        _conclude(report, "unknown", *told)
        if statuses == {2}:  # both refused the question
            report.exit_status = 2


def _judge_upgrade(report: Comparison, other_bits: int) -> None:
    verdict: Verdict = "accepted"
    told: list[str] = []
    if (quality := report.quality) and quality.outcome:
        verdict = _BY_OUTCOME[quality.outcome]
        told.append(" ".join(_quality(report, quality)))
    enough = True
    if (least := report.min_agreement) is not None:
        plain = report.modes[0]
        enough = plain.same_answers / plain.questions >= least
        told.append(
            f"{plain.same_answers} of {plain.questions} answers are the same ({report.agreement:.1%}), "
            f"{'which meets' if enough else 'below'} the {100 * least:g}% asked for."
        )
    # Only green's own steadiness is judged: an upgrade may be the cure for blue's.
    steady = not any(item.slot == "green" and item.changes_answer for item in report.inconsistencies)
    if verdict != "worse" and not (enough and steady):
        verdict = "drift"
    elif verdict == "accepted" and "documents" in report.causes and not report.searches:
        verdict = "unknown"
    _conclude(report, verdict, *told, _cause(report, other_bits), _self_disagreement(report))


def _quality(report: Comparison, quality: PairedDifference) -> Iterator[str]:
    low, high = quality.interval
    yield (
        f"Right answers go from {report.blue.right:.1f}% to {report.green.right:.1f}%, a difference of "
        f"{quality.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f})."
    )
    yield (
        f"Of {quality.questions} labelled questions, green is better on {quality.wins}, "
        f"worse on {quality.losses} and tied on {quality.ties}."
    )
    if withheld := sum(
        item.change == "worse" and item.green.withheld is not None for item in report.listed_changes
    ):
        yield f"Its min_confidence withheld {withheld} of the worse ones."
    allowed = f"the allowed loss of {report.max_f1_loss:g}"
    if quality.outcome == "undecided":
        yield f"There are too few questions to tell: the interval lies on both sides of {allowed}."
        if quality.questions_needed:
            yield f"About {quality.questions_needed} like these would decide."
        else:
            yield "The difference is so near that limit that more may not help."
    else:
        yield f"The whole interval is {'better' if quality.outcome == 'within' else 'worse'} than {allowed}."


def _cause(report: Comparison, other_bits: int) -> str:
    if report.causes:
        return " ".join(
            (f"The slots differ in: {', '.join(report.causes)}.", *_withholding(report), *_documents(report))
        )
    if report.blue.bundle_id != report.green.bundle_id:
        return "The bundles differ, though all that they record of their inputs agrees; suspect the build."
    if other_bits:
        return (
            "Every fact that the servers report agrees, but their bits do not. Suspect the hardware, "
            "edited code, a proxy that changes requests, or unlike replicas behind one URL."
        )
    return ""


def _withholding(report: Comparison) -> Iterator[str]:
    """These change which answers are given while every logit stays, so no trace shows them."""
    changed = {fact.name: fact for fact in report.facts if fact.is_cause}
    if "confidence.weights" in changed:
        yield "The confidence weights differ, so a min_confidence chosen for blue does not carry over."
    if threshold := changed.get("acceptance.min_confidence"):
        yield f"The contract's min_confidence goes from {threshold.blue} to {threshold.green}."


def _documents(report: Comparison) -> Iterator[str]:
    if "documents" not in report.causes:
        return
    for change in get_args(FileChange):
        if names := [file.name for file in report.changed_files if file.change == change]:
            more = f" and {len(names) - _FILES_NAMED} more" if len(names) > _FILES_NAMED else ""
            yield f"{change.capitalize()}: {', '.join(names[:_FILES_NAMED])}{more}."
    if not report.changed_files:
        yield "The files are the same, but were cut into other passages."
    if not report.modes:  # the run broke off
        return
    if not report.searches:
        kind = "questions" if report.max_f1_loss is None else "labelled questions"
        yield f"Nothing here judges the documents; give --input a file of {kind} that have no context."
    elif untried := sum(not file.retrieved for file in report.changed_files):
        yield f"The questions never reached {untried} of these files."


def _left_out(report: Comparison) -> Iterator[str]:
    for name, slot in report.slots.items():
        if slot.lacks:
            yield f"Left out for both, since {name} lacks them: {', '.join(slot.lacks)}."


def _latency(report: Comparison) -> Iterator[str]:
    blue, green = median(report.blue.seconds_alone), median(report.green.seconds_alone)
    fast, slow = sorted((blue, green))
    if slow >= _LATENCY_RATIO * fast > 0 and slow - fast >= _LATENCY_SECONDS:
        yield (
            f"Green is {slow / fast:.1f} times as {'slow' if green > blue else 'fast'}, which is not judged: "
            f"its median latency is {duration(green)} against blue's {duration(blue)}."
        )


def _self_disagreement(report: Comparison) -> str:
    return " ".join(
        f"{name.capitalize()} disagreed with itself in {len(cases)} of its cases."
        for name in report.slots
        if (cases := {(item.id, item.mode) for item in report.inconsistencies if item.slot == name})
    )


def _conclude(report: Comparison, verdict: Verdict, *paragraphs: str) -> None:
    report.verdict, report.exit_status = verdict, _EXIT_STATUS[verdict]
    report.paragraphs = list(filter(None, paragraphs))
