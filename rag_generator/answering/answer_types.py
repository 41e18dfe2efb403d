"""Makes a cited phrase into the answer that its question asks for."""

from dataclasses import replace

import regex

from rag_generator.answering import quotes
from rag_generator.answering.findings import Finding
from rag_generator.answering.lists import listed
from rag_generator.answering.phrases import mended
from rag_generator.answering.sentences import sentences
from rag_generator.answering.verdicts import settled
from rag_generator.decoding.generation import Generation
from rag_generator.reading.sections import title_line
from rag_generator.reading.wholes import is_step

_LEANS_BACK = regex.compile(
    r"(?:This|That|These|Those|Therefore|Thus|Hence|So|As a result|For this reason)\b"
)


def fitted(generation: Generation, finding: Finding) -> Finding:
    kind = generation.answer_type
    if kind == "yes_no" and finding.choice.answer:
        return settled(generation, finding)
    if not finding.quote or not finding.choice.answer:
        return replace(finding, answer_type=kind)
    if generation.wants_steps:
        return _steps(generation, finding)
    finding = mended(generation, finding)
    if kind == "passage":
        return _explanation(generation, finding)
    return listed(generation, finding)


def _explanation(generation: Generation, finding: Finding) -> Finding:
    """The cited sentence, with the one that it leans on and the list that it leads in to."""
    quote = finding.quote
    assert quote
    first, past = quotes.list_around(quote) or (quote.first, quote.past)
    if _LEANS_BACK.match(text := quote.layout.traced.text, first):
        first = max((start for start, _ in sentences(text, quote.blocks[0].first, first)), default=first)
    return finding.given(quotes.quoted(quote, first, past), "passage")


def _steps(generation: Generation, finding: Finding) -> Finding:
    """All the steps, even where a quotation cannot hold them. With none, the window that was read."""
    whole = generation.wholes[0] if generation.wholes else generation.excerpts[0]
    layout = whole.laid_out()[0]
    text = layout.traced.text
    steps = [quotes.stretch(whole, one.first, one.past) for one in layout.blocks if is_step(text, one)]
    starts = [step for step in steps if step.text.startswith("1. ")] or steps[:1]
    if spans := [span for step in starts if (span := quotes.list_around(step))]:
        question = generation.excerpts[-1].text
        first, past = quotes.best_of(question, text, spans)
    else:
        title = title_line(text) if layout.start == 0 else ""
        first, past = len(text) - len(text.removeprefix(title).lstrip()), len(text)
        first = first if len(text) - first > 2 * len(title) else 0
    quote = quotes.quoted(quotes.stretch(whole, first, first + 1), first, past)
    return finding.given(quotes.marked_up(whole, first, past), "passage", quote)
