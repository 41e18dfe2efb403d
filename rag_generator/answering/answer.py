"""A finished generation -> its answer, citation and confidence. Once a row, and off the decode thread."""

from extractor.stops import Stops
from rag_generator.answering.citations import Citer
from rag_generator.answering.confidence import confidence, features
from rag_generator.characters import UNKNOWN
from rag_generator.decoding.generation import Choice, Generation
from rag_generator.reading.excerpts import NOT_A_PASSAGE
from rag_generator.request import Answer

NO_SOURCE = (-1, -1, -1)


def answer_of(generation: Generation) -> Answer:
    if generation.choice is None:
        raise ValueError("the generation has not finished")
    choice, source = _cited(generation, generation.choice)
    chosen, sure = generation.chosen, confidence(generation, choice.answer, source)
    if generation.retried:
        choice = choice._replace(method=f"beam_fallback:{choice.method}")
    if choice.answer and sure < generation.min_confidence:
        choice, source = _withheld(choice, "low_confidence"), NO_SOURCE
    return Answer(
        text_output=choice.answer or "",
        status=choice.status,
        method=choice.method,
        raw_output=chosen.plain_text,
        finish_reason=chosen.finish_reason,
        score=chosen.score,
        source=source,
        input_truncated=generation.input_truncated,
        num_input_tokens=generation.num_input_tokens,
        num_output_tokens=chosen.token_count,
        logits_digest=generation.logits_digest,
        bundle_id=generation.bundle_id,
        confidence=sure,
        passages_read=tuple(dict.fromkeys(excerpt.passage for excerpt in generation.excerpts[:-1])),
    )


def answer_and_features(generation: Generation) -> tuple[str, list[float]]:
    """What the confidence is fitted on, with nothing withheld. Both are empty where there is no answer."""
    assert generation.choice
    choice, source = _cited(generation, generation.choice)
    return (choice.answer, features(generation, source)) if choice.answer else ("", [])


def _cited(generation: Generation, choice: Choice) -> tuple[Choice, tuple[int, int, int]]:
    """`choice` as the passages spell it, and where."""
    if (text := choice.answer) is None:
        return choice, NO_SOURCE
    if (quotation := Citer(generation.excerpts, generation.readings).cite(text)) is None:
        if UNKNOWN not in text:
            return choice, NO_SOURCE
        if not any(character.isalnum() for character in text):
            return _withheld(choice, "unspellable"), NO_SOURCE
        status = "fallback" if choice.status == "ok" else choice.status
        return choice._replace(status=status, method="unspellable"), NO_SOURCE
    # Respelling can complete a stop that the model was not able to write.
    length, _ = Stops(tuple(generation.contract.stop)).clear_length(quotation.text, more_to_come=False)
    if not (text := quotation.text[:length].rstrip()):
        return _withheld(choice, "empty_answer"), NO_SOURCE
    source = (quotation.passage, quotation.start, quotation.start + len(text))
    return choice._replace(answer=text), NO_SOURCE if quotation.passage == NOT_A_PASSAGE else source


def _withheld(choice: Choice, method: str) -> Choice:
    return choice._replace(answer=None, status="no_answer", method=method)
