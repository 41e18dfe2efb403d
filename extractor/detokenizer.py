"""Turns chunks of text, bytes or token ids into text in a buffer."""

import codecs
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any, TypeAlias

from extractor.result import RAGExtractorError
from extractor.text_buffer import TextBuffer
from extractor.tokens import Vocabulary

Chunk: TypeAlias = str | bytes | Sequence[int]

_Decoder = codecs.getincrementaldecoder("utf-8")


class Detokenizer:
    """Bytes that are not UTF-8 become U+FFFD, exactly as when the whole text is decoded at once."""

    def __init__(
        self, buffer: TextBuffer, vocabulary: Vocabulary | None, stop_token_ids: Sequence[int] = ()
    ) -> None:
        self._buffer = buffer
        self._vocabulary = vocabulary
        self._stop_token_ids = frozenset(stop_token_ids)
        self._decoder: codecs.BufferedIncrementalDecoder | None = None
        # For each token: the characters that were complete before it, and those that it reaches into.
        self._starts: list[int] = []
        self._ends: list[int] = []

    def write(self, chunk: object) -> None:
        if isinstance(chunk, str):
            if self._decoder and chunk:
                self.flush()
            self._buffer.append(chunk)
        elif isinstance(chunk, bytes | bytearray | memoryview):
            self._write_bytes(bytes(chunk))
        else:
            self._write_tokens(_token_ids(chunk))

    def flush(self) -> None:
        if self._decoder:
            self._buffer.append(self._decoder.decode(b"", final=True))
            self._decoder = None

    def token_span(self, span: tuple[int, int] | None) -> tuple[int, int] | None:
        """The fewest tokens that hold all of these characters."""
        if not span or not self._starts:
            return None
        return bisect_right(self._ends, span[0]), bisect_left(self._starts, span[1])

    def _write_bytes(self, data: bytes) -> bool:
        """Whether a character is left incomplete."""
        self._decoder = self._decoder or _Decoder("replace")
        self._buffer.append(self._decoder.decode(data))
        return bool(self._decoder.buffer)

    def _write_tokens(self, tokens: list[int]) -> None:
        if not tokens:
            return
        if not self._vocabulary:
            raise RAGExtractorError("Token ids were given without a tokenizer; pass tokenizer=, or text.")
        for token in tokens:
            data = self._vocabulary.token_bytes(token, first=not self._starts)
            if token in self._stop_token_ids:
                self.flush()
                self._buffer.append_stop_token()
            elif data is None:
                raise RAGExtractorError(
                    f"Token {len(self._starts)} has the id {token}, which the tokenizer lacks; "
                    "remove any padding, and use the tokenizer of the model that wrote it."
                )
            self._starts.append(self._buffer.size)
            incomplete = self._write_bytes(data or b"")
            self._ends.append(self._buffer.size + incomplete)


def as_list(value: Any) -> Any:
    """An array's or a tensor's contents. Anything else is left as it is."""
    return value.tolist() if hasattr(value, "dtype") else value


def _token_ids(chunk: object) -> list[int]:
    values = as_list(chunk)
    try:
        return [operator.index(value) for value in (values if isinstance(values, list | tuple) else [values])]
    except TypeError:
        raise RAGExtractorError(f"{chunk!r:.60} is neither text, bytes nor a list of token ids.") from None
