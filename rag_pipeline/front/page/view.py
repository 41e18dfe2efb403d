"""An answer -> what the page shows of it. All of it is plain text, which the page never reads as HTML."""

from collections.abc import Iterator

from rag_documents.passages import Passage
from rag_generator.request import NOT_SCORED, Answer
from rag_pipeline.front.openai.rows import Row
from rag_pipeline.front.page.excerpts import Json, excerpt
from rag_pipeline.front.wording import how_sure, why_no_answer

_NEAREST = 3
_OPENING = 400  # characters of a passage that has no likeliest place
_AROUND = 200  # characters on each side of an answer, from a server that gives no quotation


def view_of(row: Row, answer: Answer) -> Json:
    retrieved = [Passage.from_json(one) for one in answer.retrieved or ()]
    passages = [one.text for one in retrieved] or row.context or []
    is_refusal = answer.status == "no_answer"
    quotations = []
    for index, start, end in _nearest(answer, passages) if is_refusal else _quoted(answer, passages):
        marked = answer.source[1:] if answer.source[0] == index and not is_refusal else (0, 0)
        quotation: Json = {"blocks": excerpt(passages[index], (start, end), marked)}
        # Only the pipeline's own quotation is known to end where its sentence does.
        quotation["is_cut"] = (index, start, end) != answer.quote_source and bool(
            passages[index][end:].strip()
        )
        if retrieved:
            quotation |= {
                "document": retrieved[index].document,
                "location": retrieved[index].location_at(start),
            }
        quotations.append(quotation)
    return {
        "question": row.question,
        "status": answer.status,
        "text": answer.text_output,
        # Steps and passages are shown once, as the quotation.
        "is_quotation": bool(quotations)
        and answer.answer_type in ("list", "passage")
        and answer.source[0] >= 0,
        "refusal": f"{why_no_answer(answer)}." if is_refusal else "",
        "sureness": "" if is_refusal else how_sure(answer),
        "cautions": [] if is_refusal else list(_cautions(answer, bool(quotations))),
        "quotations": quotations,
    }


def _quoted(answer: Answer, passages: list[str]) -> list[tuple[int, int, int]]:
    if answer.quote_source and 0 <= answer.quote_source[0] < len(passages):
        return [answer.quote_source]
    index, start, end = answer.source
    if not 0 <= index < len(passages):
        return []
    start = passages[index].rfind(" ", 0, max(start - _AROUND, 0)) + 1
    return [(index, start, _word_end(passages[index], end + _AROUND))]


def _nearest(answer: Answer, passages: list[str]) -> list[tuple[int, int, int]]:
    """The likeliest place, and then the openings of the passages that ranked best."""
    places, scores = _quoted(answer, passages), answer.passage_scores or ()
    ranked = sorted(range(len(passages)), key=lambda index: -scores[index] if index < len(scores) else 0)
    others = [i for i in ranked if passages[i].strip() and i not in [place[0] for place in places]]
    return [*places, *((i, 0, _word_end(passages[i], _OPENING)) for i in others)][:_NEAREST]


def _word_end(text: str, at: int) -> int:
    space = text.find(" ", at, at + 80)
    return space if space >= 0 else min(at + 80, len(text))


def _cautions(answer: Answer, is_quoted: bool) -> Iterator[str]:
    if answer.status == "fallback":
        yield "This is a guess. Check it before you rely on it."
    elif answer.status == "truncated":
        yield "The answer may be cut off."
    if answer.source[0] < 0 and answer.answer_type != "yes_no":
        yield "These are the model's own words." + (" The nearest place is below." if is_quoted else "")
    # With a reranker, all of the text was searched, and reading only its best parts is the design.
    is_reranked = any(score > NOT_SCORED for score in answer.passage_scores or ())
    if answer.input_truncated and not is_reranked:
        yield "The text is longer than the model reads, so only a part of it was used."
