"""Latency against throughput, a panel for each model."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.contenders import OURS
from benchmarks.race import Race

_STYLES = {
    OURS: ("rag-pipeline INT8, through HTTP", "#0b62a4", "o"),
    "CTranslate2": ("CTranslate2 INT8, in process", "#d1600b", "s"),
    "Transformers": ("Transformers FP32, in process", "#6b6b6b", "^"),
}


def draw(races: Sequence[Race], machine: str, path: Path) -> None:
    figure = Figure(figsize=(max(5 * len(races), 8), 4.2), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(races), squeeze=False)[0], races, strict=True):
        for engine, standing in result.standings.items():
            label, color, marker = _STYLES[engine]
            places = [(point.throughput, point.latency_ms) for point in standing.curve]
            axes.plot(*zip(*places, strict=True), color=color, marker=marker, markersize=4, label=label)
            for point, place in zip(standing.curve, places, strict=True):
                text = str(point.in_flight)
                axes.annotate(
                    text, place, xytext=(6, -6), textcoords="offset points", color=color, fontsize=8
                )
        axes.set(
            title=Path(result.model).name, xlabel="Requests a second", ylabel="Latency, ms", yscale="log"
        )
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
