"""Chooses tokens from logits: greedy, sampled, or by beams. A search sees its own row and nothing else."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rag_generator.decoding.options import RowOptions
from rag_generator.engines.interface import Logits, TokenIds
from rag_generator.portable_math import add_up, exp, log


@dataclass(frozen=True, slots=True)
class Hypothesis:
    token_ids: tuple[int, ...] = ()
    text: str = ""
    log_probability: float = 0.0
    logits: tuple[Logits, ...] = ()  # one [vocab] for each token, where the request asked for them
    finish_reason: str = ""  # empty while it can grow

    @property
    def score(self) -> float:
        return self.log_probability / len(self.token_ids)


# (hypothesis, token id, the token's log-probability, its beam) -> the longer hypothesis
Extend = Callable[[Hypothesis, int, float, int], Hypothesis]


class Search(Protocol):
    running: list[Hypothesis]  # empty once the search is over
    parents: TokenIds  # for each running hypothesis, the beam of the last step that it continues
    finished: list[Hypothesis]  # best first

    def advance(self, logits: Logits, totals: Sequence[float] = ()) -> None:
        """Take the finite logits [len(running), vocab] of one step, and their `Decoded.totals`."""


class SingleSearch:
    """Greedy at temperature 0, and sampling above it."""

    def __init__(self, options: RowOptions, extend: Extend) -> None:
        self.running = [Hypothesis()]
        self.parents = np.zeros(1, dtype=np.int32)
        self.finished: list[Hypothesis] = []
        self._options = options
        self._extend = extend
        # Python promises this generator's `random()` stream for all its releases; NumPy does not.
        self._random = random.Random(options.seed) if options.temperature else None

    def advance(self, logits: Logits, totals: Sequence[float] = ()) -> None:
        row = logits[0]
        best = int(row.argmax())
        token = _sample(row, self._options, self._random.random()) if self._random else best
        log_probability = float(row[token]) - log_total(row, row[best], totals[0] if totals else None)
        longer = self._extend(self.running[0], token, log_probability, 0)
        self.running, self.finished = ([], [longer]) if longer.finish_reason else ([longer], [])


class BeamSearch:
    """Transformers' default rules: finished beams rank by their mean log-probability, and the search ends
    when `width` have finished and the best running beam's mean is no better than the worst of them."""

    def __init__(self, width: int, options: RowOptions, extend: Extend) -> None:
        self.running = [Hypothesis()]
        self.parents = np.zeros(1, dtype=np.int32)
        self.finished: list[Hypothesis] = []
        self._width = width
        self._extend = extend
        # Of each beam: enough tokens that `width` of them go on, though others end it.
        self._considered = width * (3 if options.stop_words else 1) + 1 + len(options.stop_token_ids)

    def advance(self, logits: Logits, totals: Sequence[float] = ()) -> None:
        choices = []  # (-total log-probability, beam, token, the token's log-probability)
        for beam, hypothesis in enumerate(self.running):
            if beam and hypothesis is self.running[0]:
                break
            row = logits[beam]
            tokens = _top(row, self._considered)
            total = log_total(row, row[tokens[0]], totals[beam] if totals else None)
            for token, logit in zip(tokens.tolist(), row[tokens].tolist(), strict=True):
                choices.append((total - logit - hypothesis.log_probability, beam, token, logit - total))
        running: list[Hypothesis] = []
        parents = []
        for rank, (_, beam, token, log_probability) in enumerate(sorted(choices)):
            longer = self._extend(self.running[beam], token, log_probability, beam)
            if not longer.finish_reason:
                running.append(longer)
                parents.append(beam)
                if len(running) == self._width:
                    break
            elif rank < self._width:
                self.finished.append(longer)
        self.finished = sorted(self.finished, key=lambda hypothesis: -hypothesis.score)[: self._width]
        if running and len(self.finished) == self._width and running[0].score <= self.finished[-1].score:
            running = []
        # Engines hold a fixed number of beams, so copies of the best fill the places that stops emptied.
        spare = self._width - len(running)
        self.running = running + running[:1] * spare
        self.parents = np.array(parents + parents[:1] * spare, dtype=np.int32)


def log_total(row: Logits, largest: np.float32, total: float | None = None) -> float:
    """`total` saves the sum, where the engine gave it."""
    if total is None:
        with np.errstate(over="ignore"):  # a gap past float32's range is a probability of 0
            total = add_up(exp(row - largest))
    return float(largest) + log(total)


def _top(row: Logits, count: int) -> NDArray[np.intp]:
    """The ids of the `count` largest, best first, and the lower id first among equals."""
    count = min(count, len(row))
    # The `count` best of every 16th give a floor that spares sorting the whole vocabulary.
    sample = row[::16] if len(row) >= 16 * count else row
    return _ordered(row, np.flatnonzero(row >= np.partition(sample, -count)[-count]))[:count]


def _ordered(row: Logits, tokens: NDArray[np.intp]) -> NDArray[np.intp]:
    return tokens[np.argsort(-row[tokens], kind="stable")]


def _sample(row: Logits, options: RowOptions, draw: float) -> int:
    """Temperature, then top-k, then top-p, in Transformers' order. `draw` is uniform in [0, 1)."""
    tokens = _top(row, options.top_k) if options.top_k else np.arange(len(row))
    with np.errstate(over="ignore"):  # as above, a weight of 0
        gaps = (row[tokens].astype(np.float64) - float(row.max())) / options.temperature
        weights = exp(gaps.astype(np.float32)).astype(np.float64)
    if options.top_p < 1:
        total = add_up(weights)
        # Tokens below this weight cannot add up to the share that is cut, so none of them is kept.
        likely = np.flatnonzero(weights >= min((1 - options.top_p) * total / len(tokens), 1.0))
        order = likely[np.argsort(-weights[likely], kind="stable")]
        kept = order[: np.searchsorted(np.cumsum(weights[order]), options.top_p * total) + 1]
        tokens, weights = tokens[kept], weights[kept]
    cumulative = np.cumsum(weights)
    return int(tokens[min(np.searchsorted(cumulative, draw * cumulative[-1], side="right"), len(tokens) - 1)])
