"""An answer as it is written: how it is tidied, and how much of it is already certain."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import NamedTuple

import regex

from extractor.patterns import BLANKS, END

_SHORT = 512  # a longer answer is never unwrapped, so it can flow

_BRACED = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+"
_WRAPPERS = [
    r"\*\*(.(?:[^*]|\*[^*])*+)\*\*",
    r"\*([^*\s][^*]*+)\*",
    r"`([^`]++)`",
    r"\$\$([^$]++)\$\$",
    r"\$([^$]++)\$",
    r"\\\(((?:[^\\]|\\[^)])++)\\\)",
    r"\\\[((?:[^\\]|\\[^\]])++)\\\]",
    rf"\\(?:boxed|text|textbf|mathrm|mathbf)\{{({_BRACED})\}}",
]
_WRAPPED = regex.compile(rf"(?s)(?|{'|'.join(_WRAPPERS)})\.?")
# In a sentence, also quotation marks, and words around a value: "that x is 5", "x = 5", "5 (in all cases)".
_VALUE = r"(-?\$?\d(?:[\d./]|,(?! ))*+%?|(?i:true|false))"
_ROUGHLY = r"(?:,? \(?(?:approx(?:imately|\.)?|roughly|rounded(?: to [^()\n]++)?)\)?)"
_SENTENCE_WRAPPERS = [
    r'"([^"]++)"',
    r"“([^”]++)”",
    rf"(?:(?i:that|the) [^\n]+ is|\p{{L}} =) {_VALUE}{_ROUGHLY}?",
    rf"{_VALUE}(?: \(\p{{L}}+ [^()]++\)|{_ROUGHLY})",
]
_WRAPPED_IN_SENTENCE = regex.compile(f"(?s)(?|{'|'.join(_WRAPPERS + _SENTENCE_WRAPPERS)})")
_PLACEHOLDER = regex.compile(
    r"[\[<{](?:[\p{L} _'/-]{0,32}[ _])?(?i:answer|letter|number|choice|insert|placeholder|your|here)"
    r"(?:[ _][\p{L} _'/-]{0,32})?[\]>}]"
    r"|\$(?:ANSWER|LETTER)"
    rf"|(?i:(?:your )?(?:final )?answer (?:goes )?here|your (?:final )?answer)\.?{END}"
    rf"|(?:[.…_]{{1,32}}|[*?]{{2,32}}){END}"
)
_KEEPS_FULL_STOP = regex.compile(r"(?r)(?:\b(?:\p{L}\.\p{L}|Jr|Sr|Inc|Ltd|Co|Corp|Bros|etc)|\.)\.")
_FENCE = "```"
_FULL_STOPS = ".。｡।॥"
_TAIL = 64


class Tidied(NamedTuple):
    text: str
    span: tuple[int, int]
    rejection: str  # why this is no answer, or ""
    citations: tuple[str, ...] = ()


class PartialAnswer:
    """Invariant: all that `release` gives, joined, begins the text of `tidy`, which then rejects nothing.

    `sentence` says that a last full stop is the sentence's. `closer` is Markdown that was opened before
    the delimiter. A `verbatim` answer, such as a JSON string, has no markup.
    """

    def __init__(
        self,
        start: int,
        abstention: regex.Pattern[str],
        *,
        sentence: bool = False,
        closer: str = "",
        verbatim: bool = False,
    ) -> None:
        self._abstention = abstention
        self._sentence = sentence
        self._closer = closer
        self._wrapped = None if verbatim else _WRAPPED_IN_SENTENCE if sentence else _WRAPPED
        self._trailing = BLANKS + "`" + closer + _FULL_STOPS * sentence  # what `tidy` may take off the end
        self._parts: list[str] = []
        self._length = 0
        self.tail = ""  # the last characters
        self._citations: dict[str, None] = {}
        # After a replacement, the answer's characters and the text's no longer line up.
        self._indexes, self._positions = [0], [start]
        self._seen = 0  # parts that `release` has looked at
        self._held: list[str] = []
        self._flowing = False

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)
        self.tail = (self.tail + text)[-_TAIL:]

    def cite(self, start: int, end: int, marker: str) -> None:
        """Take out the marker that stands from `start` to `end`."""
        self._citations[marker] = None
        self.replace(start, end, "")

    @property
    def ends_sentence(self) -> bool:
        return self._trim_full_stop(self.tail) != self.tail

    def replace(self, start: int, end: int, text: str) -> None:
        """Add `text` in place of what stands from `start` to `end`."""
        self._indexes += self._length, self._length + len(text)
        self._positions += start, end
        self.add(text)

    def release(self) -> str:
        """The new text that no ending could change."""
        new = "".join(self._parts[self._seen :])
        self._seen = len(self._parts)
        core = new.rstrip(self._trailing)
        if not core:
            self._held.append(new)
            return ""
        certain = "".join(self._held) + core
        if not self._flowing:
            certain = certain.lstrip(BLANKS)
            if self._may_change(certain):
                # A long text that may change is being rejected for its first words, so those are enough.
                self._held = [certain[: _SHORT + 1], new[len(core) :]]
                return ""
        self._flowing, self._held = True, [new[len(core) :]]
        return certain

    def _may_change(self, head: str) -> bool:
        return bool(
            self._abstention.match(head, partial=True)
            or _PLACEHOLDER.match(head, partial=True)
            or (self._wrapped and len(head) <= _SHORT and self._wrapped.fullmatch(head, partial=True))
        )

    def tidy(self) -> Tidied:
        whole = "".join(self._parts)
        text = whole.lstrip(BLANKS)
        start = len(whole) - len(text)
        text = self._trim_end(text)
        for _ in range(4):
            inner = self._wrapped and len(text) <= _SHORT and self._wrapped.fullmatch(text)
            if not inner:
                break
            text = inner[1].lstrip(BLANKS)
            start += inner.end(1) - len(text)
            text = self._trim_full_stop(text.rstrip(BLANKS))
        span = self._position(start, bisect_right), self._position(start + len(text), bisect_left)
        if not text:
            return Tidied(text, span, "empty_answer")
        if self._abstention.match(text):  # first, since "<no_answer>" looks like a placeholder too
            return Tidied(text, span, "abstention")
        return Tidied(text, span, "placeholder" if _PLACEHOLDER.match(text) else "", tuple(self._citations))

    def _trim_end(self, text: str) -> str:
        text = text.rstrip(BLANKS)
        if text.endswith(_FENCE) and text.count(_FENCE) % 2:  # it closes a block around the delimiter
            text = text.removesuffix(_FENCE).rstrip(BLANKS)
        text = self._trim_full_stop(text)
        if self._closer and text.endswith(self._closer) and text.count(self._closer) % 2:
            text = self._trim_full_stop(text.removesuffix(self._closer).rstrip(BLANKS))
        return text

    def _trim_full_stop(self, text: str) -> str:
        if self._sentence and text and text[-1] in _FULL_STOPS and not _KEEPS_FULL_STOP.match(text):
            return text[:-1].rstrip(BLANKS)
        return text

    def _position(self, index: int, bisect: Callable[[list[int], int], int]) -> int:
        """Where the answer's `index` lies in the text. `bisect` says on which side of a dropped token."""
        anchor = bisect(self._indexes, index)
        if anchor == len(self._indexes) or self._indexes[anchor] != index:
            anchor -= 1
        return self._positions[anchor] + index - self._indexes[anchor]
