"""A reranker's scores -> the few windows that the model reads. Each further one distracts a small model.

docs/confidence.md says how the constants were chosen.
"""

from collections.abc import Sequence

from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.ranking import Index, terms

_MOST_WINDOWS = 4
_LINK_WEIGHT = 15.0  # in the reranker's logits, as is the margin
_MARGIN_A_TERM = 1.0


def selected(index: Index, windows: Sequence[Excerpt], scores: Sequence[float]) -> list[Excerpt]:
    """The best window, and those that may hold what it lacks.

    A cross-encoder scores a question's second hop low, so a passage gains where the question or the best
    window names its subject. Each of the question's terms that the best window lacks widens the margin.
    """
    first = max(range(len(scores)), key=scores.__getitem__)
    held = set(terms(windows[first].text))
    named = held.union(index.asked).difference(index.subject(windows[first].passage))
    links = [index.link(window.passage, named) for window in windows]
    linked = [score + _LINK_WEIGHT * link * link for score, link in zip(scores, links, strict=True)]
    least = scores[first] - _MARGIN_A_TERM * len(set(index.asked) - held)
    order = sorted(range(len(scores)), key=lambda at: (at != first, -linked[at]))
    return [windows[at] for at in order[:_MOST_WINDOWS] if linked[at] >= least]
