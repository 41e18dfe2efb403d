"""Latency against throughput, as the search found them, with a panel for each model."""

import statistics
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.engines import Engine
from benchmarks.search import Entry, ranked
from benchmarks.workload import Run

_STYLES = (
    ("#0b62a4", "o"),
    ("#7fb2d9", "o"),
    ("#d1600b", "s"),
    ("#7a4fa3", "D"),
    ("#2e7d46", "v"),
    ("#6b6b6b", "^"),
)


def _curve(runs: Mapping[Entry, Run], engine: Engine) -> dict[int, tuple[float, float]]:
    """Requests in flight -> throughput and latency. A peer's latency is in flight / throughput."""
    lone, busy = (ranked(runs, engine, busy)[0] for busy in (False, True))
    points = {}
    for entry in (*(entry for entry in runs if entry.entrant == busy.entrant and entry.load), lone):
        run = runs[entry]
        seconds = statistics.median(run.latencies) if run.latencies else entry.in_flight / run.throughput
        points[entry.in_flight] = run.throughput, 1000 * seconds
    return dict(sorted(points.items()))


def draw(searches: Mapping[str, Mapping[Entry, Run]], machine: str, path: Path) -> None:
    figure = Figure(figsize=(max(5 * len(searches), 8), 4.2), layout="constrained")
    panels = figure.subplots(1, len(searches), squeeze=False)[0]
    for axes, (model, runs) in zip(panels, searches.items(), strict=True):
        engines = dict.fromkeys(entry.entrant.engine for entry in runs)
        for engine, (color, marker) in zip(engines, _STYLES, strict=False):
            points = _curve(runs, engine)
            label = f"{engine.name}, {'in process' if engine.module else 'through HTTP'}"
            axes.plot(
                *zip(*points.values(), strict=True), color=color, marker=marker, markersize=4, label=label
            )
            for count, place in points.items():
                axes.annotate(
                    str(count), place, xytext=(6, -6), textcoords="offset points", color=color, fontsize=8
                )
        axes.set(title=Path(model).name, xlabel="Requests a second", ylabel="Latency, ms", yscale="log")
        axes.set_xlim(0, axes.get_xlim()[1] * 1.05)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(
        f"Lower and further right is better. Numbers are requests in flight.\n{machine}", fontsize=9
    )
    figure.savefig(path, dpi=130)
