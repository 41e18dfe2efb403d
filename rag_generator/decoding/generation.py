"""What the model wrote for one row, and which candidate stands for it.

A generation holds all that the answer takes, so the answer can be made in a process with no bundle. It
travels there as JSON, in the tensor `draft`.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import extractor
from rag_generator.characters import UNKNOWN
from rag_generator.reading.excerpts import Excerpt

NO_LEAST_SCORE = -1000.0  # a `min_score` of this or less is off


class Candidate(NamedTuple):
    text: str
    finish_reason: str
    score: float  # the mean log-probability of its tokens
    token_count: int

    @property
    def log_probability(self) -> float:
        return self.score * self.token_count

    @property
    def plain_text(self) -> str:
        """As Transformers decodes it, with unknown tokens skipped."""
        return self.text.replace(UNKNOWN, "").lstrip()


class Choice(NamedTuple):
    candidate: int
    answer: str | None  # as the model spelt it
    status: str
    method: str
    is_accepted: bool  # false where a retry with beams might do better


@dataclass(frozen=True, slots=True)
class Generation:
    extraction: str  # extractor.Contract's fields as JSON, the request's stop words included
    min_score: float
    prompt: str
    excerpts: list[Excerpt]
    readings: dict[str, str]
    input_truncated: bool
    num_input_tokens: int
    bundle_id: str
    min_confidence: float = 0.0
    # Of the confidence, by type of answer. With none, it is not calibrated.
    weights: dict[str, list[float]] = field(default_factory=dict)
    answer_type: str = "phrase"  # that the question asks for
    wants_steps: bool = False
    has_answer_types: bool = False
    may_run_on: bool = False  # past `max_tokens`, which the caller did not set, to a quotation's end
    requires_support: bool = False
    relevance: list[float] = field(default_factory=list)  # the reranker's score for each passage's excerpt
    wholes: list[Excerpt] = field(default_factory=list)  # tables, lists and steps that they belong to
    refusal_odds: float = 0.0  # the log-odds that the model would have declined
    candidates: list[Candidate] = field(default_factory=list)  # best first; none if the model was not asked
    choice: Choice | None = None  # set at the end
    retried: bool = False
    logits_digest: str = f"v1:{hashlib.sha256().hexdigest()}"  # of no logits, until there are some
    passage_scores: list[float] = field(default_factory=list)
    others: list["Generation"] = field(default_factory=list)  # for a row's second and later questions
    retrieved: list[str] = field(default_factory=list)  # the index's passages, as JSON
    index_id: str = ""
    seconds: float = 0.0  # in the service, its queue included

    def to_json(self) -> str:
        fields = {name: getattr(self, name) for name in self.__slots__}
        return json.dumps(fields | {"others": [other.to_json() for other in self.others]})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        fields: dict[str, Any] = json.loads(text)
        for name in ("excerpts", "wholes"):
            fields[name] = list(map(Excerpt.from_json, fields[name]))
        fields["others"] = list(map(cls.from_json, fields["others"]))
        fields["candidates"] = [Candidate(*candidate) for candidate in fields["candidates"]]
        fields["choice"] = fields["choice"] and Choice(*fields["choice"])
        return cls(**fields)

    @property
    def contract(self) -> extractor.Contract:
        return _contract(self.extraction)

    @property
    def chosen(self) -> Candidate:
        if self.choice and self.candidates:
            return self.candidates[self.choice.candidate]
        return Candidate("", "stop", 0.0, 0)


def choose(generation: Generation, withheld: Choice | None = None) -> Choice:
    """`withheld` is the choice of a first try that scored too low, among these candidates."""
    candidates, least = generation.candidates, generation.min_score
    eligible = [at for at, one in enumerate(candidates) if least <= NO_LEAST_SCORE or one.score >= least]
    if withheld:
        # A long copy of the passage has a high mean, so only a likelier text may take that answer's place.
        likelihood = candidates[withheld.candidate].log_probability
        if not (eligible := [at for at in eligible if candidates[at].log_probability > likelihood]):
            return withheld
    indices = eligible or [0]
    found = extractor.extract(
        [candidates[index].text for index in indices],
        generation.contract,
        prompt=generation.prompt,
        finish_reason=[candidates[index].finish_reason for index in indices],
    )
    index = indices[found.candidate]
    if found.answer is None:
        return Choice(index, None, found.status, found.method, found.method == "abstention")
    if not eligible:
        return Choice(index, None, "no_answer", "low_score", False)
    return Choice(index, found.answer, found.status, found.method, not found.is_guess)


@lru_cache(maxsize=64)
def _contract(fields: str) -> extractor.Contract:
    return extractor.Contract(**json.loads(fields))
