"""A comparison as one HTML page."""

from rag_pipeline.pages.rendering import render
from rag_pipeline.rollout import plots
from rag_pipeline.rollout.comparison import Comparison
from rag_pipeline.rollout.figures import differing_outputs, headline, measures, shortened, sureness


def render_page(report: Comparison) -> str:
    difference = None
    if report.quality and report.quality.outcome and report.max_f1_loss is not None:
        difference = plots.difference_plot(report.quality, report.max_f1_loss)
    return render(
        "comparison.html",
        report=report,
        headline=headline(report),
        measures=measures(report),
        shortened=shortened,
        sureness=sureness,
        differing_outputs=differing_outputs(report),
        difference=difference,
        gaps=plots.gap_plot(report.traces) if report.traces else None,
        trace_colours=plots.TRACE_COLOURS,
        latencies=plots.latency_plot(report) if report.blue.seconds_alone else None,
    )
