"""Asks labelled questions, and judges the answers. No bad row costs the others theirs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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

    def results(self, questions: Sequence[Question]) -> Iterator[Judged | PipelineError]:
        """In order. A row that fails gives its error. Once the server is lost, so do all that are left."""
        rows, left = ((question, None) for question in questions), len(questions)
        try:
            for _, result in answer_in_order(rows, self._result, self.concurrency):
                yield result
                left -= 1
        except PipelineError as error:
            yield from [error] * left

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
        # Such a contract holds a whole prompt to no threshold, and guesses only if a request asks for 0.
        as_served = (
            question.context is None
            and not self.described.index_id
            and bool(self.described.contract_values.get("acceptance.require_support"))
        )
        try:
            answer = self.answer(question, {} if as_served else self.options)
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
        return replace(judge(question, answer), is_as_served=as_served)
