"""What the tokenizer and the citations agree on about characters. It needs no tokenizer."""

import regex

UNKNOWN = "\ufffd"  # stands for the unknown token in generated text
CLUSTER = regex.compile(r"\P{M}\p{M}{0,16}|\p{M}", regex.DOTALL)
# Scripts that put no spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"

_VISIBLE = regex.compile(r"[^\s\p{Cc}\p{Cf}]")


def is_blank(text: str) -> bool:
    """White space, controls and marks of no width, such as the byte-order mark of an empty file."""
    return not _VISIBLE.search(text)
