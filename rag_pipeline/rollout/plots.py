"""The plots on a comparison's page."""

import math
from collections.abc import Sequence
from statistics import median

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rag_evaluation.paired import PairedDifference
from rag_pipeline.pages.drawing import BLUE, GREEN, GREY, ORANGE, plot
from rag_pipeline.rollout.comparison import Comparison
from rag_pipeline.rollout.divergence import Divergence
from rag_pipeline.rollout.figures import duration

TRACE_COLOURS = (ORANGE, "#8f5bd6", "#d1478f", "#1a9bab", "#a38a00", GREY)
_MOST_DOTS = 300


def difference_plot(quality: PairedDifference, max_loss: float) -> Markup:
    def draw(axes: Axes) -> None:
        low, high = quality.interval
        margin = (max(high, 0) - min(low, -max_loss)) / 8
        left, right = min(low, -max_loss) - margin, max(high, 0) + margin
        axes.axvspan(left, -max_loss, color=ORANGE, alpha=0.18, linewidth=0, label="too great a loss")
        axes.axvline(0, color=GREY, linewidth=1)
        axes.plot([low, high], [0, 0], "|-", color=GREEN, linewidth=3, markersize=12, label="95% interval")
        axes.plot(quality.difference, 0, "o", color=GREEN, markersize=9)
        axes.set(xlim=(left, right), yticks=[], xlabel="right answers: green less blue, in points")
        axes.spines["left"].set_visible(False)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    return plot("The difference in right answers, against the allowed loss", draw, height=1.5)


def gap_plot(traces: Sequence[Divergence]) -> Markup:
    def draw(axes: Axes) -> None:
        for trace, colour in zip(traces, TRACE_COLOURS, strict=False):
            gaps = trace.logit_gaps
            axes.plot(range(1, len(gaps) + 1), gaps, ".-", color=colour)
            if gaps and (swap := trace.swapped_tokens) and swap.blue and swap.green:
                axes.plot(len(gaps), gaps[-1], "o", color=colour, fillstyle="none", markersize=11)
        top = max(trace.largest_logit_gap for trace in traces) or 1
        axes.set(xlabel="decoding step", ylabel="largest logit gap", ylim=(-0.04 * top, 1.1 * top))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    return plot("The largest logit gap at each step", draw)


def latency_plot(report: Comparison) -> Markup:
    rows = {
        "blue, alone": (report.blue.seconds_alone, BLUE),
        "green, alone": (report.green.seconds_alone, GREEN),
        "blue, under load": (report.blue.seconds_under_load, BLUE),
        "green, under load": (report.green.seconds_under_load, GREEN),
    }

    def draw(axes: Axes) -> None:
        for row, (seconds, colour) in enumerate(rows.values()):
            step = math.ceil(len(seconds) / _MOST_DOTS)
            shown = sorted(seconds, reverse=True)[::step]  # keeps the slowest
            spread = [row + (place * 7 % 17 - 8) / 40 for place in range(len(shown))]
            axes.plot(shown, spread, ".", color=colour, alpha=0.55, markeredgewidth=0, markersize=8)
            axes.vlines(median(seconds), row - 0.35, row + 0.35, color=ORANGE, linewidth=2, zorder=3)
        axes.set_yticks(range(len(rows)), list(rows))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(lambda seconds, _: duration(seconds))

    return plot("Each slot's latencies, alone and under load", draw)
