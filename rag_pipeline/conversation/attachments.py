"""Whole files that a chat client pastes into one fenced block, each under its name, as LibreChat does."""

import re
from itertools import islice
from typing import NamedTuple

from rag_pipeline.conversation.passage import Passage, passage_at
from rag_pipeline.conversation.titles import title_of

_NAME = re.compile(
    r"(?:(?P<first>Attached document\(s\):\n```md\n?)|\n---\n\n)"
    r'# "(?P<name>[^\n]{1,300})"(?: \(truncated\))?\n'
)
_MOST_FILES = 1000


class Attachments(NamedTuple):
    start: int
    end: int
    passages: list[Passage]


def find_attachments(text: str) -> Attachments | None:
    names = list(islice(_NAME.finditer(text, max(0, text.find("Attached document(s):"))), _MOST_FILES))
    if not names or not names[0]["first"] or (fence := text.rfind("\n```", names[-1].end() - 1)) < 0:
        return None
    ends = [*(name.start() for name in names[1:]), fence]
    passages = [
        passage
        for name, end in zip(names, ends, strict=True)
        for passage in passage_at(text, name.end(), end, title_of({"file": name["name"]}))
    ]
    return Attachments(names[0].start(), fence + len("\n```"), passages)
