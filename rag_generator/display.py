"""How an answer shows itself in a notebook."""

from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rag_generator.request import Answer

_AROUND = 400  # characters of the passage on each side of the citation
# MathJax passes over <pre>, so that "$5 and $6" stays as it is.
_TEXT = '<pre style="white-space:pre-wrap;font:inherit;margin:.3em 0;background:none">{}</pre>'


def answer_html(answer: "Answer", passage: str) -> str:
    """`passage` is the cited one, or empty."""
    facts = [f"{answer.status} ({answer.method})"]
    if answer.confidence is not None:
        facts.append(f"confidence {answer.confidence:.2f}")
    lines = [f"<b>{escape(answer.text_output)}</b>" if answer.text_output else "<i>No answer</i>"]
    if passage:
        index, start, end = answer.source
        facts.append(f"passage {index}")
        before = "…" * (start > _AROUND) + passage[max(start - _AROUND, 0) : start]
        after = passage[end : end + _AROUND] + "…" * (len(passage) > end + _AROUND)
        lines.append(f"{escape(before)}<mark>{escape(passage[start:end])}</mark>{escape(after)}")
    lines.append(f"<small>{escape(' · '.join(facts))}</small>")
    return f"<div>{''.join(map(_TEXT.format, lines))}</div>"
