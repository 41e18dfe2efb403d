"""A window -> the whole table, list or steps that it is a part of, or that it leads in to.

The model reads a few windows, but an answer that lists things must have all of them.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from rag_generator.reading.excerpts import Excerpt, Layout, Placed, Row, Traced
from rag_generator.reading.questions import may_want_several, names_table, wants_names
from rag_generator.reading.shortlist import Shortlist

MOST_ROWS = 64  # on either side of a window; a table that has more is too long to list
_MOST_WINDOWS = 4  # likewise, of a list
_MOST_WHOLES = 2
_TABLE_MARGIN = 6.0  # in the reranker's logits
_STEP = re.compile(r"\d+\. ")
_LINK_ITEM = re.compile(r"\s*[-+*] +\[[^\n]*\]\([^\n]*\)\s*")
_LEADS_IN = re.compile(r":\s*$|\b(?:table|following|below)\b", re.IGNORECASE)


def wholes(shortlist: Shortlist, read: list[Excerpt]) -> list[Excerpt]:
    """The likeliest first."""
    asked = shortlist.asked
    if asked.wants_steps:
        runs = [steps_of(shortlist, read[0]) or _list_of(shortlist, read[0])]
    elif asked.answer_type == "list" or (asked.answer_type == "phrase" and may_want_several(asked.question)):
        runs = [_table_of(shortlist, window) or _list_of(shortlist, window) for window in read]
        if asked.answer_type == "list" and wants_names(asked.question) and shortlist.scores:
            least = (
                -math.inf if names_table(asked.question) else max(shortlist.scores.values()) - _TABLE_MARGIN
            )
            near = [
                window for window, score in sorted(shortlist.scored, key=lambda s: -s[1]) if score >= least
            ]
            runs.append(next(filter(None, (_table_of(shortlist, window) for window in near)), []))
    else:
        return []
    distinct = {(run[0].passage, run[0].place): run for run in runs if run}
    return [_merged(run, shortlist.passages.whole[run[0].passage]) for run in distinct.values()][
        :_MOST_WHOLES
    ]


def steps_of(shortlist: Shortlist, window: Excerpt) -> list[Excerpt]:
    """The windows of the numbered steps that `window` holds, or that come next under its heading."""
    if not _has_steps(window):
        following = next(_beside(shortlist, window, 1), None)
        if not following or following.passage != window.passage or not _has_steps(following):
            return []
        if not following.heading.startswith(window.heading):
            return []
        window = following
    return _list_of(shortlist, window)


def is_step(text: str, block: Placed) -> bool:
    return block.kind == "item" and block.depth == 1 and _STEP.match(text, block.first) is not None


def is_menu(window: Excerpt) -> bool:
    """Whether it is mostly a list of links."""
    if not (layout := window.layout):
        return False
    sources = (layout.source[one.start - layout.start : one.end - layout.start] for one in layout.blocks)
    links = [one for one, source in zip(layout.blocks, sources, strict=True) if _LINK_ITEM.fullmatch(source)]
    return 2 * sum(one.past - one.first for one in links) > len(layout.traced.text)


def _has_steps(window: Excerpt) -> bool:
    layout = window.layout
    return bool(layout and any(is_step(layout.traced.text, block) for block in layout.blocks))


def _row(window: Excerpt) -> Row | None:
    return window.layout.blocks[0].row if window.layout else None


def _table_of(shortlist: Shortlist, window: Excerpt) -> list[Excerpt]:
    """Chunkers part a table from its lead-in, so that may end the passage before."""
    if not _row(window) and _LEADS_IN.search(window.text[-300:]):
        window = next(_beside(shortlist, window, 1), window)
    if not (row := _row(window)):
        return []

    def goes_on(*two: Excerpt) -> bool:
        return all((other := _row(one)) and other.table == row.table for one in two)

    return _run(shortlist, window, goes_on, MOST_ROWS)


def _list_of(shortlist: Shortlist, window: Excerpt) -> list[Excerpt]:
    def goes_on(before: Excerpt, after: Excerpt) -> bool:
        if not (before.layout and after.layout) or _row(before):
            return False
        return after.layout.blocks[0].is_listed and before.layout.headings == after.layout.headings

    return _run(shortlist, window, goes_on, _MOST_WINDOWS) if window.layout else []


def _run(
    shortlist: Shortlist, window: Excerpt, goes_on: Callable[[Excerpt, Excerpt], bool], most: int
) -> list[Excerpt]:
    sides = []
    for way in (-1, 1):
        side = [window]
        for other in _beside(shortlist, window, way):
            if len(side) > most or other.passage != window.passage or not goes_on(*(side[-1], other)[::way]):
                break
            side.append(other)
        sides.append(side)
    return [*sides[0][::-1], *sides[1][1:]]


def _beside(shortlist: Shortlist, window: Excerpt, way: int) -> Iterator[Excerpt]:
    """The windows after it in the caller's order, or before it if `way` is -1."""
    windows = shortlist.index.windows
    at = bisect_left(windows, (window.passage, window.place), key=lambda one: (one.passage, one.place))
    return (windows[other] for other in range(at + way, len(windows) if way > 0 else -1, way))


def _merged(run: Sequence[Excerpt], passage: Excerpt) -> Excerpt:
    layouts = [window.layout for window in run if window.layout]
    blocks: list[Placed] = []
    at = 0
    for layout in layouts:
        blocks += [one._replace(first=one.first + at, past=one.past + at) for one in layout.blocks]
        at += len(layout.traced.text) + 1
    traced = Traced.joined([part for layout in layouts for part in ("\n", layout.traced)][1:])
    start, end = max(layouts[0].start, passage.start), max(one.end for one in blocks)
    source = passage.text[start - passage.start : end - passage.start]
    merged = Layout(traced, tuple(blocks), start, source, layouts[0].headings)
    return Excerpt(passage.passage, 0, traced.text, run[0].heading, merged)
