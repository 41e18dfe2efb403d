"""A yes or no with its evidence. Where a table's cell is the verdict, the cell counts and not the model."""

import re

from rag_generator.answering import quotes
from rag_generator.answering.findings import Finding
from rag_generator.answering.quotes import Stretch
from rag_generator.decoding.generation import Generation
from rag_generator.reading.ranking import stems
from rag_generator.reading.tables import verdict_of

# Any other word may turn the question round, as "missing" does, or narrow it, as "on Sundays" does.
_NEUTRAL = stems(
    "need require support include come offer provide available get use allow can I we you there any"
)
_OPENS_WITH_VERDICT = re.compile(r"(?:\w{1,6}[:.]\s+)?(?:yes|no)\s*(?:[,.!;:—–]|$)", re.IGNORECASE)


def settled(generation: Generation, finding: Finding) -> Finding:
    assert generation.choice
    choice, quote = generation.choice, finding.quote
    cells = _named_cells(generation)
    if len({verdict for verdict, _ in cells}) == 1:
        choice, quote = choice._replace(answer=cells[0][0]), cells[0][1]
    return Finding(choice, "yes_no", None, quote and _with_its_question(quote), True)


def _named_cells(generation: Generation) -> list[tuple[str, Stretch]]:
    """The verdict and the row of each cell whose row and column are all that the question asks of."""
    *read, question = generation.excerpts
    asked, found = stems(question.text), []
    for excerpt in read:
        for block in excerpt.layout.blocks if excerpt.layout else ():
            if not (row := block.row):
                continue
            cells = [(stems(name), verdict) for name, value in row.cells if (verdict := verdict_of(value))]
            label, around = stems(row.label), _NEUTRAL | stems(f"{excerpt.heading} {row.group}")
            for column, verdict in cells:
                if label and column and label | column <= asked <= label | column | around:
                    place = quotes.stretch(excerpt, block.first, block.past)
                    found.append((verdict, quotes.sentence_around(place)))
    return found


def _with_its_question(quote: Stretch) -> Stretch:
    """In a list of questions and answers, "No." shows nothing alone."""
    text = quote.layout.traced.text
    before = len(text[: quote.first].rstrip())
    if not _OPENS_WITH_VERDICT.match(quote.text) or not text.endswith("?", 0, before):
        return quote
    question = quotes.sentence_around(quotes.stretch(quote.excerpt, before - 1, before))
    return quotes.quoted(quote, question.first, quote.past)
