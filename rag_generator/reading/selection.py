"""Which windows the reranker scores, and which few the model reads. Each further one distracts a small model.

docs/confidence.md says how the constants were chosen.
"""

from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.questions import is_negated
from rag_generator.reading.ranking import terms
from rag_generator.reading.shortlist import Shortlist

_MOST_WINDOWS = 4
_LINK_WEIGHT = 15.0  # in the reranker's logits, as are the margins
_MARGIN_A_TERM = 1.0
_NEGATION_MARGIN = 6.0
_SECOND_MARGIN = 12.0
# Once this many windows are scored, a best score of this ends the scoring.
_STAGES = ((2, 100.0), (4, 100.0), (8, 100.0))
_LEAST_LINK = 0.6


def next_stage(shortlist: Shortlist) -> list[int]:
    """The places of the windows to score next, which stand in BM25's order. None are left at the end."""
    scores, unscored = (
        shortlist.scores,
        [at for at in range(len(shortlist.windows)) if at not in shortlist.scores],
    )
    for count, enough in _STAGES:
        if wanted := [at for at in unscored if at < count]:
            return wanted
        if max(scores.values()) >= enough and not is_negated(shortlist.asked.question):
            links = _links(shortlist, shortlist.windows)
            return [at for at in unscored if links[at] >= _LEAST_LINK] if _lacking(shortlist) else []
    return unscored


def selected(shortlist: Shortlist, is_staged: bool) -> list[Excerpt]:
    """The best window, and those that may hold what it lacks.

    A cross-encoder scores a question's second hop low, so a passage gains where the question or the best
    window names its subject. Each of the question's terms that the best window lacks widens the margin. So
    does a "not", since the best window is then often the one that says the opposite.
    """
    windows, scores = map(list, zip(*shortlist.scored, strict=True))
    first = max(range(len(scores)), key=scores.__getitem__)
    links = _links(shortlist, windows)
    linked = [score + _LINK_WEIGHT * link * link for score, link in zip(scores, links, strict=True)]
    least = scores[first] - _MARGIN_A_TERM * _lacking(shortlist)
    if is_staged and is_negated(shortlist.asked.question):
        least -= _NEGATION_MARGIN
    order = sorted(range(len(scores)), key=lambda at: (at != first, -linked[at]))
    return [windows[at] for at in order[:_MOST_WINDOWS] if linked[at] >= least]


def passed_over(shortlist: Shortlist, read: list[Excerpt]) -> list[Excerpt]:
    """For a second look: the best window that was not read, unless it is far behind."""
    least = max(shortlist.scores.values()) - _SECOND_MARGIN
    others = [(window, score) for window, score in shortlist.scored if window not in read and score >= least]
    return [max(others, key=lambda other: other[1])[0]] if others else []


def _best(shortlist: Shortlist) -> Excerpt:
    return max(shortlist.scored, key=lambda scored: scored[1])[0]


def _lacking(shortlist: Shortlist) -> int:
    return len(set(shortlist.index.asked).difference(terms(_best(shortlist).headed)))


def _links(shortlist: Shortlist, windows: list[Excerpt]) -> list[float]:
    index, best = shortlist.index, _best(shortlist)
    named = {*terms(best.headed), *index.asked}.difference(index.subject(best.passage))
    return [index.link(window.passage, named) for window in windows]
