"""The bundle's tokenizer, for which a user's text is only ever text."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import regex
import tokenizers

from rag_generator.characters import CLUSTER, UNKNOWN, UNSPACED

_WORD_START = "▁"
# An unspaced script counts one word for every two characters.
_WORD = regex.compile(rf"{UNSPACED}{{1,2}}|[[\p{{L}}\p{{M}}]--{UNSPACED}]+", regex.V1)


class Tokenizer:
    def __init__(self, tokenizer_json: str, end_token_id: int) -> None:
        definition = json.loads(tokenizer_json)
        self.special_ids = special_ids = _hide_special_tokens(definition)
        self.end_token_id = end_token_id
        self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._tokenizer.encode_special_tokens = True
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._pieces: dict[int, str] = {
            token_id: piece.replace(_WORD_START, " ")
            for piece, token_id in self._tokenizer.get_vocab().items()
            if token_id not in special_ids
        }
        self._alphabet = frozenset(piece for piece in self._pieces.values() if len(piece) == 1) | {" "}
        if (unknown_id := definition["model"].get("unk_id")) is not None:
            self._pieces[unknown_id] = UNKNOWN
        self._as_read = lru_cache(maxsize=8192)(self._read_cluster)

    def encode(self, text: str) -> list[int]:
        """With no end token. White space at the ends is dropped, as SentencePiece drops it."""
        ids: list[int] = self._tokenizer.encode(text.strip(), add_special_tokens=False).ids
        return ids

    def piece(self, token_id: int) -> str:
        """What a token adds to a text: UNKNOWN for the unknown token, and nothing for other special ones."""
        return self._pieces.get(token_id, "")

    def name(self, token_id: int) -> str:
        """As the vocabulary spells it, such as `▁the` or `</s>`."""
        return str(self._tokenizer.id_to_token(token_id) or f"<{token_id}>").removeprefix(" ")

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(map(self.piece, ids)).lstrip()

    def readings(self, text: str) -> dict[str, str]:
        """Each character of `text` (with its combining marks) that the model reads as something else."""
        clusters = set(text) if text.isascii() else set(CLUSTER.findall(text))
        return {c: read for c in sorted(clusters - self._alphabet) if (read := self._as_read(c)) != c}

    def unreadable_share(self, text: str) -> float:
        """The share of words that have a letter outside the vocabulary. Bare unknown symbols give 1."""
        unknown = {cluster for cluster, read in self.readings(text).items() if UNKNOWN in read}
        if not unknown:
            return 0.0
        if not (words := _WORD.findall(text)):
            return float(not any(character.isdecimal() for character in text))
        if not (letters := {cluster for cluster in unknown if cluster[0].isalpha()}):
            return 0.0
        return sum(
            not word.isascii() and not letters.isdisjoint(CLUSTER.findall(word)) for word in words
        ) / len(words)

    def _read_cluster(self, cluster: str) -> str:
        normalizer = self._tokenizer.normalizer
        normal = normalizer.normalize_str(cluster) if normalizer else cluster
        return "".join(c if c in self._alphabet else " " if c.isspace() else UNKNOWN for c in normal)


def _hide_special_tokens(definition: dict[str, Any]) -> set[int]:
    """Respell special tokens so that no text can match them, and return their ids.

    T5's Unigram vocabulary lists `</s>` and `<extra_id_0>` as pieces too, so `encode_special_tokens` alone
    does not make them plain text. A piece with a space cannot match, since spaces have become "▁" by then.
    """
    vocabulary = definition["model"]["vocab"]
    special = [token for token in definition.get("added_tokens", []) if token["special"]]
    for token in special:
        token["content"] = " " + token["content"]
        if isinstance(vocabulary, list) and token["id"] < len(vocabulary):
            vocabulary[token["id"]][0] = token["content"]
    return {token["id"] for token in special}
