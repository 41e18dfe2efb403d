"""How a model marks its answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from extractor.result import RAGExtractorError


@dataclass(frozen=True)
class Contract:
    delimiters: Sequence[str] = ("Answer:", "answer is")
    stop: Sequence[str] = ()
    stop_token_ids: Sequence[int] = ()
    pick: str = "last"
    require_delimiter: bool = True
    abstentions: Sequence[str] = ("unanswerable", "I don't know")

    def __post_init__(self) -> None:
        for name in ("delimiters", "stop", "stop_token_ids", "abstentions"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.pick not in ("first", "last"):
            raise RAGExtractorError(f'pick is {self.pick!r}; choose "first" or "last".')
