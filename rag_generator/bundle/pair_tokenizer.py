"""The reranker's tokenizer, for which a user's text is only ever text."""

from collections.abc import Sequence

import numpy as np
import tokenizers

from rag_generator.engines.interface import Pair, RerankerShape

_MARKS = 3  # [CLS], and a [SEP] after each text


class PairTokenizer:
    """Any number of threads may call it at once."""

    def __init__(self, tokenizer_json: str, shape: RerankerShape) -> None:
        """Raises ValueError, or the tokenizers library's plain Exception, for one that is not BERT's."""
        self._tokenizer = tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json)
        self._first, self._separator = tokenizer.token_to_id("[CLS]"), tokenizer.token_to_id("[SEP]")
        # BERT's way of splitting words parts a bracket from its letters, so no text can spell "[SEP]".
        splits_as_bert = isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        if not splits_as_bert or None in (self._first, self._separator):
            raise ValueError("it is not BERT's WordPiece, with [CLS] and [SEP]")
        if (highest := max(tokenizer.get_vocab().values())) >= shape.vocab_size:
            raise ValueError(f"it has the id {highest}, but the model has {shape.vocab_size} tokens")
        tokenizer.encode_special_tokens = True
        tokenizer.no_truncation()
        tokenizer.no_padding()
        self._room = shape.max_tokens - _MARKS

    def encode(self, text: str) -> list[int]:
        """With no [CLS] or [SEP]."""
        return self._encode([text])[0]

    def pairs(self, question: str, texts: Sequence[str]) -> list[Pair]:
        """One for each text. Where the two do not fit the model, the longer loses its end."""
        asked, *passages = self._encode([question, *texts])
        return [self._pair(asked, passage) for passage in passages]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        # Unlike `encode`, this lets other threads run meanwhile.
        return [found.ids for found in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def _pair(self, asked: list[int], passage: list[int]) -> Pair:
        asked = asked[: max(self._room // 2, self._room - len(passage))]
        ids = [self._first, *asked, self._separator, *passage[: self._room - len(asked)], self._separator]
        return Pair(np.array(ids, np.int32), len(asked) + 2)
