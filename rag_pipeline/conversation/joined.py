"""Takes apart the passages that a template joined, and reads the headers that it gave them."""

import re
from itertools import islice

from rag_pipeline.conversation.passage import Passage, passage_at, stripped
from rag_pipeline.conversation.records import printed_metadata, read_records
from rag_pipeline.conversation.titles import TITLE_KEYS, title_of

_MOST_CUTS = 1000  # the rest stays one passage, so that a long text keeps under limits.max_passages
_RULE = r"[-=*_]{3,}+[ \t\r]*+"
_NUMBERED = (
    r"(?i:\[?(?:document|doc|passage|source|context|chunk|excerpt) ?[#\[]?\d{1,4}\]?(?::|(?=[ \r]?\n)))"
)
_BREAK = re.compile(
    rf"\n(?:[ \t\r]*+\n)++(?P<rule>[ \t]*+{_RULE}\n)?\s*+|\n{_RULE}\n\s*+(?=\w+: )|\n[ \t]*+(?={_NUMBERED}"
    rf"|\[\d{{1,3}}\] [A-Z])"
)
_LINE_BREAK = re.compile(r"(?<=[^\n]{160})\n\s*+")  # no text is wrapped at this width

_NUMBER = re.compile(rf"{_NUMBERED}\s*+")
_FIELD = re.compile(r"(\w{1,24}(?: name)?): (\{[^\n]{0,4000}+|\S{0,1000}+|[^\n]{0,160}+(?<![a-z]\.))\n\s*+")
_CONTENT = re.compile(r"(?i:content|text|page_content):\s++")
_HEADER_KEYS = {*TITLE_KEYS, "page", "page_label", "page_number", "relevance", "score", "anchor"} - {"name"}

_HEADING = re.compile(r"(?m)^#{1,6} ")
_LEADS_ON = re.compile(
    r"(?s).{0,160}:|[^\n]{0,80}[^\n.!?。\"”)]"
)  # an introduction, or a line that may be a title
_GOES_ON = re.compile(r"[-*+•] |\d{1,3}[.)] |\||```")


def split_passages(text: str, start: int, end: int) -> list[Passage]:
    """A blank line parts two passages, unless that would part a text from its heading, list or table."""
    start, end = stripped(text, start, end)
    if (records := read_records(text, start, end)) is not None:
        return records
    breaks = list(islice(_BREAK.finditer(text, start, end), _MOST_CUTS))
    breaks = breaks or list(islice(_LINE_BREAK.finditer(text, start, end), _MOST_CUTS))
    passages: list[Passage] = []
    title, body = _header(text, start, end)
    is_held, in_code = body > start, False  # a header's or a heading's text runs on to the next header
    for gap in breaks:
        if gap.start() < body:
            continue
        paragraph, start = text[max(start, body) : gap.start()].rstrip(), gap.end()
        in_code ^= paragraph.count("```") % 2 == 1
        is_held |= bool(_HEADING.search(paragraph))
        next_title, next_body = _header(text, start, end)
        is_joined = is_held or _LEADS_ON.fullmatch(paragraph) or _GOES_ON.match(text, start, end)
        if next_body > start or not (is_joined or in_code):
            passages += passage_at(text, body, gap.start(), title)
            title, body, is_held, in_code = next_title, next_body, next_body > start, False
    return passages + passage_at(text, body, end, title)


def _header(text: str, start: int, end: int) -> tuple[str, int]:
    """The title in lines such as "Document 2:" and "file_path: a.pdf", and where the text begins."""
    if number := _NUMBER.match(text, start, end):
        start = number.end()
    metadata: dict[str, str] = {}
    position = start
    while len(metadata) < 32 and not _CONTENT.match(text, position, end):
        if not (line := _FIELD.match(text, position, end)) or line.end() == end or line[1] in metadata:
            break
        metadata |= {line[1]: line[2]}
        if line[2].startswith("{"):
            metadata |= {line[1]: ""} | printed_metadata(line[2])
        # Other fields, such as an author, may hold the answer, so they stay in the passage.
        if position == start and line[1].lower().replace(" ", "_") in _HEADER_KEYS:
            start = line.end()
        position = line.end()
        if line[0].count("\n") > 1:
            break
    content = _CONTENT.match(text, start, end)
    metadata = {key: value for key, value in metadata.items() if key.lower() != "name" or content}
    return title_of(metadata), content.end() if content else start
