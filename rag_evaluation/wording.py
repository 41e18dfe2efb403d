"""An evaluation in sentences and table cells, alike for the terminal and the page."""

from rag_evaluation.intervals import Interval
from rag_evaluation.report import Evaluation, Prediction, Share, predict

MEASURE_HEADS = ("", "Value", "95% interval", "Out of")
KIND_HEADS = ("Kind", "Questions", "Right as served", "Coverage", "Precision", "Right, nothing withheld")
PREDICTION_HEADS = (
    "min_confidence",
    "Coverage",
    "Precision",
    "95% interval",
    "Right answers kept",
    "Unanswerable refused",
    "",
)
NO_CONFIDENCE = (
    "This repository is from a release that gave no confidence. Pull or build it again to choose a threshold."
)


_UNSURE = "may miss the target"


def subject(report: Evaluation) -> str:
    index = f", index {report.index_id[:12]}" if report.index_id else ""
    return f"{report.model}, bundle {report.bundle_id[:12]}{index}"


def headline(report: Evaluation) -> str:
    served = report.at_contract.right if report.at_contract else report.right
    return f"{_percent(served)} right, of {report.questions} question{'s' * (report.questions != 1)}"


def as_served(report: Evaluation) -> str:
    """What the headline counts."""
    told = "A refusal is right only where the question is unanswerable."
    if (served := report.at_contract) is None:
        return told
    return (
        f"That is as served, at the contract's min_confidence of {served.min_confidence:g}, "
        f"and as compare counts it. {told} Counted so, F1 is {served.f1:.1f}."
    )


def cautions(report: Evaluation) -> list[str]:
    told = []
    if report.failed:
        told.append(
            f"Left out, since the server gave no reply: {len(report.failed)} of "
            f"{len(report.failed) + report.questions} rows. {report.failed[0]}"
        )
    if count := report.uncalibrated:
        given = report.thresholds[0].answered
        whose = "The confidence" + f" of {count} of the {given} answers" * (count < given)
        told.append(
            f"{whose} was not fitted: it is the probability of the model's tokens, and no chance of being "
            "right. A grounded bundle fits it, for questions that have passages."
        )
    return told


def conclusion(report: Evaluation) -> str:
    if report.at_contract is None:
        return NO_CONFIDENCE
    if report.target_precision is None:
        return "To choose a min_confidence, say how many answers must be right: --target-precision 0.9."
    target = f"a precision of {100 * report.target_precision:g}%"
    if (chosen := report.at_target) and chosen.coverage and chosen.precision:
        told = (
            f"For {target}, set min_confidence to {chosen.min_confidence}. "
            f"That answers {chosen.coverage.count} of {report.questions} questions, "
            f"and {chosen.precision.count} of the answers are right "
            f"({chosen.precision.share:.1%}, 95% interval {_percents(chosen.precision.interval)})."
        )
        lower = next((item for item in _tabled(report) if _is_unsure(report, item)), chosen)
        if lower.precision and lower.min_confidence < chosen.min_confidence:
            told += (
                f" At {lower.min_confidence}, {lower.precision.share:.1%} are right, but that may be luck: "
                f"its 95% interval goes down to {lower.precision.interval[0]:.1%}, under the target."
            )
        return told
    if not report.thresholds:
        return f"No min_confidence reaches {target}: no question got an answer."
    best = max(report.thresholds, key=lambda item: item.precision_interval[0])
    told = (
        f"No min_confidence is shown to reach {target}. The nearest is {best.min_confidence}: "
        f"{best.precision:.1%} of its {best.answered} answers are right, and the 95% interval goes down to "
        f"{int(1000 * best.precision_interval[0]) / 10}%."
    )
    return told + " More questions would narrow it." * (best.precision > report.target_precision)


def measures(report: Evaluation) -> list[tuple[str, ...]]:
    rows = _share_rows(("Right", report.right, "questions"))
    rows += [
        (name, f"{value:.1f}", f"{interval[0]:.1f} to {interval[1]:.1f}", f"{report.answerable} answerable")
        for name, value, interval in (
            ("F1", report.f1, report.f1_interval),
            ("Exact match", report.exact_match, report.exact_match_interval),
        )
        if interval
    ]
    rows += _share_rows(
        ("Refused with no threshold", report.unanswerable_refused, "unanswerable"),
        ("Answering document retrieved", report.document_retrieved, "that name one"),
        ("Answering passage read", report.passage_read, "with such a passage"),
        ("Right when it was read", report.right_when_read, "where it was read"),
    )
    return rows + [
        (name, f"{value:.3f}", "", f"{report.thresholds[0].answered} answers")
        for name, value in (("AUROC", report.auroc), ("Calibration error", report.calibration_error))
        if value is not None
    ]


def kinds(report: Evaluation) -> list[tuple[str, ...]]:
    return [
        (
            item.kind or "(none)",
            str(item.right.total),
            *map(_percent, (served.right, served.coverage, served.precision, item.right)),
        )
        for item in report.kinds
        if item.right and (served := item.at_contract)
    ]


def predictions(report: Evaluation) -> list[tuple[str, ...]]:
    named = (("contract", report.at_contract), ("target", report.at_target))
    return [
        (
            str(item.min_confidence),
            _percent(item.coverage),
            _percent(item.precision),
            _percents(item.precision.interval) if item.precision else "-",
            _percent(item.right_kept),
            _percent(item.unanswerable_refused),
            ", ".join([name for name, one in named if one == item] + [_UNSURE] * _is_unsure(report, item)),
        )
        for item in _tabled(report)
    ]


def _tabled(report: Evaluation) -> list[Prediction]:
    """At each tenth, and at the thresholds that have a name."""
    if report.at_contract is None:
        return []
    items = {*(predict(report.rows, tenth / 10) for tenth in range(10)), report.at_contract, report.at_target}
    return sorted(filter(None, items), key=lambda item: (item.min_confidence, item == report.at_contract))


def _is_unsure(report: Evaluation, item: Prediction) -> bool:
    """Its precision reaches the target, and its interval does not."""
    target, precision = report.target_precision, item.precision
    return target is not None and precision is not None and precision.interval[0] < target <= precision.share


def _share_rows(*shares: tuple[str, Share | None, str]) -> list[tuple[str, ...]]:
    return [
        (name, _percent(share), _percents(share.interval), f"{share.total} {of}")
        for name, share, of in shares
        if share
    ]


def _percent(share: Share | None) -> str:
    return f"{share.share:.1%}" if share else "-"


def _percents(interval: Interval) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"
