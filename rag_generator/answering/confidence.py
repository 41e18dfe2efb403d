"""How sure an answer is. docs/confidence.md has the reasons and the figures."""

import math
from collections.abc import Sequence

import numpy as np

from rag_generator.answering.evidence import nearness_of_question
from rag_generator.decoding.generation import Generation
from rag_generator.portable_math import exp


def features(generation: Generation, source: tuple[int, int, int]) -> list[float]:
    """In the order of `contract.FEATURES`. `source` is the answer's citation."""
    (passage, start, end), support = source, 0.0
    for index, offset, text in generation.excerpts[:-1]:
        if index == passage and offset <= start < offset + len(text):
            support = nearness_of_question(generation.excerpts[-1].text, text, start - offset, end - offset)
    relevance = max(generation.relevance, default=0.0)
    return [1.0, relevance, generation.refusal_odds, generation.chosen.log_probability, support]


def confidence(generation: Generation, answer: str | None, source: tuple[int, int, int]) -> float:
    """An FP32 value, the same on every CPU."""
    if not generation.candidates:
        return 0.0
    if not generation.weights:
        return _exp(min(generation.chosen.log_probability, 0.0))
    return logistic(generation.weights, features(generation, source)) if answer else 0.0


def logistic(weights: Sequence[float], values: Sequence[float]) -> float:
    odds = math.fsum(weight * value for weight, value in zip(weights, values, strict=True))
    small = _exp(-abs(odds))
    return float(np.float32((1 if odds > 0 else small) / (1 + small)))


def _exp(x: float) -> float:
    return float(exp(np.array([max(x, -100.0)], np.float32))[0])
