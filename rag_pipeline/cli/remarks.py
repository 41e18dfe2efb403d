"""What `ask` says of one answer on stderr: its quotation and place, how sure it is, or why there is none."""

import math
from collections.abc import Iterator

from rag_generator.request import NOT_SCORED, Answer

_WHY_NONE = {
    "abstention": "the model found none in the passages",
    "empty_context": "the passages are empty",
    "low_score": "the model was too unsure",
    "no_passages": "no passages were sent. Give --context PATH, or index a folder with `rag-pipeline index`",
    "nothing_retrieved": "no document shares a word with the question",
    "unreadable_input": "the model cannot read the script that the text is in",
    "unspellable": "the model cannot write some of its letters",
}
_WHY_A_GUESS = {
    "no_passages": "the prompt does not hold it",
    "unspellable": "the model cannot write some of its letters",
    "unsupported": "the passages do not hold it",
    "partial_list": "it may be only a part of what was asked for",
}


def remarks(answer: Answer, had_passages: bool) -> Iterator[str]:
    """`answer` has its `document`, `location`, `threshold` and `calibrated`, wherever they came from."""
    method = answer.method.removeprefix("beam_fallback:")
    place = f"{answer.document}, {answer.location}" if answer.document else ""
    # Rounded apart, so that a confidence never seems to reach a threshold that it missed.
    sure = f"{math.floor(100 * (answer.confidence or 0)) / 100:.2f}"
    least = f"{math.ceil(round(100 * (answer.threshold or 0), 3)) / 100:.2f}"
    if method == "low_confidence":
        yield (
            f"No answer: the model's answer was withheld, since its confidence of {sure} is under the "
            f"threshold of {least} ({answer.method}). To see it, pass --min-confidence 0."
        )
    elif answer.status == "no_answer":
        yield f"No answer: {_WHY_NONE.get(method, 'the model wrote none')} ({answer.method})."
    elif answer.status == "truncated":
        yield "The answer may be cut off; allow more with --max-tokens."
    elif answer.status == "fallback":
        why = _WHY_A_GUESS.get(method, "the model wrote no delimiter")
        yield f"This is a guess: {why} ({answer.method})."

    is_given = answer.status != "no_answer"
    has_confidence = answer.confidence is not None and (is_given or method == "low_confidence")
    beside = f" Confidence {sure}." if is_given and has_confidence else ""
    if place and not is_given:
        yield f"The likeliest place is {place}:"
    is_own_quotation = is_given and answer.answer_type == "passage"
    if place and answer.quote and not is_own_quotation:
        yield from (f"> {line}".rstrip() for line in answer.quote.splitlines())
    if place and is_given:
        yield f"{'The likeliest place is' if method == 'unsupported' else 'Quoted from'} {place}.{beside}"
    elif not had_passages and (is_given or method != "no_passages"):
        yield f"No passages were sent, so the model had only the prompt and its memory.{beside}"
    elif is_given:
        yield f"These words are not a quotation from the passages.{beside}"
    if has_confidence and not answer.calibrated:
        yield "The confidence was not fitted: it is the tokens' probability, and no chance of being right."
    # With a reranker, reading only the best few windows is the design.
    is_reranked = any(score > NOT_SCORED for score in answer.passage_scores or ())
    if answer.input_truncated and not is_reranked:
        yield "The input was longer than the model reads, so part of it was left out."
