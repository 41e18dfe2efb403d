"""Mends text as PDFs give it, for the model and the ranking. Citations point into the original."""

import regex

# A word that a line's end has broken: "trea-" and, on the next line, "surer".
LINE_END_HYPHEN = regex.compile(
    r"(?<=\p{L}\p{Ll})[-\u2010][ \t]{0,8}\r?\n[ \t]{0,32}(?=\p{Ll}{2})"
    r"|(?<=\p{Lu}{2})[-\u2010][ \t]{0,8}\r?\n[ \t]{0,32}(?=\p{Lu}{2})"
)
_SOFT_HYPHEN = regex.compile(r"\xad(?:[ \t]{0,8}\r?\n[ \t]{0,32})?")
_LIGATURES = str.maketrans(dict(zip("ﬀﬁﬂﬃﬄﬅﬆ", ("ff", "fi", "fl", "ffi", "ffl", "st", "st"), strict=True)))
_WORD_START, _WORD_END = regex.compile(r"(?r)\p{L}{1,40}"), regex.compile(r"\p{L}{1,40}")


def mended(text: str) -> str:
    if not text.isascii():
        text = _SOFT_HYPHEN.sub("", text.translate(_LIGATURES))
    return LINE_END_HYPHEN.sub("", text) if "\n" in text else text


def searchable(text: str) -> str:
    """`mended`, and then each broken word's halves, since "fire-" and "proof" may have been two words."""
    breaks = LINE_END_HYPHEN.finditer(text) if "\n" in text else ()
    halves = [
        half.group()
        for found in breaks
        for half in (_WORD_START.match(text, 0, found.start()), _WORD_END.match(text, found.end()))
        if half
    ]
    return " ".join([mended(text), *halves])


def tidied(question: str) -> str:
    """A search query, written as the questions were that the model learnt from."""
    return question[:1].upper() + question[1:] + ("?" if question[-1:].isalnum() else "")
