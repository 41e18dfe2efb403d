"""Adapters for Hugging Face tokenizers and tiktoken. Neither library is imported: the caller brings one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import regex

from extractor.contract import Contract
from extractor.delimiters import Kind, parse_delimiter, spell
from extractor.result import RAGExtractorError

_BYTE_TOKEN = regex.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level vocabularies write printable bytes as themselves, and the others as U+0100 onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Vocabulary(Protocol):
    special_tokens: tuple[str, ...]

    def token_bytes(self, token: int, first: bool) -> bytes | None:
        """What the token adds to a text, as its `first` token or a later one. None if there is no such id."""

    def round_trip(self, text: str) -> str:
        """`text` as the tokenizer would write it."""


class _Tiktoken:
    def __init__(self, encoding: Any) -> None:
        self._encoding = encoding
        self.special_tokens = tuple(sorted(encoding.special_tokens_set))

    def token_bytes(self, token: int, first: bool) -> bytes | None:
        try:
            return bytes(self._encoding.decode_single_token_bytes(token))
        except (KeyError, OverflowError):
            return None

    def round_trip(self, text: str) -> str:
        return str(self._encoding.decode(self._encoding.encode(text, disallowed_special=())))


class _HuggingFace:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.get_added_tokens_decoder().values()
        self.special_tokens = tuple(sorted(t.content for t in added if t.special and t.content.strip()))
        self._known: dict[int, bytes] = {}
        # Decoders treat the ends of a text specially, so a token is decoded between two neighbours.
        self._neighbour = tokenizer.token_to_id("a") or tokenizer.encode("a", add_special_tokens=False).ids[0]
        self._before = len(self._decode(self._neighbour))
        self._after = len(self._decode(self._neighbour, self._neighbour)) - self._before

    def token_bytes(self, token: int, first: bool) -> bytes | None:
        if token not in self._known:
            name = self._tokenizer.id_to_token(token) if 0 <= token < 2**32 else None
            if name is None:
                return None
            self._known[token] = self._bytes_of(token, name)
        piece = self._known[token]
        if first and piece.startswith(b" ") and not self._decode(token).startswith(" "):
            return piece[1:]
        return piece

    def round_trip(self, text: str) -> str:
        return self._decode(*self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _bytes_of(self, token: int, name: str) -> bytes:
        text = self._decode(self._neighbour, token, self._neighbour)
        text = text[self._before : len(text) - self._after]
        if "\ufffd" in text:  # part of a character, which only the token's name gives exactly
            if byte := _BYTE_TOKEN.fullmatch(name):
                return bytes.fromhex(byte[1])
            if all(character in _BYTE_OF for character in name):
                return bytes(_BYTE_OF[character] for character in name)
        return text.encode()

    def _decode(self, *tokens: int) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=False))


_adapter_for = lru_cache(maxsize=4)(_HuggingFace)


def vocabulary_of(tokenizer: object) -> Vocabulary:
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return _Tiktoken(tokenizer)
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(backend, "id_to_token"):
        return _adapter_for(backend)
    raise RAGExtractorError(
        f"tokenizer is a {type(tokenizer).__name__}; give a tiktoken.Encoding, a tokenizers.Tokenizer "
        "or a fast tokenizer of Transformers."
    )


def unwritable(contract: Contract, tokenizer: object) -> tuple[str, ...]:
    """The contract's delimiters and stops that this tokenizer cannot write, and so its model never will."""
    round_trip = vocabulary_of(tokenizer).round_trip

    def written(text: str) -> str:
        # Between words, because tokenizers trim white space at the ends.
        framed = f"a {text} a" if text.strip() == text else f"a{text}a"
        return round_trip(framed.encode(errors="replace").decode())

    lost = [text for text in contract.delimiters if not _survives(text, written)]
    return (*lost, *(stop for stop in contract.stop if stop not in written(stop)))


def _survives(text: str, written: Callable[[str], str]) -> bool:
    delimiter = parse_delimiter(text)
    parts = [delimiter.opener] if delimiter.kind is Kind.FIELD else [delimiter.opener, delimiter.closer]
    return all(regex.search(spell(part), written(part)) for part in parts if part)
