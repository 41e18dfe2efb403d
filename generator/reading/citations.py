"""Finds an answer in the text that the model read, and spells it as that text does.

The model reads `Győr` as `Gy<unk>r`, `6½` as `61<unk>2` and a newline as a space, so its quotations differ
from their source. Both sides are therefore compared by a key: the case-folded characters that the model can
read, without white space.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from generator.bundle.tokenizer import CLUSTER, UNKNOWN

NOT_A_PASSAGE = -1
_SHORTEST_CASELESS_KEY = 4  # below this, case is meaning: "US" is no quotation of "us"


@dataclass(frozen=True, slots=True)
class Excerpt:
    """`text` is `context[passage][start:start + len(text)]`, or a part of the question."""

    passage: int
    start: int
    text: str


class Speller:
    def __init__(self, excerpts: Sequence[Excerpt], readings: Mapping[str, str]) -> None:
        """`excerpts` come in order of preference. `readings` is from `Tokenizer.readings`."""
        self._readings = readings
        self._sources = [_Quotable(excerpt, readings) for excerpt in excerpts]

    def quote(self, answer: str) -> Excerpt | None:
        """The place that `answer` quotes. An exact match comes before one that needs respelling."""
        for source in self._sources:
            if source.excerpt.passage != NOT_A_PASSAGE and (found := source.exact(answer)):
                return found
        if not _key(answer):
            # Nothing but unknown tokens: certain only where the passages have just one unreadable stretch.
            runs = [run for source in self._sources for run in source.unreadable_runs()]
            return runs[0] if len({run.text for run in runs}) == 1 else None
        respellings = (
            found
            for source in self._sources
            if source.excerpt.passage != NOT_A_PASSAGE or UNKNOWN in answer
            for found in source.respellings(answer)
        )
        return min(respellings, key=lambda found: self._distance(answer, found.text), default=None)

    def _distance(self, answer: str, spelling: str) -> tuple[bool, bool]:
        """Prefers a place with unknown tokens where the answer has them, and then one with its case."""
        read = "".join(self._readings.get(cluster, cluster) for cluster in CLUSTER.findall(spelling))
        ours, theirs = (regex.sub(f"{UNKNOWN}+", UNKNOWN, "".join(text.split())) for text in (answer, read))
        return ours.casefold() != theirs.casefold(), ours != theirs

    def settled(self, beginning: str) -> str:
        """The part of `beginning` that no respelling changes, however the answer goes on."""
        beginning = beginning.partition(UNKNOWN)[0]
        if not (key := _key(beginning)):
            return ""
        spellings = (text for source in self._sources for text in source.beginnings(key))
        return os.path.commonprefix([beginning, *spellings])  # noqa: RUF071


def _key(text: str) -> str:
    return _legible(text).casefold()


def _legible(text: str) -> str:
    return "".join(text.replace(UNKNOWN, "").split())


class _Quotable:
    """One excerpt. Positions called `first` and `last` count clusters, and `last` is inclusive."""

    def __init__(self, excerpt: Excerpt, readings: Mapping[str, str]) -> None:
        self.excerpt = excerpt
        self._readings = readings

    def exact(self, answer: str) -> Excerpt | None:
        start = -1
        while (start := self.excerpt.text.find(answer, start + 1)) >= 0:
            if self._is_whole(start, start + len(answer)):
                return self._slice(start, start + len(answer))
        return None

    def respellings(self, answer: str) -> Iterator[Excerpt]:
        key = _key(answer)
        for first, last in self._matches(key):
            read = _legible("".join(self._read[first : last + 1]))
            if len(key) < _SHORTEST_CASELESS_KEY and not read.startswith(_legible(answer)):
                continue
            first = self._widen(first, -1, over_symbols=answer.startswith(UNKNOWN))
            last = self._widen(last, 1, over_symbols=answer.endswith(UNKNOWN))
            if self._is_whole(self._offsets[first], self._offsets[last + 1]):
                yield self._slice(self._offsets[first], self._offsets[last + 1])

    def beginnings(self, key: str) -> Iterator[str]:
        """How each respelling of an answer that starts with `key` would start."""
        for first, last in self._matches(key):
            start = self._offsets[self._widen(first, -1, over_symbols=False)]
            if not self._joins(start):
                yield self.excerpt.text[start : self._offsets[last + 1]]

    def unreadable_runs(self) -> Iterator[Excerpt]:
        if self.excerpt.passage != NOT_A_PASSAGE:
            marks = "".join("x" if self._is_lost(at) else " " for at in range(len(self._read)))
            for run in regex.finditer("x+", marks):
                yield self._slice(self._offsets[run.start()], self._offsets[run.end()])

    @cached_property
    def _clusters(self) -> list[str]:
        return CLUSTER.findall(self.excerpt.text)

    @cached_property
    def _read(self) -> list[str]:
        return [self._readings.get(cluster, cluster) for cluster in self._clusters]

    @cached_property
    def _offsets(self) -> list[int]:
        offsets = [0]
        for cluster in self._clusters:
            offsets.append(offsets[-1] + len(cluster))
        return offsets

    @cached_property
    def _keyed(self) -> tuple[str, list[int]]:
        """The excerpt's key, and for each of its characters the cluster that it came from."""
        known = {read: _key(read) for read in set(self._read)}
        keys = [known[read] for read in self._read]
        return "".join(keys), [at for at, key in enumerate(keys) for _ in key]

    def _matches(self, key: str) -> Iterator[tuple[int, int]]:
        keyed, origins = self._keyed
        at = -1
        while (at := keyed.find(key, at + 1)) >= 0:
            if at == 0 or origins[at - 1] != origins[at]:
                yield origins[at], origins[at + len(key) - 1]

    def _is_lost(self, at: int) -> bool:
        return 0 <= at < len(self._read) and UNKNOWN in self._read[at] and not _key(self._read[at])

    def _widen(self, edge: int, way: int, over_symbols: bool) -> int:
        """Take in unreadable letters of the same word, and symbols too where the model wrote one."""
        at = edge
        if over_symbols:
            while 0 <= at + way < len(self._read) and self._read[at + way].isspace():
                at += way
        elif not self._clusters[edge][0].isalpha():
            return edge
        while self._is_lost(at + way) and (over_symbols or self._clusters[at + way][0].isalpha()):
            edge = at = at + way
        return edge

    def _joins(self, offset: int) -> bool:
        """Whether `offset` lies inside a word or a number."""
        return bool(offset and _INSIDE.match(self.excerpt.text, offset))

    def _is_whole(self, start: int, end: int) -> bool:
        return not self._joins(start) and not self._joins(end)

    def _slice(self, start: int, end: int) -> Excerpt:
        return Excerpt(self.excerpt.passage, self.excerpt.start + start, self.excerpt.text[start:end])


_INSIDE = regex.compile(r"(?<=[\p{L}\p{M}])\p{L}|(?<=\p{N})\p{N}|\p{M}")
