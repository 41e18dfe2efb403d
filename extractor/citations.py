"""Tells a citation marker, as in "twelve weeks [2]", from an index or a list, as in "a[2]"."""

import regex

from extractor.patterns import END, Pattern

_NUMBER = r"[1-9]\d{0,2}"
_NUMBERS = rf"{_NUMBER}(?:(?:, ?|[-–]){_NUMBER}){{0,15}}"
_NAME = r"(?i:doc(?:ument)?|source|passage|ref|cit(?:e|ation))[:_]? ?"
# Chat products write a mark between private-use characters, which JSON may escape and copying may lose.
_PRIVATE = r"(?:[\ue000-\uf8ff]|\\u[eE]20[0-2])"
_TURN = r"turn\d{1,3}[a-z]{1,12}\d{1,3}"
_HIDDEN = (
    rf"(?:\ue200|\\u[eE]200)[^\ue200\ue201\n]{{0,400}}?(?:\ue201|\\u[eE]201|(?=[\ue200\n])|{END})"
    rf"|{_PRIVATE}(?:(?:file)?cite|\d{{1,3}})(?:{_PRIVATE}[\w:,†-]{{1,64}}){{0,16}}{_PRIVATE}"
    rf"|{_PRIVATE}{_TURN}|(?:file)?cite(?:{_TURN}){{1,16}}"
    r"|:contentReference\[oaicite:\d{1,3}\]\{index=\d{1,3}\}"
)
_NAMED = (
    r"【(?:[^【】†\n]{1,32}†[^【】\n]{0,128}|\d{1,3})】"
    rf"|\[(?:\^\w{{1,16}}|{_NAME}(?:0|{_NUMBERS}))\]"
)
_MARKER = rf"(?:{_HIDDEN}|{_NAMED}|\[{_NUMBERS}\]|\[\[{_NUMBER}\]\])(?:\(https?://[^\s()]{{1,256}}\))?"

# These are short, since every contract compiles them.
HIDDEN_MAY_BEGIN = rf" ?(?:{_PRIVATE}|(?:file)?citeturn|:contentRef)"
MAY_BEGIN = rf"{HIDDEN_MAY_BEGIN}| ?(?:【|\[(?=[\[^\d]|(?i:doc|sou|pas|ref|cit)))"
MARKER = Pattern(f" ?{_MARKER}")
NEXT_MARKER = Pattern(f",? ?{_MARKER}")

_IS_HIDDEN = regex.compile(rf" ?(?:{_HIDDEN})")
_SHOWN = regex.compile(r"""(,? ?)\ue200(?:entity\ue202\["[^"]*", ?"([^"]+)|url\ue202([^\ue201\ue202]+))""")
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
    if _IS_HIDDEN.match(marker):
        return True
    if not before.strip():
        return False
    if _IS_NAMED.match(marker):
        return True
    if not _PROSE.match(before) or _CODE.search(before):
        return False
    return not (_BEFORE_A_LIST if marker.startswith(" ") else _SUBSCRIPTED).match(before)


def shown_words(marker: str) -> str:
    """What a reader sees in place of a mark that stands for a name or a link. A citation shows nothing."""
    shown = _SHOWN.match(marker)
    return shown[1] + (shown[2] or shown[3]) if shown else ""
