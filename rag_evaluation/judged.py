"""One answer, held to its question's labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question
from rag_evaluation.scoring import exact_match, holds_answer, token_f1
from rag_generator.request import Answer


@dataclass(frozen=True, slots=True)
class Judged:
    question: Question
    answer: Answer
    is_right: bool  # a refusal is, where the question is unanswerable
    f1: float  # from 0 to 1
    is_exact: bool
    passages: tuple[str, ...]  # that `source` counts in: the question's own, or those from the index
    answering_passages: tuple[int, ...]
    document_retrieved: bool | None  # None where no index was searched, or the file names no document
    is_as_served: bool = False  # the contract's threshold does not apply to this row

    @property
    def is_answerable(self) -> bool:
        return bool(self.question.answers)

    @property
    def is_given(self) -> bool:
        return bool(self.answer.text_output)

    @property
    def passage_read(self) -> bool | None:
        """None where no passage is known to answer, or the repository does not say what it read."""
        if not self.answering_passages or self.answer.passages_read is None:
            return None
        return not set(self.answering_passages).isdisjoint(self.answer.passages_read)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.question.id,
            "place": self.question.place,
            "text_output": self.answer.text_output,
            "status": self.answer.status,
            "confidence": self.answer.confidence,
            "f1": 100 * self.f1,
            "right": self.is_right,
            "passage_read": self.passage_read,
            "kind": self.question.kind,
            "quote": self.answer.quote,
            "document": self.answer.document,
            "document_retrieved": self.document_retrieved,
        }


def judge(question: Question, answer: Answer) -> Judged:
    text, answers = answer.text_output, question.answers or ()
    retrieved = [json.loads(passage) for passage in answer.retrieved or ()]
    passages = question.context or tuple(passage["text"] for passage in retrieved)
    found = None
    if question.context is None and answer.index_id and question.document and answers:
        found = any(_names(question.document, passage["document"]) for passage in retrieved)
    return Judged(
        question,
        answer,
        is_right(question, text, answer.quote or ""),
        token_f1(text, answers),
        bool(exact_match(text, answers)),
        passages,
        _answering_passages(question, passages),
        found,
    )


def _names(label: str, document: str) -> bool:
    """A label may start at another folder than the index does, and may leave out the extension."""
    wanted, path = PurePosixPath(label.replace("\\", "/")).parts, PurePosixPath(document)
    return any(
        all(a == b for a, b in zip(reversed(wanted), reversed(form.parts), strict=False))
        for form in (path, path.with_suffix(""))
    )


def _answering_passages(question: Question, passages: Sequence[str]) -> tuple[int, ...]:
    """Those that hold an answer's words. Where the file marks gold passages, only they can count."""
    if not question.answers:
        return ()
    quotable = [answer for answer in question.answers if not exact_match(answer, ("yes", "no"))]
    candidates = question.gold or range(len(passages))
    holding = tuple(index for index in candidates if holds_answer(passages[index], quotable))
    return holding or question.gold or ()
