"""Mends a phrase's edges: the model stops short of a long link, and copies the words between cells."""

import regex

from rag_generator.answering import quotes
from rag_generator.answering.citations import Citer
from rag_generator.answering.findings import Finding, placed
from rag_generator.answering.quotes import Stretch
from rag_generator.decoding.generation import Generation
from rag_generator.reading import questions
from rag_generator.reading.excerpts import NOT_A_PASSAGE, Span

_LINK = regex.compile(r"\b\w{2,12}://[^\s<>\"]*[^\s<>\".,;:!?)\]'’”]")
_LAST_WORD = regex.compile(r"(?r)\W+\w*$")
_LEAST_CUT_QUOTATION = 24  # characters


def mended(generation: Generation, finding: Finding) -> Finding:
    is_cut, text = finding.choice.status == "truncated", finding.choice.answer or ""
    if is_cut and not generation.may_run_on and generation.answer_type != "passage":
        return finding
    place, question = finding.place, generation.excerpts[-1].text
    if is_cut and not place and len(text) >= _LEAST_CUT_QUOTATION:
        start = Citer(generation.excerpts, generation.readings).cite(_LAST_WORD.sub("", text, 1) or text)
        place = placed(start, generation.excerpts) if start and start.passage != NOT_A_PASSAGE else None
    if not place or place.excerpt not in generation.excerpts:  # or it stands in a heading
        return finding
    quote = quotes.sentence_around(place)
    span = _link(question, place, quote) or _cell(place) or _command(question, place)
    span = span or (place.first, quote.past if is_cut else place.past)
    if span == (place.first, place.past) and not is_cut:
        return finding
    return finding.given(quotes.stretch(place.excerpt, *span), "phrase", quote)


def _link(question: str, place: Stretch, quote: Stretch) -> Span | None:
    """The one that the phrase is a part of, or the nearest where the question asks for a link."""
    links = [found.span() for found in _LINK.finditer(place.layout.traced.text, quote.first, quote.past)]
    for first, past in links:
        if first == place.first or (first < place.first < past and questions.wants_link(question)):
            return first, max(past, place.past)
    if links and questions.names_link(question):
        return min(links, key=lambda link: abs(link[0] - place.past))
    return None


def _cell(place: Stretch) -> Span | None:
    """Of "Yarm in Vans is 175.", the caller wrote the 175."""
    row = place.blocks[0].row if place.blocks else None
    if not row:
        return None
    found = [(at, value) for _, value in row.cells if (at := place.text.find(f" is {value}")) >= 0]
    if found and not any(place.text.rstrip(".") in value for _, value in row.cells):
        at, value = min(found, key=lambda one: (one[0], -len(one[1])))
        return (first := place.first + at + len(" is ")), first + len(value)
    runs = place.layout.traced.part(place.first, place.past).runs
    return (place.first + runs[0][0], place.first + runs[-1][1]) if runs else None


def _command(question: str, place: Stretch) -> Span | None:
    """With all its options: the rest of its line of code, or of its backticks."""
    if not questions.wants_command(question) or not place.blocks:
        return None
    layout, block = place.layout, place.blocks[0]
    text = layout.traced.text
    if block.kind == "code":
        rest = regex.compile(r"(?:.*\\\n)*.*").match(text, place.past, block.past)
        return place.first, place.past + len(rest[0].rstrip() if rest else "")
    before, after = layout.source[: place.start - layout.start], layout.source[place.end - layout.start :]
    rest_of_span = after.partition("`")[0]
    is_inside = before.count("`") % 2 and text.startswith(rest_of_span, place.past)
    return (place.first, place.past + len(rest_of_span)) if is_inside else None
