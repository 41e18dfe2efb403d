"""How an answer shows itself in a notebook."""

from collections.abc import Sequence
from html import escape

# MathJax passes over <pre>, so that "$5 and $6" stays as it is.
_TEXT = '<pre style="white-space:pre-wrap;font:inherit;margin:.3em 0;background:none">{}</pre>'


def answer_html(text: str, quote: str, marked: tuple[int, int], facts: Sequence[str]) -> str:
    """`marked` is where the answer stands in `quote`, if it does."""
    lines = [f"<b>{escape(text)}</b>" if text else "<i>No answer</i>"]
    start, end = marked
    if 0 <= start < end <= len(quote):
        lines.append(f"{escape(quote[:start])}<mark>{escape(quote[start:end])}</mark>{escape(quote[end:])}")
    elif quote:
        lines.append(escape(quote if text else f"The likeliest place: {quote}"))
    lines.append(f"<small>{escape(' · '.join(facts))}</small>")
    return f"<div>{''.join(map(_TEXT.format, lines))}</div>"
