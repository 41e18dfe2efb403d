"""A comparison as one HTML page that runs no script and fetches nothing."""

import jinja2

from rag_pipeline.rollout import plots
from rag_pipeline.rollout.comparison import Comparison
from rag_pipeline.rollout.figures import measures, shortened

_HEADLINES = {
    "same": "The slots are the same",
    "accepted": "The upgrade is accepted",
    "drift": "Green has drifted from blue",
    "broken": "A slot is broken",
    "unknown": "Could not tell",
}


def render_page(report: Comparison) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("rag_pipeline.rollout"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["shortened"] = shortened
    return templates.get_template("page.html").render(
        report=report,
        headline=_HEADLINES[report.verdict],
        measures=measures(report),
        frame=plots,
        gaps=plots.gap_plot(report.traces) if report.traces else None,
        latencies=plots.latency_plot(report) if report.blue.seconds_alone else None,
    )
