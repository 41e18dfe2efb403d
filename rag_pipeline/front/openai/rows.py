"""One question as the pipeline is asked it, and the way from its places back to the caller's own text."""

from dataclasses import dataclass, replace
from typing import Self

from rag_pipeline.conversation import Conversation

Place = tuple[int, int, int]
_NOWHERE = (-1, -1, -1)


@dataclass(frozen=True, slots=True)
class Row:
    conversation: Conversation
    context: list[str] | None  # None: the index is searched, or the question is the whole prompt
    titles: list[str] | None
    text_starts: list[int] | None = None  # in each passage, where a title was written before it

    @property
    def question(self) -> str:
        return self.conversation.question

    def with_titles_in_text(self) -> Self:
        """For a stored repository that has no input for them."""
        if not (self.context and self.titles):
            return self
        pairs = zip(self.titles, self.context, strict=True)
        headings = [f"{title}: " if title.strip() and text.strip() else "" for title, text in pairs]
        context = [heading + text for heading, text in zip(headings, self.context, strict=True)]
        return replace(self, context=context, titles=None, text_starts=list(map(len, headings)))

    def locate(self, place: Place) -> Place:
        """In a document's text or a message's content. What begins in a title has no place there."""
        index, start, end = place
        shift = self.text_starts[index] if self.text_starts and index >= 0 else 0
        return self.conversation.locate((index, start - shift, end - shift)) if start >= shift else _NOWHERE
