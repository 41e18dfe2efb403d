"""Markdown and plain text, which keep their own words and lines."""

import re

from rag_documents.document import Document
from rag_documents.text import decode

_FRONT_MATTER = re.compile(r"(---|\+\+\+) *\n(?P<fields>[\w-]+ *[:=].*\n(?:.*\n){0,200}?)\1 *$", re.MULTILINE)
_TITLE = re.compile(r"""^title *[:=] *["']?(\w.*?)["']? *$""", re.MULTILINE)
# A heading of plain text or reStructuredText. Markdown would take its tildes for the start of code.
_UNDERLINED = re.compile(r"\n\n([^\s`~].*)\n(~{5,}|\^{5,}|\*{5,})$", re.MULTILINE)
_EMBEDDED_FILE = re.compile(r"data:[\w.+/-]{1,100};base64,[\w+/=]{100,}")


def text_of(data: bytes, encoding: str | None) -> str:
    """With LF line ends and plain spaces, and without NUL padding, terminal colours or DOS's last Ctrl-Z."""
    text = re.sub(r"\x1b\[[\d;]*m", "", re.sub(r"\r\n?", "\n", decode(data, encoding)))
    return text.replace("\xa0", " ").replace("\0", "").removesuffix("\x1a")


def read(data: bytes, encoding: str | None) -> Document:
    return document_of(text_of(data, encoding))


def document_of(text: str) -> Document:
    text, title = _UNDERLINED.sub(_as_heading, _EMBEDDED_FILE.sub("data:", text)), None
    if front := _FRONT_MATTER.match(text):  # its fields stay, as a paragraph: one may be an answer
        text, title = f"\n{front['fields']}{text[front.end() :]}", _TITLE.search(front["fields"])
    return Document(text, "line", range(1, text.count("\n") + 2), title[1] if title else "")


def _as_heading(found: re.Match[str]) -> str:
    words, rule = found.groups()
    return f"\n\n{words}\n{'-' * len(rule)}" if len(words) == len(rule) else found[0]
