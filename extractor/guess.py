"""The guess for a text with no delimiter of any known kind."""

import regex

from extractor.markers import SPECIAL_TOKEN

_PARAGRAPH = regex.compile(r"\S(?:[^\n]++|\n(?![ \t\r]*+\n))*+")
_RECITED = regex.compile(r"(?i:context|passage|document|question|q)s?:")
_TRAILER = regex.compile(rf"(?r)(?:\s|</(?i:answer)>|{SPECIAL_TOKEN})*+")
_LAST_LINE = regex.compile(r"(?r)[^\n]+")

_NUMBER = r"[-+−]?[$€£]?\d[\d,]*+(?:[./]\d++)?(?: ?[x×*] ?10\^\S{1,6}\d?)?"
_VALUE = (
    rf"(?:{_NUMBER}(?: ?(?!units)[\p{{L}}%°][\w/^°]{{0,11}})?|\[[^\[\]\n]{{1,200}}\]|(?i:true|false|yes|no))"
)
_OPTION = r"(?<![\w'’.])(\(?[A-J]\)?|\([a-e]\))"
_STATED_VALUE = regex.compile(
    rf"(?:\b(?:is|are|be|equals)(?: approximately| about)?:?|[=≈])\s++[$*]{{0,2}}({_VALUE})[$*]{{0,2}}"
    r"(?: units)?(?=[.,](?!\d)|\Z)"
)
_CLOSING_OPTION = regex.compile(rf"(?r){_OPTION}[$*]{{0,2}}\.?|^(\(?[A-J]\) [^\n]+)", regex.MULTILINE)
_OPENING_VERDICT = regex.compile(r"(?i:yes|no|true|false)(?=[,.]\s)|\(?[A-J]\)(?= [^\n]+\Z)")
_SENTENCE_END = regex.compile(r"[.!?](?=\s+\p{Lu})|\n")
_EXPLAINS = regex.compile(r"\W*+(?:This is because|Because|This means|The reason) ")
_NAMED_OPTION = regex.compile(r"(?<![\w)])\(([A-J])\)|\b(?i:option|choice) \(?([A-J])\b")
_REACH = 400  # a value is looked for in this many characters at either end


def guess(text: str) -> tuple[int, int, str]:
    """The start and end of the likeliest answer in `text`, and the name of the rule."""
    trailer = _TRAILER.match(text)
    end = trailer.start() if trailer else len(text)
    paragraphs = _PARAGRAPH.finditer(text, 0, end)
    first = next(paragraphs, None)
    if not first:
        return 0, 0, "first_paragraph"
    if _RECITED.match(first[0]):
        # What follows a recited passage or question is the reply to it.
        reply = next((paragraph for paragraph in paragraphs if not _RECITED.match(paragraph[0])), None)
        return (*(reply or _LAST_LINE.search(text, 0, end) or first).span(), "first_paragraph")
    if verdict := _OPENING_VERDICT.match(text, first.start(), end):
        return (*verdict.span(), "opening_verdict")
    if option := _CLOSING_OPTION.match(text, max(0, end - _REACH), end):
        return (*option.span(option.lastindex or 0), "stated_value")
    if option := _only_option(text, end):
        return (*option.span(option.lastindex or 0), "stated_value")
    if value := _stated_value(text, end):
        return (*value.span(1), "stated_value")
    return (*first.span(), "first_paragraph")


def _last_sentence(text: str, end: int) -> int:
    start = max(0, end - _REACH)
    return max((found.start() for found in _SENTENCE_END.finditer(text, start, end)), default=start)


def _only_option(text: str, end: int) -> regex.Match[str] | None:
    """The option that the last sentence names, if it names just one."""
    options = list(_NAMED_OPTION.finditer(text, _last_sentence(text, end), end))
    return options[0] if len({option[option.lastindex or 0] for option in options}) == 1 else None


def _stated_value(text: str, end: int) -> regex.Match[str] | None:
    """A model states its result in its last sentence or, if it explains afterwards, in its first."""
    last_sentence = _last_sentence(text, end)
    values = list(_STATED_VALUE.finditer(text, max(0, end - _REACH), end))
    if values and values[-1].end() > last_sentence and not _EXPLAINS.match(text, last_sentence):
        return values[-1]
    first_sentence = _SENTENCE_END.search(text, 0, min(end, _REACH))
    return first_sentence and _STATED_VALUE.search(text, 0, first_sentence.end())
