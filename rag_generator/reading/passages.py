"""A request's passages -> windows, each under its title and headings."""

from collections.abc import Iterator, Sequence

from rag_generator.characters import is_blank
from rag_generator.reading.blocks import is_markdown
from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.html_text import Cell
from rag_generator.reading.sections import markdown_windows, title_line
from rag_generator.reading.tables import heads_in
from rag_generator.reading.windows import windows

_LONGEST_TITLE = 240  # characters that are read, since a title is read again with each window


class Passages:
    def __init__(self, context: Sequence[str], titles: Sequence[str], reads_markdown: bool) -> None:
        self._context, self._reads_markdown = context, reads_markdown
        named = {at: " ".join(title[:_LONGEST_TITLE].split()) for at, title in enumerate(titles)}
        self.whole = {
            at: Excerpt(at, len(text) - len(text.lstrip()), text.strip(), named.get(at, ""))
            for at, text in enumerate(context)
            if not is_blank(text)
        }

    @property
    def has_structure(self) -> bool:
        return self._reads_markdown and any(is_markdown(one.text) for one in self.whole.values())

    def windows(self, with_targets: bool) -> Iterator[Excerpt | None]:
        """None is a pause. `with_targets` keeps the targets of links."""
        # By document and number of columns. Where two tables fit, the rows of a later chunk get neither.
        heads: dict[str, dict[int, list[Cell]]] = {}
        for passage in self.whole.values() if self._reads_markdown else ():
            known = heads.setdefault(_document(passage), {})
            for head in heads_in(passage.text):
                known[len(head)] = head if known.get(len(head), head) == head else []
                yield None
        for at, passage in self.whole.items():
            if self._reads_markdown and is_markdown(passage.text):
                known = heads[_document(passage)]
                yield from markdown_windows(at, self._context[at], passage.heading, known, with_targets)
            else:
                yield from windows(passage)


def _document(passage: Excerpt) -> str:
    return passage.heading or title_line(passage.text)
