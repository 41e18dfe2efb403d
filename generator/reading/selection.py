"""A reranker's scores -> the few windows that the model reads. Each further one distracts a small model."""

from collections.abc import Sequence

from generator.reading.excerpts import Excerpt
from generator.reading.ranking import Index, terms

_MOST_WINDOWS = 3
_MARGIN = 2.0
_LINK_WEIGHT = 10.0


def selected(index: Index, windows: Sequence[Excerpt], scores: Sequence[float]) -> list[Excerpt]:
    first = max(range(len(scores)), key=scores.__getitem__)
    named = {*index.asked, *terms(windows[first].text)}
    linked = [
        s + _LINK_WEIGHT * index.link(w.passage, named) ** 2 for w, s in zip(windows, scores, strict=True)
    ]
    order = sorted(range(len(scores)), key=lambda at: (at != first, -linked[at]))
    return [windows[at] for at in order[:_MOST_WINDOWS] if linked[at] >= scores[first] - _MARGIN]
