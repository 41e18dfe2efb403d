"""Headlines, numbers and hashes, written alike in the terminal and on the page."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from rag_pipeline.rollout.comparison import Comparison, Said, SlotResult

_HEADLINES = {
    "same": "The slots are the same",
    "accepted": "The upgrade is accepted",
    "drift": "Green has drifted from blue",
    "worse": "Green is worse than blue",
    "broken": "A slot is broken",
    "unknown": "Could not tell",
}


def headline(report: Comparison) -> str:
    if report.verdict == "unknown" and report.quality and report.quality.outcome == "undecided":
        return "Too few questions to tell"
    return _HEADLINES[report.verdict]


def shortened(value: str | None) -> str:
    if value is None:
        return "none"
    return value[:12] if re.fullmatch(r"[0-9a-f]{40,}", value) else value


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def measures(report: Comparison) -> list[tuple[str, str, str]]:
    """Rows of a name, blue's value and green's, for whatever was measured."""
    readers: dict[str, Callable[[SlotResult], str | None]] = {
        "URL": lambda slot: slot.url,
        "Model": lambda slot: slot.model,
        "Bundle": lambda slot: slot.bundle_id and shortened(slot.bundle_id),
        "Index": lambda slot: (
            shortened(slot.index_id) if report.blue.index_id or report.green.index_id else None
        ),
        "Right, as served": lambda slot: None if slot.right is None else f"{slot.right:.1f}%",
        "F1, as served": lambda slot: None if slot.f1 is None else f"{slot.f1:.1f}",
        "Exact match, as served": lambda slot: (
            None if slot.exact_match is None else f"{slot.exact_match:.1f}"
        ),
        "Withheld": lambda slot: (
            None if slot.withheld is None else f"{slot.withheld} of {report.modes[0].questions}"
        ),
        "Alone, p50 / p95": lambda slot: _percentiles(slot.seconds_alone),
        "Under load, p50 / p95": lambda slot: _percentiles(slot.seconds_under_load),
    }
    rows = ((name, read(report.blue), read(report.green)) for name, read in readers.items())
    return [(name, blue, green) for name, blue, green in rows if blue and green]


def sureness(said: Said) -> str:
    """Empty where there is no answer to be sure of, or the server gives no confidence."""
    if said.confidence is None or not (said.text_output or said.withheld):
        return ""
    below = f", below {said.threshold:.3g}" if said.withheld and said.threshold else ""
    return f"confidence {said.confidence:.3f}{' (not fitted)' if said.calibrated is False else ''}{below}"


def differing_outputs(report: Comparison) -> str:
    counts = ", ".join(f"{name} ({count})" for name, count in report.differing_outputs.items())
    return counts and f"Outputs that differ, and in how many cases: {counts}."


def _percentiles(seconds: Sequence[float]) -> str | None:
    return " / ".join(map(duration, np.percentile(seconds, [50, 95]).tolist())) if seconds else None
