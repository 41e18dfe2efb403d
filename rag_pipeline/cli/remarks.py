"""What `ask` says of one answer on stderr: where it is from, how sure it is, or why there is none."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rag_generator.request import Answer

_WHY_NONE = {
    "empty_context": "the passages are empty",
    "unreadable_input": "the model cannot read the script that the text is in",
    "low_score": "the model was too unsure",
    "abstention": "the model found none in the passages",
}


def remarks(
    answer: Answer, files: Sequence[Path], passages: Sequence[str], min_confidence: float | None
) -> Iterator[str]:
    """`min_confidence` is None where the bundle's own applied."""
    passage, start, _ = answer.source
    method = answer.method.removeprefix("beam_fallback:")
    # Rounded down, so that it never seems to reach a threshold that it missed.
    sure = None if answer.confidence is None else f"{math.floor(100 * answer.confidence) / 100:.2f}"
    if method == "low_confidence":
        least = "the bundle's min_confidence" if min_confidence is None else f"{min_confidence}"
        yield (
            f"No answer: the model's answer was withheld, since its confidence of {sure} is under {least} "
            f"({answer.method}). To see it, pass --min-confidence 0."
        )
    elif answer.status == "no_answer":
        yield f"No answer: {_WHY_NONE.get(method, 'the model wrote none')} ({answer.method})."
    elif answer.status == "truncated":
        yield "The answer may be cut off; allow more with --max-tokens."
    elif answer.status == "fallback":
        yield "This is a guess: the model wrote no delimiter."
    beside = f" Confidence {sure}." if sure and answer.status != "no_answer" else ""
    if 0 <= passage < len(passages):
        line = passages[passage].count("\n", 0, start) + 1
        yield f"Quoted from {files[passage]}, line {line}.{beside}"
    elif not files:
        yield f"No --context was given, so this is from the model's memory.{beside}"
    elif answer.status != "no_answer":
        yield f"These words are not a quotation from the passages.{beside}"
    if answer.input_truncated:
        yield "The input was longer than the model reads, so part of it was left out."
