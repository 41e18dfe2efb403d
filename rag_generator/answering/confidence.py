"""How sure an answer is. docs/confidence.md has the reasons and the figures."""

import math
from collections.abc import Sequence

import numpy as np

from rag_generator.answering.evidence import nearness_of_question
from rag_generator.answering.findings import Finding
from rag_generator.decoding.generation import Generation
from rag_generator.portable_math import exp, log
from rag_generator.reading.ranking import stems

_SUREST = 5.0  # in log-odds
_SETTLING_RELEVANCE = 3.0


def features(generation: Generation, finding: Finding) -> list[float]:
    """In the order of `contract.FEATURES`."""
    place, support = finding.place, 0.0
    question, relevance = generation.excerpts[-1].text, max(generation.relevance, default=0.0)
    if place and place.text == finding.choice.answer:
        support = nearness_of_question(question, place.layout.traced.text, place.first, place.past)
    log_probability = generation.chosen.log_probability
    odds = log_probability - log(max(1 - _exp(log_probability), 1e-6))
    return [
        1.0,
        relevance,
        generation.refusal_odds,
        log_probability,
        support,
        min(max(odds, -_SUREST), _SUREST),
        float(bool(finding.quote and any(block.row for block in finding.quote.blocks))),
        float(
            finding.answer_type == "yes_no" and relevance < _SETTLING_RELEVANCE and _misses_point(generation)
        ),
    ]


def _misses_point(generation: Generation) -> bool:
    """A yes-or-no question ends with its point. Where nothing that was read has that, the model guesses."""
    *read, question = generation.excerpts
    point = [stem for word in question.text.split() for stem in sorted(stems(word))][-2:]
    return bool(set(point).difference(*(stems(excerpt.headed) for excerpt in read)))


def confidence(generation: Generation, finding: Finding) -> float:
    """An FP32 value, the same on every CPU."""
    if not generation.candidates:
        return 0.0
    if not generation.weights:
        return _exp(min(generation.chosen.log_probability, 0.0))
    weights = generation.weights.get(finding.answer_type) or generation.weights["phrase"]
    return logistic(weights, features(generation, finding)[: len(weights)]) if finding.choice.answer else 0.0


def logistic(weights: Sequence[float], values: Sequence[float]) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, values, strict=True))
    small = _exp(-abs(odds))
    return float(np.float32((1 if odds > 0 else small) / (1 + small)))


def _exp(x: float) -> float:
    return float(exp(np.array([max(x, -100.0)], np.float32))[0])
