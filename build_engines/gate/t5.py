"""The T5's gate: how far INT8's odds of each token lie from FP32's, along the answers that FP32 wrote.

F1 moves only when an answer flips, which few do on a hundred questions. This moves with every token.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_engines.gate.answers import ALLOWANCE, REMEDY
from rag_generator.bundle.golden_results import LogitsCase, run_cases
from rag_generator.bundle.manifest import TokenDivergence
from rag_generator.engines.interface import Decoded, Engine, Logits, Step, TokenIds
from rag_generator.errors import BundleError, EngineError
from rag_generator.hashing import hash_json

LIMIT = 0.015  # nats a token; docs/building.md has the losses of F1 on either side of it
_LIKELIEST = 32  # tokens that are compared one by one. The others count as one, so that a step is small.
_MOST_PROMPTS, _MOST_TOKENS = 200, 32

Tokens = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Odds:
    tokens: NDArray[np.intp]
    chances: NDArray[np.float64]  # of each of `tokens`, and last of all others


Steps = dict[Tokens, dict[Tokens, Odds]]  # by the prompt, and by the tokens that the decoder has been fed


class Recorder:
    """An engine that adds each step to `steps`. It wraps what is encoded and cached, with their tokens."""

    def __init__(self, engine: Engine, steps: Steps) -> None:
        self.shape, self._engine, self._steps = engine.shape, engine, steps

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        return [
            encoded if isinstance(encoded, EngineError) else (encoded, tuple(prompt.tolist()))
            for prompt, encoded in zip(prompts, self._engine.encode(prompts), strict=True)
        ]

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        bare = [Step(one.encoded[0], one.cache and one.cache[0], one.tokens, one.parents) for one in steps]
        return [
            decoded if isinstance(decoded, EngineError) else self._kept(step, decoded)
            for step, decoded in zip(steps, self._engine.step(bare), strict=True)
        ]

    def close(self) -> None:
        self._engine.close()

    def _kept(self, step: Step, decoded: Decoded) -> Decoded:
        before = step.cache[1] if step.cache else [()]
        fed = [(*before[at], token) for at, token in zip(step.parents, step.tokens.tolist(), strict=True)]
        for tokens, logits in zip(fed, decoded.logits, strict=True):
            if len(tokens) <= _MOST_TOKENS:
                likeliest = np.argpartition(logits, -min(_LIKELIEST, len(logits)))[-_LIKELIEST:].copy()
                self._steps.setdefault(step.encoded[1], {})[tokens] = Odds(
                    likeliest, _chances(logits, likeliest)
                )
        return replace(decoded, cache=(decoded.cache, fed))


def measure(fp32: Steps, engine: Engine, max_loss: float | None) -> TokenDivergence:
    """`max_loss` counts answers, and can only widen the limit. Answers flip as a divergence's root grows."""
    prompts, divergences = sorted(fp32, key=hash_json)[:_MOST_PROMPTS], []
    for prompt in prompts:
        fed = max(fp32[prompt], key=lambda tokens: (len(tokens), tokens))
        case = LogitsCase(input_ids=list(prompt), output_ids=[*fed[1:], engine.shape.end_token_id])
        for length, logits in enumerate(run_cases(engine, [case]), 1):
            odds = fp32[prompt][fed[:length]]
            divergences.append(
                float(np.sum(odds.chances * np.log(odds.chances / _chances(logits, odds.tokens))))
            )
    return TokenDivergence(
        prompts=len(prompts),
        tokens=len(divergences),
        mean=round(statistics.fmean(divergences or [0.0]), 5),
        limit=round(LIMIT * max(1.0, (max_loss or 0) / ALLOWANCE) ** 2, 5),
    )


def summary(divergence: TokenDivergence) -> str:
    return (
        f"The T5 on {divergence.tokens} tokens: INT8 diverges from FP32 by {divergence.mean:.4f} nats a "
        f"token (limit {divergence.limit:.4f})."
    )


def enforce(divergence: TokenDivergence) -> None:
    if not divergence.mean <= divergence.limit:  # true for NaN too
        raise BundleError(
            f"The accuracy gate failed: INT8 diverges from FP32 by {divergence.mean:g} nats a token, past "
            f"the limit of {divergence.limit:g}, so nothing was replaced. {REMEDY} above {ALLOWANCE:g}."
        )


def _chances(logits: Logits, tokens: NDArray[np.intp]) -> NDArray[np.float64]:
    weights = np.exp(logits.astype(np.float64) - logits.max())
    chances: NDArray[np.float64] = np.append(weights[tokens], np.delete(weights, tokens).sum())
    return chances / float(weights.sum()) + 1e-30  # never 0, which has no logarithm
