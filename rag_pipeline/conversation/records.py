"""Passages in JSON, as tools return them, or in Python's `repr`, as a chain prints a list of Documents."""

import re
import sys
from dataclasses import dataclass, field

from rag_pipeline.conversation.passage import Passage
from rag_pipeline.conversation.titles import title_of

_BEGINS = re.compile(r"""(?:\[\s*)?(?:\{\s*["']|\(?Document\()|\[\s*["'\]]""")
_STRING = r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
_TOKEN = re.compile(
    rf"""(?:\b(?P<name>\w{{1,32}})(?:=|: )"""
    rf"""|["'](?P<key>[\w ]{{1,32}})["']\s{{0,8}}:\s{{0,8}})?(?P<string>{_STRING})"""
    r"|(?P<open>[\[{(])|[\]})]"
)
_HEX = "[0-9a-fA-F]"
_ESCAPE = re.compile(
    rf"\\u([dD][89abAB]{_HEX}{{2}})\\u([dD][c-fC-F]{_HEX}{{2}})|\\(x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|.)"
)
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "b": "\b"}
_TEXT_KEYS = {
    "text",
    "content",
    "page_content",
    "pagecontent",
    "snippet",
    "body",
    "passage",
    "chunk",
    "excerpt",
}
_LEAST_WORDS = 4  # of a text with no key. Shorter ones are tags and ids.


@dataclass(slots=True)
class _Record:
    texts: list[Passage] = field(default_factory=list)
    metadata: dict[str, str] = field(default_factory=dict)


def read_records(text: str, start: int, end: int) -> list[Passage] | None:
    """None where the span is not a list of documents. Other JSON is best read as it stands."""
    if not _BEGINS.match(text, start, end) or text[end - 1] not in "]})":
        return None
    passages, _ = _scan(text, start, end)
    return [one for one in passages if one.text.strip()] if passages or text[start:end] == "[]" else None


def printed_metadata(text: str) -> dict[str, str]:
    """The texts of a printed dictionary, by key."""
    return _scan(text, 0, len(text))[1]


def _scan(text: str, start: int, end: int) -> tuple[list[Passage], dict[str, str]]:
    """The passages, and the metadata that belongs to none of them."""
    passages: list[Passage] = []
    records = [_Record()]
    for token in _TOKEN.finditer(text, start, end):
        if token["open"]:
            records.append(_Record())
        elif token["string"]:
            key = (token["name"] or token["key"] or "").lower()
            value = _decoded(token["string"][1:-1], token.start("string") + 1)
            if key in _TEXT_KEYS or (not key and len(value.text.split(None, _LEAST_WORDS)) >= _LEAST_WORDS):
                records[-1].texts.append(value)
            else:
                records[-1].metadata[key] = value.text
        elif len(records) > 1:
            record = records.pop()
            if record.texts:
                title = title_of(record.metadata)
                passages += (one._replace(title=title) for one in record.texts)
            else:  # a document's nested metadata
                records[-1].metadata.update((k, v) for k, v in list(record.metadata.items())[:64])
    return passages, records[0].metadata


def _decoded(literal: str, start: int) -> Passage:
    escapes: list[tuple[int, int]] = []

    def character(escape: re.Match[str]) -> str:
        longer = escapes[-1][1] if escapes else 0
        escapes.append((escape.start() - longer, longer + len(escape[0]) - 1))
        if escape[1]:
            return bytes.fromhex(escape[1] + escape[2]).decode("utf-16-be")
        if len(escape[3]) == 1:
            return _CONTROLS.get(escape[3], escape[3])
        code = int(escape[3][1:], 16)
        return "\ufffd" if code > sys.maxunicode or 0xD800 <= code <= 0xDFFF else chr(code)

    return Passage(_ESCAPE.sub(character, literal), start, "", tuple(escapes))
