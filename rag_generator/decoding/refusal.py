"""Notes how much the model wants to decline, and makes it answer all the same.

A model that may write "unanswerable" does so for many questions that it can answer. The odds of that word
are worth more as a part of the confidence. Only its first token, "un", can be seen at the first step, and
"unleaded" starts so too: where the prompt has such a word and the model leans to "un", one step ahead tells
the two apart.
"""

from collections.abc import Sequence

import numpy as np

from rag_generator.decoding.search import log_total
from rag_generator.engines.interface import Logits, TokenIds


class Refusal:
    def __init__(self, word: Sequence[int], prompt: TokenIds) -> None:
        """`word` is the refusal's token ids."""
        self.first_token = word[0]
        self.odds = 0.0
        followers = set(prompt[1:][prompt[:-1] == word[0]].tolist()) if len(word) > 1 else set()
        self._honest = sorted(followers - {*word[1:2]})  # what follows the first token in the prompt's words
        self._honest_share: float | None = None  # their log-probability after it

    def needs_a_look(self, first: Logits) -> bool:
        return bool(self._honest) and self._honest_share is None and first.argmax() == self.first_token

    def look(self, second: Logits) -> None:
        """`second` are the logits [vocab] after the refusal's first token."""
        honest = second[self._honest]
        self._honest_share = log_total(honest, honest.max()) - log_total(second, second.max())

    def bar_first(self, first: Logits) -> Logits:
        """`first` [vocab] without the refusal. Sets `odds`."""
        barred, logit = first.copy(), float(first[self.first_token])
        barred[self.first_token] = first.min() if self._honest_share is None else logit + self._honest_share
        self.odds = logit - log_total(barred, barred.max())
        return barred

    def bar_second(self, second: Logits) -> Logits:
        """Logits [vocab] after the first token, where only the prompt's own words may go on."""
        barred = np.full_like(second, second.min())
        barred[self._honest] = second[self._honest]
        return barred
