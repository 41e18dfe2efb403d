"""Asks labelled questions, and judges the answers. No bad row costs the others theirs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from rag_evaluation.judged import Judged, judge
from rag_evaluation.questions import Question
from rag_generator.errors import BadInputError, PipelineError, UnavailableError
from rag_generator.request import Answer
from rag_pipeline.batch.answering import answer_in_order
from rag_pipeline.rollout.description import Description

_FAILURES_SHOWN = 20
_SPARE_TOKENS = 16  # for the end token and the least room that a question must leave


@dataclass(frozen=True, slots=True)
class JudgedRun:
    answer: Callable[[Question, Mapping[str, float]], Answer]
    described: Description
    options: Mapping[str, float]
    concurrency: int

    def check(self, questions: Sequence[Question]) -> None:
        """Names every row that is over the bundle's limits, before the model is put to work."""
        rows = ((question, None) for question in questions)
        faults = [fault for _, fault in answer_in_order(rows, self._fault, self.concurrency) if fault]
        if faults:
            count = f"{len(faults)} of {len(questions)} rows cannot be answered, so none was asked."
            raise BadInputError("\n".join([count, *faults[:_FAILURES_SHOWN]]))

    def results(self, questions: Sequence[Question]) -> Iterable[Judged | PipelineError]:
        """In order. A row that the server refuses or fails on gives its error."""
        rows = ((question, None) for question in questions)
        return (result for _, result in answer_in_order(rows, self._result, self.concurrency))

    def _fault(self, question: Question) -> str:
        """Only the server counts tokens, and it does so at once for a question with no passages."""
        limit, passages = self.described.limit, question.context or ()
        size = sum(len(text.encode()) for text in (question.question, *passages, *(question.titles or ())))
        if size <= limit("max_text_bytes") and len(passages) <= limit("max_passages"):
            prompt = self.described.contract_values["prompt.template"] + question.question
            if len(prompt.encode()) + _SPARE_TOKENS <= limit("max_input_tokens"):  # a token takes a byte
                return ""
            if isinstance(self._result(replace(question, context=(), titles=None, gold=None)), Judged):
                return ""
        result = self._result(question)
        return "" if isinstance(result, Judged) else str(result)

    def _result(self, question: Question) -> Judged | PipelineError:
        try:
            answer = self.answer(question, self.options)
        except PipelineError as error:
            if error.exit_status == UnavailableError.exit_status:  # no fault of this row
                raise
            return error
        for what, first, other in (
            ("bundles", self.described.manifest.bundle_id, answer.bundle_id),
            ("indexes", self.described.index_id, answer.index_id),
        ):
            if first and other and first != other:
                raise UnavailableError(
                    f"Two {what} answer at that address: {first[:12]} and {other[:12]}. "
                    "Name one replica, or wait until the rollout is over."
                )
        return judge(question, answer)
