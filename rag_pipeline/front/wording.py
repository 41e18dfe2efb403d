"""Why there is no answer, and how sure one is, for a person who sees nothing else."""

import math

from rag_generator.request import Answer

_REASONS = {
    "abstention": "the model found none in the passages",
    "empty_context": "no passage has any text",
    "low_score": "the model was too unsure of its words",
    "no_passages": "no passages were sent to answer from",
    "nothing_retrieved": "no document has the words of this question",
    "unreadable_input": "the model cannot read this script",
}


def why_no_answer(answer: Answer) -> str:
    """One sentence, without its full stop."""
    method = answer.method.removeprefix("beam_fallback:")
    if method != "low_confidence":
        return f"There is no answer, because {_REASONS.get(method, 'the model wrote none')}"
    what = "token probability, which is not calibrated," if answer.calibrated is False else "confidence"
    least = "too low" if answer.threshold is None else f"under the threshold of {100 * answer.threshold:.3g}%"
    return f"There is no sure answer: the best one's {what} is {percent(answer.confidence or 0)}, {least}"


def how_sure(answer: Answer) -> str:
    if answer.confidence is None:
        return ""
    if answer.calibrated:
        return f"{percent(answer.confidence)} likely to be right"
    unfitted = "not calibrated" if answer.calibrated is False else "perhaps not calibrated"
    return f"Score {percent(answer.confidence)} ({unfitted}, so not a chance of being right)"


def percent(share: float) -> str:
    """Rounded down, so that it never seems to reach a threshold that it missed."""
    return f"{min(math.floor(100 * share), 99)}%"
