"""Where a quotation may start and end."""

from itertools import pairwise

import regex

from rag_generator.reading.excerpts import Span

_ABBREVIATION = (
    r"\b(?:Figs?|No|Nos|Dr|Mrs?|Ms|Prof|St|Mt|vs|al|approx|cf|Inc|Ltd|Co|Jr|Sr|Gen|Vol|Ref|e\.g|i\.e)"
)
_LONGEST_WRAPPED = 160  # characters of a line that a PDF or an editor broke
_END = regex.compile(
    rf"(?:(?<=\w\w|[)\]%\"'”’] ?)(?<!{_ABBREVIATION})[.!?]|(?<=\d)[.!?](?<!(?:^|\n)\s*\d+.))"
    r"[\"'”’)]{0,2}\s+(?!\p{Ll})|。"
    # A line's end is one before a list's item or a table's row, and beside a line that was never wrapped.
    rf"|\n[ \t]*(?=[\r\n|*•-]|\d+[.)] )|\n(?=\P{{Ll}}[^\n]{{{_LONGEST_WRAPPED}}})"
    rf"|\n(?<=[^\n]{{{_LONGEST_WRAPPED}}}\n)"
)


def sentences(text: str, first: int, past: int) -> list[Span]:
    """Of `text[first:past]`, without white space."""
    ends = [found.end() for found in _END.finditer(text, first, past)]
    spans = ((start, text[start:end]) for start, end in pairwise([first, *ends, past]))
    return [(at + len(one) - len(one.lstrip()), at + len(one.rstrip())) for at, one in spans if one.strip()]
