"""One answer, held to its question's labels."""

from dataclasses import dataclass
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
    answering_passages: tuple[int, ...]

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
        }


def judge(question: Question, answer: Answer) -> Judged:
    text, answers = answer.text_output, question.answers or ()
    exact = bool(exact_match(text, answers))
    right = is_right(question, text)
    return Judged(question, answer, right, token_f1(text, answers), exact, _answering_passages(question))


def _answering_passages(question: Question) -> tuple[int, ...]:
    """Those that hold an answer's words. Where the file marks gold passages, only they can count."""
    if not question.answers:
        return ()
    passages = question.context or ()
    quotable = [answer for answer in question.answers if not exact_match(answer, ("yes", "no"))]
    candidates = question.gold or range(len(passages))
    holding = tuple(index for index in candidates if holds_answer(passages[index], quotable))
    return holding or question.gold or ()
