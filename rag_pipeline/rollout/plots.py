"""The geometry of the page's two plots, in SVG units. The template draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from rag_pipeline.rollout.comparison import Comparison
from rag_pipeline.rollout.divergence import Divergence
from rag_pipeline.rollout.figures import duration

LEFT, RIGHT, TOP, BOTTOM = 64, 500, 14, 194
LATENCY_LEFT = 124  # room for the rows' names
_MOST_DOTS = 300

Point = tuple[float, float]
Tick = tuple[float, str]  # a position, and its label


@dataclass(frozen=True, slots=True)
class GapLine:
    points: list[Point]
    ends_in_swap: bool


@dataclass(frozen=True, slots=True)
class GapPlot:
    lines: list[GapLine]  # one for each trace, in order
    x_ticks: list[Tick]
    y_ticks: list[Tick]


@dataclass(frozen=True, slots=True)
class LatencyRow:
    slot: str
    label: str
    y: float
    dots: list[Point]
    median_x: float


@dataclass(frozen=True, slots=True)
class LatencyPlot:
    rows: list[LatencyRow]
    x_ticks: list[Tick]


def gap_plot(traces: Sequence[Divergence]) -> GapPlot:
    steps = max(2, *(len(trace.logit_gaps) for trace in traces))
    levels = _round_levels(max(trace.largest_logit_gap for trace in traces))

    def x(step: int) -> float:
        return _between(LEFT + 12, RIGHT - 12, (step - 1) / (steps - 1))

    def y(gap: float) -> float:
        return _between(BOTTOM, TOP, gap / levels[-1])

    lines = [
        GapLine(
            [(x(step), y(gap)) for step, gap in enumerate(trace.logit_gaps, start=1)],
            bool((swap := trace.swapped_tokens) and swap.blue and swap.green),
        )
        for trace in traces
    ]
    x_ticks = [(x(step), str(step)) for step in range(1, steps + 1, math.ceil(steps / 10))]
    return GapPlot(lines, x_ticks, [(y(level), f"{level:.3g}") for level in levels])


def latency_plot(report: Comparison) -> LatencyPlot:
    series = [(name, "alone", slot.seconds_alone) for name, slot in report.slots.items()]
    series += [(name, "under load", slot.seconds_under_load) for name, slot in report.slots.items()]
    levels = _round_levels(max(max(seconds) for _, _, seconds in series))

    def x(seconds: float) -> float:
        return _between(LATENCY_LEFT, RIGHT, seconds / levels[-1])

    rows = []
    for index, (name, when, seconds) in enumerate(series):
        y = _between(TOP, BOTTOM, (index + 0.5) / len(series))
        shown = sorted(seconds, reverse=True)[:: math.ceil(len(seconds) / _MOST_DOTS)]  # keeps the slowest
        dots = [
            (x(value), y + (place * 7 % 17 - 8)) for place, value in enumerate(shown)
        ]  # spread, to be seen
        rows.append(LatencyRow(name, f"{name}, {when}", y, dots, x(median(seconds))))
    return LatencyPlot(rows, [(x(level), duration(level)) for level in levels])


def _round_levels(largest: float) -> list[float]:
    """From 0 to at least `largest`, in at most five steps of 1, 2 or 5 times a power of ten."""
    largest = largest or 1.0
    power = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def _between(start: float, end: float, share: float) -> float:
    return round(start + (end - start) * share, 1)
