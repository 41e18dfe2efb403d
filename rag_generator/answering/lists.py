"""The model names one item, or a few. This finds the others: in its sentence, its list or its table."""

from dataclasses import replace

import regex

from rag_generator.answering import quotes, table_lists
from rag_generator.answering.findings import Finding
from rag_generator.answering.quotes import Stretch
from rag_generator.decoding.generation import Generation
from rag_generator.reading import questions
from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.ranking import stems
from rag_generator.reading.tables import is_figure

_ASIDE = r"(?:\s?(?:\([^()]{0,60}\)|\[[^\[\]]{0,20}\]))"
_ITEM = rf"(?:[^\s,;()]+{_ASIDE}?\s){{0,4}}[^\s,;()]+{_ASIDE}?"
_MORE_AFTER = regex.compile(
    rf"{_ASIDE}*(?:(?:[,;]\s{_ITEM}){{0,20}}(?:\s{_ITEM})?[,;]?\s(?:and|or|as well as)\s|;)"
)
_MORE_BEFORE = regex.compile(r"(?r)(?:\s(?:and|or|as well as)|;)\s(?:the\s|an?\s)?$")
_ENUMERATION = regex.compile(r"\w[)%]?[,;]\s\w.*\s(?:and|or)\s|\s(?:and|or)\s|,\s.*,\s")


def listed(generation: Generation, finding: Finding) -> Finding:
    question, text, quote = generation.excerpts[-1].text, finding.choice.answer or "", finding.quote
    assert quote
    place = next(filter(None, (quotes.within(whole, quote) for whole in generation.wholes)), quote)
    is_row = any(block.row for block in place.blocks)
    wants_figures = questions.wants_figures(question) or (is_row and table_lists.asks_beyond(question, place))
    if (
        generation.answer_type == "phrase"
        and not (is_row and wants_figures)
        and not _is_a_bullet(question, finding)
    ):
        return finding
    wants_names = questions.wants_names(question) or (is_row and table_lists.asks_for_labels(question, place))
    if not wants_figures and not wants_names and is_figure(text):
        return finding  # "What were the costs?"
    if is_row:
        return table_lists.from_table(question, finding, place, wants_figures)
    if (span := quotes.list_around(place)) and not (_is_in_one_item(finding) and _ENUMERATION.search(text)):
        return finding.given(quotes.marked_up(place.excerpt, *span), "list", quotes.quoted(place, *span))
    # The model may have read only the words that lead in to a table.
    says_nothing = not finding.is_held or stems(text) <= stems(question)
    points_on = quote.text.endswith(":") or questions.names_table(question) or says_nothing
    if points_on and not wants_figures and (tables := list(filter(_is_table, generation.wholes))):
        return table_lists.from_table(question, finding, quotes.likeliest(question, tables[:1]), False)
    if finding.place and not wants_figures and not _has_neighbours(finding.place):
        if _ENUMERATION.search(text):
            return replace(finding, answer_type="list")
        if not questions.counts(question):
            return finding
    return finding.given(quote, "list")


def _is_a_bullet(question: str, finding: Finding) -> bool:
    """Whether the phrase is all of an item that nothing in the question tells from the others."""
    if (
        not (place := finding.place)
        or not _is_in_one_item(finding)
        or not questions.may_want_several(question)
    ):
        return False
    item = place.layout.traced.text[place.blocks[0].first : place.blocks[0].past].lstrip()
    return item.startswith("- ") and stems(item) == stems(place.text) and not stems(item) & stems(question)


def _is_table(whole: Excerpt) -> bool:
    return bool(whole.layout and whole.layout.blocks[0].row)


def _is_in_one_item(finding: Finding) -> bool:
    return bool(finding.place and len(blocks := finding.place.blocks) == 1 and blocks[0].is_listed)


def _has_neighbours(place: Stretch | None) -> bool:
    if not place:
        return False
    text, sentence = place.layout.traced.text, quotes.sentence_around(place)
    is_closed = " and " in place.text
    after = not is_closed and _MORE_AFTER.match(text, place.past, sentence.past)
    return bool(after or _MORE_BEFORE.search(text, sentence.first, place.first))
