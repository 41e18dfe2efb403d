"""Several things from one table: the figures of some rows, or the names of its rows or columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rag_generator.answering import quotes
from rag_generator.answering.findings import Finding
from rag_generator.answering.quotes import Stretch
from rag_generator.reading import questions
from rag_generator.reading.excerpts import Placed, Row
from rag_generator.reading.ranking import stems
from rag_generator.reading.tables import is_figure, verdict_of
from rag_generator.reading.wholes import MOST_ROWS

_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_RANGE = re.compile(r"((?:19|20)\d\d)\s?(?:to|through|[-–])\s?((?:19|20)\d\d)")
_AND = re.compile(r"((?:\S+ )?\S+) and (\S+(?: \S+)?)")
_TOTAL = re.compile(r"(?:sub-?)?total\b", re.IGNORECASE)
_ASKS_YEARS = re.compile(r"(?i)\b(?:which|what) (?:are the |\w+ )?(?:years|periods|quarters|dates)\b")


def from_table(question: str, finding: Finding, place: Stretch, wants_figures: bool) -> Finding:
    """`place` is in the likeliest of the table's rows."""
    rows = {block.start: (block, block.row) for block in place.layout.blocks if block.row}
    table = [row for _, row in rows.values()]
    cited = list(rows).index(place.blocks[0].start)
    if wants_figures:
        chosen = _named_rows(question, table, cited)
        text = "\n".join(_figures(question, table[at]) for at in chosen)
        said = {term for at in chosen for term in _own(table[at])}.union(stems(text))
        is_whole = all(said & side for side in _sides(question) if side)
    else:
        names_corner = bool(_corner(place) & stems(question))
        chosen, names = _names(question, table, cited, "" if names_corner else finding.choice.answer or "")
        text = "; ".join(dict.fromkeys(filter(None, names)))
        is_whole = len(table) <= MOST_ROWS and not questions.compares(question)
    if not text or not is_whole:
        return replace(finding, answer_type="list").doubted("partial_list")
    blocks: list[Placed] = [block for at, (block, _) in enumerate(rows.values()) if at in chosen]
    anchor = place if cited in chosen else quotes.stretch(place.excerpt, blocks[0].first, blocks[0].past)
    quote = quotes.quoted(anchor, blocks[0].first, blocks[-1].past)
    return Finding(finding.choice._replace(answer=text, status="ok"), "list", None, quote, True)


def asks_beyond(question: str, place: Stretch) -> bool:
    """Whether an "and" in it names another row or column than the one that `place` is in."""
    rows = [block.row for block in place.layout.blocks if block.row]
    if not (row := place.blocks[0].row):
        return False
    sides, columns = _sides(question), [stems(name) for name, _ in row.cells]
    for left, right in zip(sides[::2], sides[1::2], strict=True):
        for names in ([stems(one.label) for one in rows], columns):
            lefts, rights = ({at for at, name in enumerate(names) if name & side} for side in (left, right))
            if lefts and rights and lefts.isdisjoint(rights):
                return True
    return False


def asks_for_labels(question: str, place: Stretch) -> bool:
    """Whether the things that it asks for are those that the first column names, as in "What options…?"."""
    return bool(_corner(place) & stems(questions.things_asked(question)))


def _corner(place: Stretch) -> set[str]:
    return stems(place.excerpt.heading.rpartition(": ")[2])


def _sides(question: str) -> list[set[str]]:
    """The terms on either side of each "and" that does not join two years."""
    sides = (
        side
        for found in _AND.finditer(question)
        if not all(map(_YEAR.search, found.groups()))
        for side in found.groups()
    )
    return list(map(stems, sides))


def _named_rows(question: str, table: Sequence[Row], cited: int) -> list[int]:
    """The cited row, and each other one that the question names by a word which no chosen row has."""
    asked = stems(question)
    left = asked.difference(*(stems(name) for name, _ in table[cited].cells), _own(table[cited]))
    chosen, joined = [cited], {term for side in _sides(question) for term in side}

    def named(at: int) -> tuple[float, int]:
        own = _own(table[at])
        label = stems(table[at].label)
        is_named = own & left & joined or (label & left and 2 * len(label & asked) >= len(label))
        return (len(own & asked) / len(own) if is_named else 0), -abs(at - cited)

    while named(best := max(range(len(table)), key=named))[0]:
        chosen.append(best)
        left -= _own(table[best])
    return sorted(chosen)


def _own(row: Row) -> set[str]:
    return {*stems(row.label), *stems(row.group)}


def _figures(question: str, row: Row) -> str:
    """Those of the question's years, in its order, or of the columns that it names, or else all."""
    years = _YEAR.findall(question)
    if span := _RANGE.search(question):
        first, last = map(int, span.groups())
        years = [str(year) for year in range(min(first, last), max(first, last) + 1)][
            :: 1 if first < last else -1
        ]
    by_year = [[cell for cell in row.cells if year in cell[0]] for year in years]
    named = [cell for cell in row.cells if not years and stems(cell[0]) & stems(question)] or row.cells
    cells = dict.fromkeys(cell for some in by_year for cell in some) if by_year and all(by_year) else named
    said = "; ".join(f"{name}: {value}" if name else value for name, value in cells)
    return f"{row.label.rstrip(':')}: {said}" if row.label else said


def _names(question: str, table: Sequence[Row], cited: int, said: str) -> tuple[list[int], Iterable[str]]:
    """(the rows that show them, the names). They are of the kind that the model named one of."""
    row, asked = table[cited], stems(question)
    is_heading = said and said not in row.label and any(said in name for name, _ in row.cells)
    if _ASKS_YEARS.search(question) or (is_heading and not _YEAR.search(said)):
        return [cited], (name for name, _ in row.cells)
    column = next(
        (name for name, value in row.cells if said and said in value and not is_figure(value)), None
    )
    if column is not None and said not in row.label:
        if stems(row.label) & asked:  # "Which ports does the proxy use?"
            return [cited], [dict(row.cells)[column]]
        return list(range(len(table))), (dict(one.cells).get(column, "") for one in table)
    chosen = _matching(question, table) or _parts(asked, table, cited)
    return chosen, (table[at].label for at in chosen)


def _matching(question: str, table: Sequence[Row]) -> list[int]:
    """The rows with a value that the question names, or with a yes in a column that it names."""
    asked, verdict = stems(question), "no" if questions.is_negated(question) else "yes"

    def is_named(text: str) -> bool:
        return bool(own := stems(text)) and own <= asked

    def matches(name: str, value: str) -> bool:
        return is_named(name) and said == verdict if (said := verdict_of(value)) else is_named(value)

    return [at for at, row in enumerate(table) if any(matches(*cell) for cell in row.cells)]


def _parts(asked: set[str], table: Sequence[Row], cited: int) -> list[int]:
    """The rows of the group that the question names, or those that add up to its total, or else all."""
    row = table[cited]
    group = stems(row.group)
    if group and 2 * len(group & asked) > len(group):
        chosen = [at for at, one in enumerate(table) if one.group == row.group]
    elif _TOTAL.match(row.label) and cited:
        above = max((at for at in range(cited - 1) if _TOTAL.match(table[at].label)), default=-1)
        chosen = list(range(above + 1, cited))
    else:
        chosen = list(range(len(table)))
    return [at for at in chosen if table[at].label and not _TOTAL.match(table[at].label)] or [cited]
