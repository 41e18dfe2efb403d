"""An evaluation as one HTML page."""

import json
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from rag_evaluation import wording
from rag_evaluation.intervals import share_interval
from rag_evaluation.judged import Judged
from rag_evaluation.report import Evaluation
from rag_pipeline.pages.drawing import BLUE, GREEN, GREY, ORANGE, plot
from rag_pipeline.pages.rendering import render

_MOST_MISTAKES = 20
_SHARES = (-0.02, 1.02)  # an axis from 0 to 1, with room for a marker at each end


def render_page(report: Evaluation) -> str:
    wrong = [row for row in report.rows if row.is_given and not row.is_right]
    wrong.sort(key=lambda row: -(row.answer.confidence or 0))
    curve = calibration = None
    if report.thresholds:
        curve = plot("Precision against coverage", partial(_draw_curve, report), height=3.6)
        calibration = plot("Precision against confidence", partial(_draw_calibration, report), height=3.6)
    return render(
        "evaluation.html",
        report=report,
        wording=wording,
        place_of=_place_of,
        name_of=_name_of,
        curve=curve,
        calibration=calibration,
        wrong=len(wrong),
        mistakes=wrong[:_MOST_MISTAKES],
    )


def _place_of(row: Judged) -> tuple[int, int, int]:
    """The citation. A yes or a no has only its quotation."""
    answer = row.answer
    return answer.source if answer.source[0] >= 0 else answer.quote_source or answer.source


def _name_of(row: Judged, index: int) -> str:
    """Of a passage."""
    if row.answer.retrieved:
        found = json.loads(row.answer.retrieved[index])
        return f"{found['document']}, {found['location']}"
    title = row.question.titles[index] if row.question.titles else ""
    return f"Passage {index}" + f": {title}" * bool(title)


def _draw_curve(report: Evaluation, axes: Axes) -> None:
    coverage = [item.coverage for item in report.thresholds]
    low, high = zip(*(item.precision_interval for item in report.thresholds), strict=True)
    precision = [item.precision for item in report.thresholds]
    axes.plot(coverage, precision, color=BLUE, marker="." if len(coverage) < 50 else "")
    axes.fill_between(coverage, low, high, color=BLUE, alpha=0.18, linewidth=0, label="95% interval")
    if report.target_precision is not None:
        axes.axhline(report.target_precision, color=GREEN, linestyle="--", linewidth=1, label="target")
    for name, point, marker, colour in (
        ("chosen", report.at_target, "o", GREEN),
        ("contract", report.at_contract, "D", ORANGE),
    ):
        if point and point.coverage and point.precision:
            label = f"{name}: {point.min_confidence}"
            axes.plot(point.coverage.share, point.precision.share, marker, color=colour, label=label)
    _finish(axes, "coverage: questions answered")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_calibration(report: Evaluation, axes: Axes) -> None:
    bins = report.calibration
    confidence = [item.confidence for item in bins]
    intervals = [share_interval(round(item.precision * item.answers), item.answers) for item in bins]
    shares = [item.answers / report.thresholds[0].answered for item in bins]
    middles = [min(int(10 * value), 9) / 10 + 0.05 for value in confidence]
    axes.bar(middles, shares, width=0.095, color=GREY, alpha=0.3, label="share of the answers")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="calibrated")
    axes.vlines(confidence, *zip(*intervals, strict=True), color=BLUE, alpha=0.4, label="95% interval")
    axes.plot(confidence, [item.precision for item in bins], "o-", color=BLUE)
    _finish(axes, "confidence")


def _finish(axes: Axes, across: str) -> None:
    axes.set(xlim=_SHARES, ylim=_SHARES, xlabel=across, ylabel="precision: answers that are right")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
