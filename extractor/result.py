"""What an extraction gives back, and the one error that it raises."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "fallback", "truncated", "no_answer"]


@dataclass(frozen=True, slots=True)
class Extraction:
    """An answer, or the reason why there is none."""

    answer: str | None  # never empty; None exactly when the status is "no_answer"
    status: Status
    method: str  # the rule that found the answer, or why none did
    candidate: int = 0  # the index of the text that was chosen
    span: tuple[int, int] | None = None  # where the answer stands in that text, in code points
    token_span: tuple[int, int] | None = None  # the same in tokens, when token ids were given
    is_guess: bool = False  # found by a fallback rule; a status of "truncated" would hide that
    reasoning_span: tuple[int, int] | None = None  # from the first reasoning's start to the last one's end
    citations: tuple[str, ...] = ()  # the markers that were taken out of the answer, each once


class RAGExtractorError(ValueError):
    """A contract or argument that cannot be used or, in strict mode, a `result` that is not ok."""

    def __init__(self, message: str, result: Extraction | None = None) -> None:
        super().__init__(message)
        self.result = result
