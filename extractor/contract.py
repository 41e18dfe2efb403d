"""How a model marks its answer, and where its output ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from extractor.delimiters import parse_delimiter
from extractor.markers import BOX, parse_block
from extractor.patterns import BLANKS
from extractor.result import RAGExtractorError

COMMON_DELIMITERS = (
    "Answer:",
    "answer is",
    "<answer>...</answer>",
    "\\boxed{...}",
    '"answer":',
    '"final_answer":',
    "Finish[...]",
    "####",
    "...".join(BOX),
)
RUN_ON_LABELS = ("Question:", "Q:", "Problem:", "Context:", "Passage:", "Instruction:", "User:", "Human:")
ABSTENTIONS = (
    "unanswerable",
    "I don't know",
    "I do not know",
    "I cannot answer",
    "cannot be answered",
    "not enough information",
    "no answer",
)

# Delimiters, labels and abstentions are compiled into patterns, in time that grows with their size.
MAX_PHRASES = 64
MAX_PHRASE_LENGTH = 128


@dataclass(frozen=True)
class Contract:
    """Every field has a default that suits any model's text. Lists are kept as tuples."""

    delimiters: Sequence[str] = COMMON_DELIMITERS  # what introduces an answer; a pair is "<a>...</a>"
    stop: Sequence[str] = ()  # the text ends at the earliest of these
    stop_token_ids: Sequence[int] = ()  # or of these, when it is given as token ids
    pick: Literal["first", "last"] = "last"  # which of several answers counts
    require_delimiter: bool = True  # if false, a text with no delimiter is the answer, with status ok
    run_on: Sequence[str] = RUN_ON_LABELS  # after an answer, a line that begins so starts another question
    abstentions: Sequence[str] = ABSTENTIONS  # answers that mean that there is none
    reasoning: Sequence[str] = ()  # formats of reasoning beside the built-in ones, such as "<a>...</a>"

    def __post_init__(self) -> None:
        for name in ("delimiters", "stop", "run_on", "abstentions", "reasoning"):
            object.__setattr__(self, name, _as_tuple(name, getattr(self, name), str))
        object.__setattr__(self, "stop_token_ids", _as_tuple("stop_token_ids", self.stop_token_ids, int))
        for name in ("delimiters", "run_on", "abstentions", "reasoning"):
            _check_phrases(name, getattr(self, name))
        for delimiter in self.delimiters:
            parse_delimiter(delimiter)
        for block in self.reasoning:
            parse_block(block)
        if "" in self.stop:
            raise RAGExtractorError("stop holds an empty string, which would end every text; remove it.")
        if (least := min(self.stop_token_ids, default=0)) < 0:
            raise RAGExtractorError(f"stop_token_ids holds {least}; token ids start at 0.")
        if self.pick not in ("first", "last"):
            raise RAGExtractorError(f'pick is {self.pick!r}; choose "first" or "last".')
        if not isinstance(self.require_delimiter, bool):
            raise RAGExtractorError(f"require_delimiter is {self.require_delimiter!r}; give true or false.")


def _as_tuple(name: str, values: object, kind: type) -> tuple[object, ...]:
    wanted = "a list of strings" if kind is str else "a list of integers"
    if not isinstance(values, list | tuple):
        example = f", such as [{values!r}]" if isinstance(values, kind) else ""
        raise RAGExtractorError(f"{name} is {values!r}; give {wanted}{example}.")
    for value in values:
        if not isinstance(value, kind) or isinstance(value, bool):
            raise RAGExtractorError(f"{name} holds {value!r}; give {wanted}.")
    return tuple(values)


def _check_phrases(name: str, phrases: Sequence[str]) -> None:
    if len(phrases) > MAX_PHRASES:
        raise RAGExtractorError(f"{name} has {len(phrases)} entries; keep at most {MAX_PHRASES}.")
    for phrase in phrases:
        if not phrase.strip(BLANKS):
            raise RAGExtractorError(f"{name} holds {phrase!r}, which has no visible character; remove it.")
        if len(phrase) > MAX_PHRASE_LENGTH:
            raise RAGExtractorError(
                f"{name} has an entry of {len(phrase)} characters; shorten it to at most {MAX_PHRASE_LENGTH}."
            )
