"""Passages and questions between XML tags. Prompts are not well-formed XML, and escape nothing."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice

from rag_pipeline.conversation.joined import split_passages
from rag_pipeline.conversation.passage import Passage, passage_at, stripped
from rag_pipeline.conversation.titles import title_of

_MANY = r"(?:retrieved_|search_)?(?:contexts?|documents|docs|passages|sources|results|files|knowledge|notes)"
_ONE = r"document(?:_contents?)?|doc|passage|source(?:_context)?|(?:search_)?result|file|context_?item|chunk"
_QUESTION = r"(?:user_)?(?:question|query)"
_INNER = r"title|file_?name|source_id|url|type|content|text"  # these count only inside another
_TAG = re.compile(
    rf"(?i)<(?P<closes>/)?(?P<name>(?P<many>{_MANY})|{_ONE}|(?P<question>{_QUESTION})|(?P<inner>{_INNER}))"
    r"(?P<attributes> [^<>\n]{0,1000}+)?>"
)
_ATTRIBUTE = re.compile(r"""([\w-]{1,32})=(?:"([^"]*)"|'([^']*)')""")
_DESCRIBES = ("title", "filename", "file_name", "source_id", "url", "type")
_MOST_TAGS, _DEEPEST = 20_000, 8


@dataclass(slots=True)
class Element:
    opener: re.Match[str]
    closer: re.Match[str]
    children: list["Element"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.opener["name"].lower()

    @property
    def is_question(self) -> bool:
        return bool(self.opener["question"])

    @property
    def content(self) -> str:
        return self.opener.string[self.opener.end() : self.closer.start()].strip()

    def passages(self, title: str = "") -> list[Passage]:
        text = self.opener.string
        attributes = _ATTRIBUTE.findall(self.opener["attributes"] or "")
        metadata = {key: double or single for key, double, single in attributes}
        describing = (*_DESCRIBES, "source") if self.name in ("document", "doc") else _DESCRIBES
        metadata |= {child.name: child.content for child in self.children if child.name in describing}
        title = title_of(metadata) or title
        passages, position = [], self.opener.end()
        for child in self.children:
            passages += self._own(text, position, child.opener.start(), title)
            passages += [] if child.name in describing else child.passages(title)
            position = child.closer.end()
        return passages + self._own(text, position, self.closer.start(), title)

    def _own(self, text: str, start: int, end: int, title: str) -> list[Passage]:
        start, end = stripped(text, start, end)
        if text.startswith("<![CDATA[", start, end) and text.endswith("]]>", start, end):
            return passage_at(text, start + len("<![CDATA["), end - len("]]>"), title)
        if self.opener["many"] and not title:
            return split_passages(text, start, end)
        return passage_at(text, start, end, title)


def find_elements(text: str) -> list[Element]:
    """The outermost ones. A tag that instructions only speak of is open or empty, and does not count."""
    unclosed: defaultdict[str, list[re.Match[str]]] = defaultdict(list)
    elements = []
    for tag in islice(_TAG.finditer(text), _MOST_TAGS):
        if not tag["closes"]:
            unclosed[tag["name"].lower()].append(tag)
        elif openers := unclosed[tag["name"].lower()]:
            opener = openers.pop()
            is_spoken_of = opener.end() == tag.start() and text[opener.start() - 1] == " "
            if not is_spoken_of:
                elements.append(Element(opener, tag))
    outermost: list[Element] = []
    around: list[Element] = []
    for element in sorted(elements, key=lambda one: one.opener.start()):
        while around and around[-1].closer.end() <= element.opener.start():
            around.pop()
        is_nested = bool(around) and element.closer.end() <= around[-1].closer.start()
        if (is_nested and len(around) < _DEEPEST) or not (around or element.opener["inner"]):
            (around[-1].children if around else outermost).append(element)
            around.append(element)
    is_sample = bool(outermost) and text.count("```", 0, outermost[0].opener.start()) % 2 == 1
    return [] if is_sample else outermost  # the XML of a passage's own code block
