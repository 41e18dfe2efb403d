"""Matplotlib plots as inline SVG, in colours that can be read on a light page and on a dark one."""

import io
from collections.abc import Callable

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, GREEN, ORANGE, GREY = "#3b7ddd", "#23a06b", "#d9662b", "#7b8694"

_WIDTH = 4.5  # inches; at a phone's width, a point is then a little more than a pixel
_STYLE = {
    "svg.fonttype": "none",  # text stays text, which the page's style sheet colours
    "font.size": 10,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.2,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def plot(label: str, draw: Callable[[Axes], None], height: float = 2.4) -> Markup:
    """`label` says what it shows. It also seeds the SVG's ids, so the same data gives the same bytes."""
    with style.context(["default", _STYLE | {"svg.hashsalt": label}]):  # not the user's matplotlibrc
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(file := io.StringIO(), format="svg", transparent=True, metadata=_NO_METADATA)
    _prolog, _, svg = file.getvalue().partition("<svg ")
    return Markup('<svg role="img" aria-label="{}" ').format(label) + Markup(svg)
