"""An evaluation in sentences and table cells, alike for the terminal and the page."""

from rag_evaluation.intervals import Interval
from rag_evaluation.report import Evaluation, Share, predict

MEASURE_HEADS = ("", "Value", "95% interval", "Out of")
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


def conclusion(report: Evaluation) -> str:
    if report.at_contract is None:
        return NO_CONFIDENCE
    if report.target_precision is None:
        return "To choose a min_confidence, say how many answers must be right: --target-precision 0.9."
    target = f"a precision of {100 * report.target_precision:g}%"
    if (chosen := report.at_target) and chosen.coverage and chosen.precision:
        return (
            f"For {target}, set min_confidence to {chosen.min_confidence}. "
            f"That answers {chosen.coverage.count} of {report.questions} questions, "
            f"and {chosen.precision.count} of the answers are right "
            f"({chosen.precision.share:.1%}, 95% interval {_percents(chosen.precision.interval)})."
        )
    if not report.thresholds:
        return f"No min_confidence reaches {target}: no question got an answer."
    best = max(report.thresholds, key=lambda item: item.precision_interval[0])
    told = (
        f"No min_confidence is shown to reach {target}. The most that these questions show is "
        f"{int(1000 * best.precision_interval[0]) / 10}%, at {best.min_confidence}, "
        f"where {best.precision:.1%} of {best.answered} answers are right."
    )
    return told + " More questions may show it." * (best.precision > report.target_precision)


def measures(report: Evaluation) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (name, f"{value:.1f}", f"{interval[0]:.1f} to {interval[1]:.1f}", f"{report.answerable} answerable")
        for name, value, interval in (
            ("F1", report.f1, report.f1_interval),
            ("Exact match", report.exact_match, report.exact_match_interval),
        )
        if interval
    ]
    rows += [
        (name, _percent(share), _percents(share.interval), f"{share.total} {kind}")
        for name, share, kind in (
            ("Refused with no threshold", report.unanswerable_refused, "unanswerable"),
            ("Answering passage read", report.passage_read, "with such a passage"),
            ("Right when it was read", report.right_when_read, "where it was read"),
        )
        if share
    ]
    return rows + [
        (name, f"{value:.3f}", "", f"{report.thresholds[0].answered} answers")
        for name, value in (("AUROC", report.auroc), ("Calibration error", report.calibration_error))
        if value is not None
    ]


def predictions(report: Evaluation) -> list[tuple[str, ...]]:
    """At each tenth, and at the thresholds that have a name."""
    if report.at_contract is None:
        return []
    names: dict[float, list[str]] = {tenth / 10: [] for tenth in range(10)}
    for name, named in (("contract", report.at_contract), ("target", report.at_target)):
        if named:
            names.setdefault(named.min_confidence, []).append(name)
    return [
        (
            str(item.min_confidence),
            _percent(item.coverage),
            _percent(item.precision),
            _percents(item.precision.interval) if item.precision else "-",
            _percent(item.right_kept),
            _percent(item.unanswerable_refused),
            ", ".join(names[item.min_confidence]),
        )
        for item in (predict(report.rows, value) for value in sorted(names))
    ]


def _percent(share: Share | None) -> str:
    return f"{share.share:.1%}" if share else "-"


def _percents(interval: Interval) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}"
