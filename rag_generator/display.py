"""How an answer shows itself in a notebook."""

from collections.abc import Sequence
from html import escape

# MathJax passes over <pre>, so that "$5 and $6" stays as it is.
_TEXT = '<pre style="white-space:pre-wrap;font:inherit;margin:.3em 0;background:none">{}</pre>'
_REASONS = {
    "no_passages": "no passages were sent",
    "empty_context": "the passages are empty",
    "nothing_retrieved": "no document has the question's words",
    "unsupported": "the passages do not hold these words",
}
_FIGURE = {
    True: "confidence {}",
    False: "token probability {} (not calibrated)",
    None: "confidence {} (the server does not say if it is calibrated)",
}


def outcome(status: str, method: str) -> str:
    return f"{status}: {_REASONS[method]}" if method in _REASONS else f"{status} ({method})"


def sureness(confidence: float, calibrated: bool | None, missed: float | None) -> str:
    """`missed` is the threshold that withheld the answer. Both get the digits that tell them apart."""
    if missed is None:
        return _FIGURE[calibrated].format(f"{confidence:.2f}")
    digits = next((n for n in range(2, 9) if round(confidence, n) != round(missed, n)), 9)
    figure = _FIGURE[calibrated].format(f"{confidence:.{digits}f}")
    return f"{figure}, under the threshold {missed:.{digits}f}"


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
