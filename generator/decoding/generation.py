"""Candidates -> the answer. A draft holds all that this takes, so it works in a process with no bundle."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import extractor
from generator.bundle.tokenizer import UNKNOWN
from generator.reading.citations import NOT_A_PASSAGE, Excerpt, Speller
from generator.request import Answer

NO_SOURCE = (-1, -1, -1)
NO_LEAST_SCORE = -1000.0  # a `min_score` of this or less is off


class Candidate(NamedTuple):
    text: str
    finish_reason: str
    score: float
    token_count: int

    @property
    def plain_text(self) -> str:
        """As Transformers decodes it, with unknown tokens skipped."""
        return self.text.replace(UNKNOWN, "").lstrip()


@dataclass(frozen=True, slots=True)
class Draft:
    extraction: str  # extractor.Contract's fields as JSON, the request's stop words included
    min_score: float
    prompt: str
    excerpts: list[Excerpt]
    readings: dict[str, str]
    input_truncated: bool
    num_input_tokens: int
    bundle_id: str
    refusal: str | None = None
    candidates: list[Candidate] = field(default_factory=list)  # best first
    retried: bool = False
    logits_digest: str = ""

    def to_json(self) -> str:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return json.dumps(fields | {"excerpts": [(e.passage, e.start, e.text) for e in self.excerpts]})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields: dict[str, Any] = json.loads(text)
        fields["excerpts"] = [Excerpt(*excerpt) for excerpt in fields["excerpts"]]
        fields["candidates"] = [Candidate(*candidate) for candidate in fields["candidates"]]
        return cls(**fields)

    @property
    def contract(self) -> extractor.Contract:
        return _contract(self.extraction)


@dataclass(frozen=True, slots=True)
class Decision:
    answer: Answer
    candidate: int  # the index of the one chosen
    is_accepted: bool  # false where a retry with beams might do better


def decide(draft: Draft) -> Decision:
    if draft.refusal:
        return Decision(_answer(draft, Candidate("", "stop", 0.0, 0), "no_answer", draft.refusal), 0, True)
    eligible = [
        index
        for index, candidate in enumerate(draft.candidates)
        if draft.min_score <= NO_LEAST_SCORE or candidate.score >= draft.min_score
    ]
    indices = eligible or [0]
    found = extractor.extract(
        [draft.candidates[index].text for index in indices],
        draft.contract,
        prompt=draft.prompt,
        finish_reason=[draft.candidates[index].finish_reason for index in indices],
    )
    index = indices[found.candidate]
    chosen = draft.candidates[index]
    if found.answer is None:
        return Decision(
            _answer(draft, chosen, found.status, found.method), index, found.method == "abstention"
        )
    if not eligible:
        return Decision(_answer(draft, chosen, "no_answer", "low_score"), index, False)
    answer = _spelt(_answer(draft, chosen, found.status, found.method), found.answer, draft)
    return Decision(answer, index, not found.is_guess)


def settled_text(draft: Draft, generated: str) -> str:
    """What a stream may hand out once a greedy or sampled first try has written `generated`.

    It only grows as `generated` does, and the final answer starts with it.
    """
    if not generated or draft.min_score > NO_LEAST_SCORE:
        return ""
    extracted = extractor.StreamExtractor(draft.contract, prompt=draft.prompt).feed(generated)
    text = Speller(draft.excerpts, draft.readings).settled(extracted)
    # Respelling can complete a stop that the model was not able to write.
    held = (n for stop in draft.contract.stop for n in range(1, len(stop)) if text.endswith(stop[:n]))
    return text[: len(text) - max(held, default=0)].rstrip()


def before_stop(text: str, stops: Iterable[str]) -> str:
    return text[: min((at for stop in stops if (at := text.find(stop)) >= 0), default=len(text))]


def _spelt(answer: Answer, text: str, draft: Draft) -> Answer:
    quotation = Speller(draft.excerpts, draft.readings).quote(text)
    if quotation is None:
        if UNKNOWN not in text:
            return replace(answer, text_output=text)
        method = _method(draft, "unspellable")
        if not any(character.isalnum() for character in text):
            return replace(answer, status="no_answer", method=method)
        status = "fallback" if answer.status == "ok" else answer.status
        return replace(answer, text_output=text, status=status, method=method)
    if not (text := before_stop(quotation.text, draft.contract.stop).rstrip()):
        return replace(answer, status="no_answer", method=_method(draft, "empty_answer"))
    source = (quotation.passage, quotation.start, quotation.start + len(text))
    return replace(
        answer, text_output=text, source=NO_SOURCE if quotation.passage == NOT_A_PASSAGE else source
    )


def _answer(draft: Draft, chosen: Candidate, status: str, method: str) -> Answer:
    return Answer(
        text_output="",
        status=status,
        method=_method(draft, method),
        raw_output=chosen.plain_text,
        finish_reason=chosen.finish_reason,
        score=chosen.score,
        source=NO_SOURCE,
        input_truncated=draft.input_truncated,
        num_input_tokens=draft.num_input_tokens,
        num_output_tokens=chosen.token_count,
        logits_digest=draft.logits_digest,
        bundle_id=draft.bundle_id,
    )


def _method(draft: Draft, method: str) -> str:
    return f"beam_fallback:{method}" if draft.retried else method


@lru_cache(maxsize=64)
def _contract(fields: str) -> extractor.Contract:
    return extractor.Contract(**json.loads(fields))
