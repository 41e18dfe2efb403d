"""Turns what `compare` measured into a verdict, an exit status and one paragraph."""

from collections.abc import Sequence

from rag_pipeline.rollout.comparison import Comparison, Verdict
from rag_pipeline.rollout.slot import SlotError

_EXIT_STATUS: dict[Verdict, int] = {"same": 0, "accepted": 0, "drift": 1, "broken": 1, "unknown": 3}


def judge(report: Comparison) -> None:
    total = sum(mode.questions for mode in report.modes)
    other_bits = total - sum(mode.same_bits for mode in report.modes)
    one_bundle = report.blue.bundle_id == report.green.bundle_id
    if one_bundle and not (other_bits or report.causes or report.inconsistencies):
        _conclude(
            report, "same", f"Both slots gave the same bits in all {total} cases, alone and under load."
        )
    elif report.min_agreement is not None:
        _judge_answers(report, report.min_agreement)
    else:
        changed = len(report.changed_answers)
        effect = f"Of {total} cases, {other_bits} gave other bits and {changed} another answer."
        _conclude(report, "drift", _cause(report, other_bits), effect, _self_disagreement(report))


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


def _judge_answers(report: Comparison, least: float) -> None:
    plain = report.modes[0]
    enough = plain.same_answers / plain.questions >= least
    # Only green's own steadiness is judged: an upgrade may be the cure for blue's.
    steady = not any(item.slot == "green" and item.changes_answer for item in report.inconsistencies)
    share = (
        f"{plain.same_answers} of {plain.questions} answers are the same ({report.agreement:.1%}), "
        f"{'which meets' if enough else 'below'} the {100 * least:g}% asked for."
    )
    cause = _cause(report, sum(mode.questions - mode.same_bits for mode in report.modes))
    _conclude(report, "accepted" if enough and steady else "drift", share, cause, _self_disagreement(report))


def _cause(report: Comparison, other_bits: int) -> str:
    if report.causes:
        return f"The slots differ in: {', '.join(report.causes)}."
    if report.blue.bundle_id != report.green.bundle_id:
        return "The bundles differ, though all that they record of their inputs agrees; suspect the build."
    if other_bits:
        return (
            "Every fact that the servers report agrees, but their bits do not. Suspect the hardware, "
            "edited code, a proxy that changes requests, or unlike replicas behind one URL."
        )
    return ""


def _self_disagreement(report: Comparison) -> str:
    return " ".join(
        f"{name.capitalize()} disagreed with itself in {len(cases)} of its cases."
        for name in report.slots
        if (cases := {(item.id, item.mode) for item in report.inconsistencies if item.slot == name})
    )


def _conclude(report: Comparison, verdict: Verdict, *sentences: str) -> None:
    report.verdict, report.exit_status = verdict, _EXIT_STATUS[verdict]
    report.summary = " ".join(filter(None, sentences))
