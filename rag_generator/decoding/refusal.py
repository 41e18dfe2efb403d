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
    def __init__(self, spellings: Sequence[Sequence[int]], prompt: TokenIds) -> None:
        """`spellings` are the refusal's token ids, with a capital or without."""
        self.odds = 0.0
        self.looked_at: int | None = None  # the first token that a step ahead follows
        # For each first token: what follows it in the prompt's own words.
        self._honest = {
            word[0]: sorted({*prompt[1:][prompt[:-1] == word[0]].tolist()} - {word[1]}) if word[1:] else []
            for word in spellings
        }
        self._honest_share = 0.0  # their log-probability after `looked_at`

    def needs_a_look(self, first: Logits) -> bool:
        if self.looked_at is None and self._honest.get(token := int(first.argmax())):
            self.looked_at = token
            return True
        return False

    def look(self, second: Logits) -> None:
        """`second` are the logits [vocab] after `looked_at`."""
        honest = second[self._followers]
        self._honest_share = log_total(honest, honest.max()) - log_total(second, second.max())

    def bar_first(self, first: Logits) -> Logits:
        """`first` [vocab] without the refusal. Sets `odds`."""
        barred, refusing = first.copy(), first[list(self._honest)]
        barred[list(self._honest)] = first.min()
        if self.looked_at is not None:
            barred[self.looked_at] = float(first[self.looked_at]) + self._honest_share
        self.odds = log_total(refusing, refusing.max()) - log_total(barred, barred.max())
        return barred

    def bar_later(self, logits: Logits, written: tuple[int, ...]) -> Logits:
        """`logits` [vocab]. After a refusal's first token, only the prompt's own words may go on."""
        if len(written) != 1 or (honest := self._honest.get(written[0])) is None:
            return logits
        barred = np.full_like(logits, logits.min())
        barred[honest] = logits[honest]
        return barred

    @property
    def _followers(self) -> list[int]:
        assert self.looked_at is not None
        return self._honest[self.looked_at]
