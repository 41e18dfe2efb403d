"""Holds the model to yes or no. Left free, it mostly copies a sentence in place of a verdict."""

import numpy as np

from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.search import log_total
from rag_generator.engines.interface import Logits
from rag_generator.errors import BadInputError


class Verdicts:
    def __init__(self, tokenizer: Tokenizer) -> None:
        """A verdict is told by its first token, with a capital or without."""
        self._tokens = {
            word: list(dict.fromkeys(tokenizer.encode(spelt)[0] for spelt in (word, word.title())))
            for word in ("yes", "no")
        }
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
