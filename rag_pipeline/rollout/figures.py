"""Headlines, numbers and hashes, written alike in the terminal and on the page."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from rag_pipeline.rollout.comparison import Comparison, SlotResult

_HEADLINES = {
    "same": "The slots are the same",
    "accepted": "The upgrade is accepted",
    "drift": "Green has drifted from blue",
    "worse": "Green is worse than blue",
    "broken": "A slot is broken",
    "unknown": "Could not tell",
}


def headline(report: Comparison) -> str:
    if report.verdict == "unknown" and report.quality and not (report.blue.error or report.green.error):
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
        "Bundle": lambda slot: slot.bundle_id and shortened(slot.bundle_id),
        "F1": lambda slot: None if slot.f1 is None else f"{slot.f1:.1f}",
        "Exact match": lambda slot: None if slot.exact_match is None else f"{slot.exact_match:.1f}",
        "Alone, p50 / p95": lambda slot: _percentiles(slot.seconds_alone),
        "Under load, p50 / p95": lambda slot: _percentiles(slot.seconds_under_load),
    }
    rows = ((name, read(report.blue), read(report.green)) for name, read in readers.items())
    return [(name, blue, green) for name, blue, green in rows if blue and green]


def _percentiles(seconds: Sequence[float]) -> str | None:
    return " / ".join(map(duration, np.percentile(seconds, [50, 95]).tolist())) if seconds else None
