"""What the model wrote -> the answer as the passages spell it, where it stands, and what supports it."""

from dataclasses import dataclass, replace

import regex

from extractor.stops import Stops
from rag_generator.answering import quotes
from rag_generator.answering.citations import Citer
from rag_generator.answering.quotes import Stretch
from rag_generator.characters import UNKNOWN
from rag_generator.decoding.generation import Choice, Generation
from rag_generator.reading.excerpts import NOT_A_PASSAGE, Excerpt, Layout, Placed


@dataclass(frozen=True, slots=True)
class Finding:
    choice: Choice  # its answer is the one to give
    answer_type: str = "phrase"
    place: Stretch | None = None  # of the answer
    quote: Stretch | None = None  # there is one wherever a passage was read
    is_held: bool = False  # whether the caller's text has the model's words, if only in a title

    def given(self, words: Stretch, answer_type: str, quote: Stretch | None = None) -> "Finding":
        """With the passage's own words in place of the model's."""
        choice = self.choice._replace(answer=words.text, status="ok")
        return Finding(choice, answer_type, words, quote or words, True)

    def withheld(self, method: str) -> "Finding":
        choice = self.choice._replace(answer=None, status="no_answer", method=method)
        return replace(self, choice=choice, place=None)

    def doubted(self, method: str) -> "Finding":
        status = "fallback" if self.choice.status == "ok" else self.choice.status
        return replace(self, choice=self.choice._replace(status=status, method=method))


def cited(generation: Generation) -> Finding:
    assert generation.choice
    finding, read = _located(generation, generation.choice), generation.excerpts[:-1]
    if finding.quote or not read:
        return finding
    question, answer = generation.excerpts[-1].text, finding.choice.answer or ""
    return replace(finding, quote=quotes.likeliest(question, read, answer))


def placed(quotation: Excerpt, among: list[Excerpt]) -> Stretch:
    """`quotation` is a part of one of `among`."""
    excerpt = next(
        one
        for one in among
        if (one.passage, one.layout) == (quotation.passage, quotation.layout)
        and one.start <= quotation.start < one.start + len(one.text)
    )
    first = quotation.start - (0 if excerpt.layout else excerpt.start)
    return quotes.stretch(excerpt, first, first + len(quotation.text))


def _located(generation: Generation, choice: Choice) -> Finding:
    finding, excerpts = Finding(choice), generation.excerpts
    if (text := choice.answer) is None:
        return finding
    if quotation := Citer(excerpts, generation.readings).cite(text):
        # Respelling can complete a stop that the model was not able to write.
        length, _ = Stops(tuple(generation.contract.stop)).clear_length(quotation.text, more_to_come=False)
        if not (text := quotation.text[:length].rstrip()):
            return finding.withheld("empty_answer")
        if quotation.passage == NOT_A_PASSAGE:
            return Finding(choice._replace(answer=text))
        place = placed(quotation.part(0, len(text)), excerpts)
        return Finding(choice._replace(answer=text), "phrase", place, quotes.sentence_around(place), True)
    if found := _in_a_heading(generation, choice, text):
        return found
    if marked := _with_marks(text, excerpts[:-1]):
        return Finding(choice, "phrase", marked, quotes.sentence_around(marked), True)
    if UNKNOWN not in text:
        return finding
    is_spelt = any(character.isalnum() for character in text)
    return finding.doubted("unspellable") if is_spelt else finding.withheld("unspellable")


def _in_a_heading(generation: Generation, choice: Choice, text: str) -> Finding | None:
    """The quote is from under the heading. A title is no part of its passage, so it gives no place."""
    *read, question = generation.excerpts
    for excerpt in read:
        headings = [
            Excerpt(
                excerpt.passage,
                0,
                one.text,
                "",
                Layout(one, (Placed("prose", 0, len(one.text), *span),), span[0], ""),
            )
            for one in (excerpt.layout.headings if excerpt.layout else ())
            if (span := one.span)
        ]
        for among in (headings, [Excerpt(excerpt.passage, 0, excerpt.heading)]) if excerpt.heading else ():
            if quotation := Citer([*among, question], generation.readings).cite(text):
                place = placed(quotation, among) if quotation.layout else None
                quote = quotes.likeliest(question.text, [excerpt])
                return Finding(choice._replace(answer=quotation.text), "phrase", place, quote, True)
    return None


def _with_marks(text: str, read: list[Excerpt]) -> Stretch | None:
    """The extractor takes citation marks out of an answer, and the passage still has them."""
    marks = r"(?:\s?[\[【(][^\[\]【】()]{1,40}[\]】)]){0,8}"
    words = regex.findall(r"\w+|\S", text) if len(text) < 1000 else []
    if len(words) < 2 or not any(mark in one.text for one in read for mark in "[【("):
        return None
    pattern = regex.compile(r"(?<!\w)" + rf"{marks}\s{{0,32}}".join(map(regex.escape, words)) + r"(?!\w)")
    for excerpt in read:
        if found := pattern.search(excerpt.text):
            return placed(excerpt.part(*found.span()), [excerpt])
    return None
