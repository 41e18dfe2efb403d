"""The whole pipeline's gate: how many right answers INT8 loses against FP32, and whether that is too many."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from rag_evaluation import question_sets
from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question
from rag_evaluation.scoring import token_f1
from rag_generator.bundle.manifest import Accuracy
from rag_generator.errors import BundleError
from rag_generator.request import Answer

# The default limit is an allowance plus a margin for chance, since on few questions one changed answer is
# many points. Without answers every change counts as a loss, even one for the better, so more is allowed.
ALLOWANCE = 2.0
UNLABELLED_ALLOWANCE = 10.0
STANDARD_ERRORS = 2
_LEAST_TELLING_F1 = 20.0
REMEDY = (
    "Calibrate on questions like yours with --calibration, build with --precision fp32, "
    "or accept the loss with a --max-loss"
)


def measure(
    questions: Sequence[Question], fp32: Sequence[Answer], int8: Sequence[Answer], max_loss: float | None
) -> Accuracy:
    """Judge both precisions' answers. A `max_loss` is the limit exactly; None takes the default."""
    before, fp32_f1 = zip(*map(_judged, questions, fp32, fp32), strict=True)
    after, int8_f1 = zip(*map(_judged, questions, int8, fp32), strict=True)
    same = [a.text_output == b.text_output for _, a, b in zip(questions, fp32, int8, strict=True)]
    losses = [first - second for first, second in zip(before, after, strict=True)]
    error = statistics.stdev(losses) / math.sqrt(len(losses)) if len(losses) > 1 else 0.0
    allowance = statistics.fmean(UNLABELLED_ALLOWANCE if q.answers is None else ALLOWANCE for q in questions)
    return Accuracy(
        questions=len(questions),
        data_sha256=question_sets.digest(questions, with_answers=True),
        unlabelled=sum(question.answers is None for question in questions),
        fp32_f1=round(statistics.fmean(fp32_f1), 2),
        int8_f1=round(statistics.fmean(int8_f1), 2),
        same_answer=round(statistics.fmean(same), 4),
        loss=round(statistics.fmean(losses), 2),
        standard_error=round(error, 2),
        max_loss=round(allowance + STANDARD_ERRORS * error, 2) if max_loss is None else max_loss,
    )


def _judged(question: Question, answer: Answer, in_fp32: Answer) -> tuple[float, float]:
    """Whether it is right, and its F1, both out of 100."""
    text, reference = answer.text_output, in_fp32.text_output
    if question.answers is None:
        if text == reference:
            return 100.0, 100.0
        question = replace(question, answers=(reference,) if reference else ())
    return 100.0 * is_right(question, text, answer.quote or ""), 100 * token_f1(text, question.answers or ())


def summary(accuracy: Accuracy) -> str:
    text = (
        f"Accuracy on {accuracy.questions} questions: F1 {accuracy.fp32_f1:.1f} in FP32 and "
        f"{accuracy.int8_f1:.1f} in INT8. INT8 loses {accuracy.loss:.1f} points of right answers "
        f"(limit {accuracy.max_loss:.1f}), and gives the same answer on {accuracy.same_answer:.0%}."
    )
    if accuracy.unlabelled:
        text += f" {accuracy.unlabelled} have no answers, so FP32's count as right."
    if accuracy.fp32_f1 < _LEAST_TELLING_F1:
        text += (
            " Warning: even FP32 answers few of them, so the gate says little. Check that the contract's "
            "template suits this model, and give --eval questions of the kind it is for."
        )
    return text


def enforce(accuracy: Accuracy) -> None:
    if accuracy.loss > accuracy.max_loss:
        raise BundleError(
            f"The accuracy gate failed: INT8 loses {accuracy.loss:g} points of right answers against FP32, "
            f"past the limit of {accuracy.max_loss:g}, so nothing was replaced. {REMEDY}."
        )
