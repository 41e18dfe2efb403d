"""Holds the model to yes or no. Left free, it mostly copies a sentence in place of a verdict."""

from collections.abc import Sequence

import numpy as np

from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.search import log_total
from rag_generator.engines.interface import Logits
from rag_generator.errors import BadInputError


class Verdicts:
    def __init__(self, tokenizer: Tokenizer, refusals: Sequence[str]) -> None:
        """A verdict is told by its first token, with a capital or without. So is each refusal."""

        def first_tokens(word: str) -> list[int]:
            spellings = (tokenizer.encode(spelt) for spelt in (word.lower(), word.capitalize()))
            return list(dict.fromkeys(ids[0] for ids in spellings if ids))

        self._tokens = {word: first_tokens(word) for word in ("yes", "no")}
        self._refusing = sorted({token for word in refusals for token in first_tokens(word)})
        if not set(self._tokens["yes"]).isdisjoint(self._tokens["no"]):
            raise BadInputError(
                'The tokenizer starts "yes" and "no" with the same token, so the two cannot be told apart. '
                'Build with a contract in which prompt.yes_no_template is "".'
            )
        self.words = {tokens[0]: word for word, tokens in self._tokens.items()}

    def only(self, first: Logits) -> Logits:
        """`first` [vocab], in which two tokens share all the probability."""
        barred = np.full_like(first, first.min() - 100)
        for tokens in self._tokens.values():
            barred[tokens[0]] = log_total(first[tokens], first[tokens].max())
        return barred

    def refusal_odds(self, first: Logits) -> float:
        if not self._refusing:
            return 0.0
        refusing, answering = first[self._refusing], first[[*self._tokens["yes"], *self._tokens["no"]]]
        return log_total(refusing, refusing.max()) - log_total(answering, answering.max())
