"""Which windows the reranker scores, and which few the model reads. Each further one distracts a small model.

docs/answers.md says how the constants were chosen.
"""

from itertools import accumulate

from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.questions import is_negated
from rag_generator.reading.ranking import terms
from rag_generator.reading.shortlist import Shortlist
from rag_generator.reading.wholes import is_menu, steps_of

_MOST_WINDOWS = 4
_LINK_WEIGHT = 15.0  # in the reranker's logits, as are the margins
_MARGIN_A_TERM = 1.0
_NEGATION_MARGIN = 6.0
_ON_THE_SUBJECT, _SECOND_MARGIN = 2.0, 12.0
_STEPS_BONUS = 3.0
# Once windows of this many characters are scored, a best score of this ends the scoring.
_STAGES = ((600, 8.0), (1200, 6.0), (2400, 4.0), (4800, 1.0), (7200, -2.0))
_LEAST_LINK = 0.6
_SECOND_WINDOWS = 4  # of BM25's order, that a second look has scores for


def next_stage(shortlist: Shortlist) -> list[int]:
    """The places of the windows to score next, which stand in BM25's order. None are left at the end."""
    scores, asked = shortlist.scores, shortlist.asked
    starts = accumulate((len(window.headed) for window in shortlist.windows[:-1]), initial=0)
    unscored = {at: start for at, start in enumerate(starts) if at not in scores}
    # Steps score no better than a mention of them, and a "not" turns the best window into the wrong one.
    for characters, enough in () if asked.wants_steps or is_negated(asked.question) else _STAGES:
        if wanted := [at for at, start in unscored.items() if start < characters]:
            return wanted
        if max(scores.values()) >= enough:
            links = _links(shortlist, shortlist.windows) if _lacking(shortlist) else []
            return [at for at in unscored if links and links[at] >= _LEAST_LINK]
    return list(unscored)


def second_stage(shortlist: Shortlist) -> list[int]:
    return [at for at in range(len(shortlist.windows))[:_SECOND_WINDOWS] if at not in shortlist.scores]


def selected(shortlist: Shortlist, is_staged: bool) -> list[Excerpt]:
    """The best window, and those that may hold what it lacks.

    A cross-encoder scores a question's second hop low, so a passage gains where the question or the best
    window names its subject. Each of the question's terms that the best window lacks widens the margin. So
    does a "not", since the best window is then often the one that says the opposite.
    """
    if shortlist.asked.wants_steps:
        return [max(shortlist.scored, key=lambda scored: scored[1] + _for_steps(shortlist, scored[0]))[0]]
    windows, scores = map(list, zip(*shortlist.scored, strict=True))
    first = max(range(len(scores)), key=scores.__getitem__)
    links = _links(shortlist, windows)
    linked = [score + _LINK_WEIGHT * link * link for score, link in zip(scores, links, strict=True)]
    least = scores[first] - _MARGIN_A_TERM * _lacking(shortlist)
    if is_staged and is_negated(shortlist.asked.question):
        least -= _NEGATION_MARGIN
    order = sorted(range(len(scores)), key=lambda at: (at != first, -linked[at]))
    return [windows[at] for at in order[:_MOST_WINDOWS] if linked[at] >= least]


def may_hide_answer(shortlist: Shortlist, read: list[Excerpt]) -> bool:
    """Whether what is read is on the question's very subject, and other windows are left."""
    is_open = shortlist.asked.answer_type in ("phrase", "list") and len(read) < len(shortlist.windows)
    return is_open and max(shortlist.scores.values()) >= _ON_THE_SUBJECT


def passed_over(shortlist: Shortlist, read: list[Excerpt]) -> list[Excerpt]:
    """For a second look: the best window that was not read, unless it is far behind."""
    least = max(shortlist.scores.values()) - _SECOND_MARGIN
    others = [(window, score) for window, score in shortlist.scored if window not in read and score >= least]
    return [max(others, key=lambda other: other[1])[0]] if others else []


def _for_steps(shortlist: Shortlist, window: Excerpt) -> float:
    """A reranker prefers a table of contents, or a remark on the task, to the steps themselves."""
    return _STEPS_BONUS * (bool(steps_of(shortlist, window)) - is_menu(window))


def _best(shortlist: Shortlist) -> Excerpt:
    return max(shortlist.scored, key=lambda scored: scored[1])[0]


def _lacking(shortlist: Shortlist) -> int:
    return len(set(shortlist.index.asked).difference(terms(_best(shortlist).headed)))


def _links(shortlist: Shortlist, windows: list[Excerpt]) -> list[float]:
    index, best = shortlist.index, _best(shortlist)
    named = {*terms(best.headed), *index.asked}.difference(index.subject(best.passage))
    return [index.link(window.passage, named) for window in windows]
