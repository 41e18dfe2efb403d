"""Tells a citation marker, as in "twelve weeks [2]", from an index or a list, as in "a[2]"."""

import regex

from extractor.patterns import Pattern

_NUMBER = r"[1-9]\d{0,2}"
_NUMBERS = rf"{_NUMBER}(?:(?:, ?|[-–]){_NUMBER}){{0,15}}"
_NAME = r"(?i:doc(?:ument)?|source|passage|ref|cit(?:e|ation))[:_]? ?"
_NAMED = (
    r"【(?:[^【】†\n]{1,32}†[^【】\n]{0,128}|\d{1,3})】"
    rf"|\[(?:\^\w{{1,16}}|{_NAME}(?:0|{_NUMBERS}))\]"
)
_MARKER = rf"(?:{_NAMED}|\[{_NUMBERS}\]|\[\[{_NUMBER}\]\])(?:\(https?://[^\s()]{{1,256}}\))?"

MAY_BEGIN = r" ?(?:【|\[(?=[\[^\d]|(?i:doc|sou|pas|ref|cit)))"  # short, since every contract compiles it
MARKER = Pattern(f" ?{_MARKER}")
NEXT_MARKER = Pattern(f",? ?{_MARKER}")

_IS_NAMED = regex.compile(rf" ?(?:{_NAMED})")

# These look at the answer before a marker, from its end.
_PROSE = regex.compile(r"""(?r)(?:[\p{L}\p{M}\d%°.!?。।"”’)*]|\p{L}[,;])""")
_CODE = regex.compile(r"[=\[{`]")
_BEFORE_A_LIST = regex.compile(
    r"(?ri)\b(?:is|are|be|of|to|in|on|and|or|not|returns?|gives?|equals?|"
    r"list|array|vector|interval|range|shape|index|output|result)"
)
_SUBSCRIPTED = regex.compile(
    r"(?r)(?:\b[a-zA-Z]{1,2}\d?|[a-zA-Z][_.]\w+|\b[a-z]+[A-Z]\w*|\w\([^()]*\)|^[a-z]+\d?|[$@]\w+"
    r"|\b(?:arr|array|list|lst|nums|args|argv|items|values|data|rows?|cols?|matrix|grid|buf|str|result))"
)


def is_citation(before: str, marker: str) -> bool:
    """`before` is the end of the answer so far. When in doubt, the answer keeps its text."""
    if not before.strip():
        return False
    if _IS_NAMED.match(marker):
        return True
    if not _PROSE.match(before) or _CODE.search(before):
        return False
    return not (_BEFORE_A_LIST if marker.startswith(" ") else _SUBSCRIPTED).match(before)
