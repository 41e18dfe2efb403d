"""What the text around a delimiter says: whether it is meant as one, and how its answer is to be read."""

from typing import NamedTuple

import regex

from extractor import latex
from extractor.delimiters import Delimiter, Kind
from extractor.patterns import Pattern
from extractor.prompt_clues import PromptClues
from extractor.text_buffer import Hit, TextBuffer, Waiting

_COLON = Pattern(r"[*_]{0,3}[ ]?(?:[:：]|\.\.\.(?= )|…(?= )|[-–—](?= \D))")
_CLOSING_MARKUP = Pattern(r"[ ]?(?:\*{1,3}|_{1,3}|`)")
_STRAY_MARKUP = Pattern(r"(?:\*\*|__)(?=\s)")

# These look at the text before a delimiter, from its end.
_OPEN_MARKUP = regex.compile(r"""(?r)(?<!\S)(\*{1,3}|_{1,3}|`|["'“])(?:\p{L}+,? ){0,5}""")
_IN_QUOTATION = regex.compile(r"""(?r)[\p{L},] ["'“`](?:\p{L}+,? ){0,3}""")
_SOME_OTHER_ANSWER = regex.compile(r"(?r)\b(?i:this|that|an|each|whose|if the|whether the) ")
_IN_SENTENCE = regex.compile(r"(?r)\b(?i:the) (?:\p{Ll}+ )?")


class Opening(NamedTuple):
    """What is known of an answer before its first character."""

    delimiter: Delimiter
    sentence: bool = False  # the delimiter is part of a sentence, whose end is the answer's
    block: bool = False  # that sentence broke off with a colon, so the answer is the next paragraph
    closer: str = ""  # Markdown or a quotation mark that was opened before the delimiter
    quote: str = ""  # the quotation mark of a JSON string that the prompt opened
    groups: int | None = None  # for a label inside LaTeX, how many groups such as "\text{" are still open
    keeps_reason: bool = False  # all that the model writes is its answer


def is_meant(
    buffer: TextBuffer, prompt: PromptClues, delimiter: Delimiter, hit: Hit, lenient: bool
) -> Waiting[bool]:
    """False for a delimiter that is copied from a passage or, unless `lenient`, only spoken of."""
    if delimiter.is_open_ended and not lenient:
        before = buffer.before(hit.start)
        if _IN_QUOTATION.match(before):
            return False
        bare_phrase = delimiter.kind is Kind.PHRASE and delimiter.opener.lower().startswith("answer")
        if bare_phrase and _SOME_OTHER_ANSWER.match(before):
            return False
    return not (prompt.text and (yield from prompt.is_copied(buffer, hit)))


def read_opening(buffer: TextBuffer, delimiter: Delimiter, hit: Hit) -> Waiting[tuple[Opening, int]]:
    """How the answer after this delimiter is to be read, and from where."""
    if delimiter.closer == "}" and (label := (yield from buffer.match(latex.LABEL_IN_A_BOX, hit.end))):
        return (yield from _in_latex(buffer, Opening(delimiter), hit.end, label.end))
    if not delimiter.is_open_ended:
        return Opening(delimiter), hit.end
    before = buffer.before(hit.start)
    ends_in_word = delimiter.opener[-1].isalpha() or delimiter.kind is Kind.PHRASE
    colon = (yield from buffer.match(_COLON, hit.end)) if ends_in_word else None
    position = colon.end if colon else hit.end
    written = buffer.text(hit.start, position)
    # "So the final answer: Paris." is a sentence too.
    sentence = delimiter.kind is Kind.PHRASE or bool(written.islower() and _IN_SENTENCE.match(before))
    block = sentence and (colon is not None or delimiter.kind is Kind.LABEL)
    if inside := latex.OPENING.match(before):
        start = hit.start - len(inside[0])
        return (yield from _in_latex(buffer, Opening(delimiter, sentence, block), start, position))
    markup = _OPEN_MARKUP.match(before)
    closer = markup[1].replace("“", "”") if markup and markup[1] not in written else ""
    closing = yield from buffer.match(_CLOSING_MARKUP if closer else _STRAY_MARKUP, position)
    if closing and (not closer or buffer.text(closing.start, closing.end).lstrip() == closer):
        position, closer = closing.end, ""
    return Opening(delimiter, sentence, block, closer), position


def _in_latex(
    buffer: TextBuffer, opening: Opening, start: int, position: int
) -> Waiting[tuple[Opening, int]]:
    """The label runs from `start`, where its LaTeX opens, to `position`."""
    if gap := (yield from buffer.match(latex.GAP, position)):
        position = gap.end
    label = buffer.text(start, position)
    if dollars := (yield from buffer.match(latex.MATH_CLOSER, position)):
        # Either the label had a formula to itself, or the answer has one.
        return opening, dollars.end if latex.opens_math(label) else position
    return opening._replace(groups=latex.open_groups(label)), position
