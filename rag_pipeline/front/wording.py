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
    "unspellable": "the model cannot write some of its letters",
}


def why_no_answer(answer: Answer) -> str:
    """One sentence, without its full stop."""
    method = answer.method.removeprefix("beam_fallback:")
    if method != "low_confidence":
        return f"There is no answer, because {_REASONS.get(method, 'the model wrote none')}"
    figure = percent(answer.confidence or 0)
    if answer.calibrated:
        best = f"the best one is {figure} likely to be right"
    else:
        best = f"the best one has a score of {figure} ({_unfitted(answer)})"
    if answer.threshold is None:
        return f"There is no sure answer: {best}, which is too low"
    least = math.ceil(round(100 * answer.threshold, 4))  # as a float32, 0.3 is a little more than 0.3
    return f"There is no sure answer: {best}, under the threshold of {least}%"


def refusal_of(answer: Answer) -> str | None:
    """It is also a reply's text, since most clients show nothing else. By its ending, `conversation`
    knows it for no answer when it comes back in a later request."""
    return f"{why_no_answer(answer)} ({answer.method})." if answer.status == "no_answer" else None


def how_sure(answer: Answer) -> str:
    if answer.confidence is None:
        return ""
    if answer.calibrated:
        return f"{percent(answer.confidence)} likely to be right"
    return f"Score {percent(answer.confidence)} ({_unfitted(answer)}, so it may overstate how sure this is)"


def _unfitted(answer: Answer) -> str:
    """A stored repository may lack the output that says."""
    return "not calibrated" if answer.calibrated is False else "perhaps not calibrated"


def percent(share: float) -> str:
    """Rounded down, so that it never seems to reach a threshold that it missed."""
    return f"{min(math.floor(100 * share), 99)}%"
