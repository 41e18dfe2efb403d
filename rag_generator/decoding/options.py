"""Holds a request to the contract's limits, and fills in its defaults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from rag_generator.bundle.contract import BundleContract, Limits
from rag_generator.characters import is_blank
from rag_generator.errors import BadInputError
from rag_generator.limits import check_limit
from rag_generator.request import Request

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class RowOptions:
    max_tokens: int
    beam_width: int
    temperature: float
    top_k: int
    top_p: float
    seed: int
    stop_words: tuple[str, ...]  # the contract's, then the request's
    stop_token_ids: frozenset[int]
    return_logits: bool
    min_confidence: float = 0.0
    has_usual_length: bool = True  # the request has no `max_tokens`


def resolve_options(request: Request, contract: BundleContract, vocab_size: int) -> RowOptions:
    limits, defaults = contract.limits, contract.generation
    if is_blank(request.question):
        raise BadInputError("text_input is empty; send a question.")
    if any(request.titles[(passages := len(request.context or ())) :]):
        raise BadInputError(
            f"titles has {len(request.titles)} entries, and context has {passages}; send one title a passage."
        )
    _check_stops(request, limits, vocab_size)
    # Sampling and beams exclude each other, so a request that asks for one sets the other's default aside.
    temperature = _given(request.temperature, 0.0 if (request.beam_width or 1) > 1 else defaults.temperature)
    beam_width = _given(request.beam_width, 1 if temperature > 0 else defaults.beam_width)
    max_tokens = _given(request.max_tokens, defaults.max_tokens)
    top_k = _given(request.top_k, defaults.top_k)
    top_p = _given(request.top_p, defaults.top_p)
    least = _given(request.min_confidence, contract.acceptance.min_confidence)
    widest = limits.max_beam_width
    for name, value, is_valid, wanted in (
        ("max_tokens", max_tokens, max_tokens >= 1, "1 or more"),
        ("beam_width", beam_width, 1 <= beam_width <= widest, f"1 to {widest} (limits.max_beam_width)"),
        ("temperature", temperature, 0 <= temperature < math.inf, "a finite number, 0 (greedy) or more"),
        ("top_k", top_k, top_k >= 0, "0 (every token) or more"),
        ("top_p", top_p, 0 < top_p <= 1, "more than 0, and at most 1"),
        ("min_confidence", least, 0 <= least <= 1, "0 to 1"),
    ):
        if not is_valid:
            raise BadInputError(
                f"{name} is {value if isinstance(value, int) else f'{value:g}'}; send {wanted}."
            )
    if temperature > 0 and beam_width > 1:
        raise BadInputError(
            f"temperature {temperature:g} asks for sampling and beam_width {beam_width} for beam search; "
            "send temperature 0 or beam_width 1."
        )
    return RowOptions(
        max_tokens=min(max_tokens, limits.max_output_tokens),
        beam_width=beam_width,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=request.seed,
        stop_words=tuple(dict.fromkeys((*contract.extraction.stop, *request.stop_words))),
        stop_token_ids=frozenset((*contract.extraction.stop_token_ids, *request.stop_token_ids)),
        return_logits=request.return_logits,
        min_confidence=float(np.float32(least)),
        has_usual_length=request.max_tokens is None,
    )


def check_logit_steps(options: Sequence[RowOptions], limits: Limits) -> None:
    # The reply pads every row to the longest.
    steps = len(options) * max((row.max_tokens for row in options if row.return_logits), default=0)
    what = "return_logits asks for {} steps (rows x max_tokens)"
    check_limit(what, steps, limits, "max_logit_steps", "send fewer rows or a lower max_tokens")


def _check_stops(request: Request, limits: Limits, vocab_size: int) -> None:
    longest = max((len(stop.encode()) for stop in request.stop_words), default=0)
    check_limit("stop_words has an entry of {} bytes", longest, limits, "max_stop_bytes", "shorten it")
    for token_id in request.stop_token_ids:
        if not 0 <= token_id < vocab_size:
            raise BadInputError(
                f"stop_token_ids holds {token_id}; send 0 to {vocab_size - 1}, or -1 as padding."
            )


def _given(value: _T | None, default: _T) -> _T:
    """A request's real numbers are FP32 on every way in, so that each way samples the same tokens."""
    if isinstance(value, float):
        return cast(_T, float(np.float32(value)))
    return default if value is None else value
