"""The windows that BM25 hands to the reranker, and the scores that they have so far."""

from dataclasses import dataclass, field

from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.passages import Passages
from rag_generator.reading.questions import Asked
from rag_generator.reading.ranking import Index


@dataclass(slots=True)
class Shortlist:
    asked: Asked
    room: int  # tokens that the question leaves for passages
    passages: Passages
    index: Index
    texts: set[str]  # of all windows, shortlisted or not
    windows: list[Excerpt] = field(default_factory=list)
    scores: dict[int, float] = field(default_factory=dict)  # by place in `windows`

    @property
    def scored(self) -> list[tuple[Excerpt, float]]:
        return [(self.windows[at], self.scores[at]) for at in sorted(self.scores)]

    def relevance(self, excerpt: Excerpt) -> float:
        """The best score of the windows that it was made from."""
        return max(
            (
                score
                for window, score in self.scored
                if (window.passage, window.place[0]) == (excerpt.passage, excerpt.place[0])
                and -len(window.text) < window.start - excerpt.start < len(excerpt.text)
            ),
            default=min(self.scores.values()),
        )
