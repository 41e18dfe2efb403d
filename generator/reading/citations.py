"""Finds an answer in the text that the model read, and spells it as that text does.

The model reads `Győr` as `Gy<unk>r`, `6½` as `61<unk>2` and a newline as a space, so its quotations differ
from their source. Both sides are therefore compared by a key: the case-folded characters that the model can
read, without white space.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import regex

from generator.characters import CLUSTER, UNKNOWN
from generator.reading.excerpts import NOT_A_PASSAGE, Excerpt

_SHORTEST_CASELESS_KEY = 4  # below this, case is meaning: "US" is no quotation of "us"


class Citer:
    def __init__(self, excerpts: Sequence[Excerpt], readings: Mapping[str, str]) -> None:
        """`excerpts` come in order of preference. `readings` is from `Tokenizer.readings`."""
        self._readings = readings
        self._sources = [_Quotable(excerpt, readings) for excerpt in excerpts]

    def cite(self, answer: str) -> Excerpt | None:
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

    def follow(self) -> "GrowingQuotation":
        return GrowingQuotation(self._sources)


class GrowingQuotation:
    """Hands out the part of a growing answer that no respelling changes, however the answer goes on."""

    def __init__(self, sources: Sequence["_Quotable"]) -> None:
        self._sources = sources
        self._places: list[tuple[_Quotable, int, int]] | None = None  # with where its key and its text start
        self._key_length = self._released = 0
        self._held = ""
        self._is_open = True  # until an unknown token, which any stretch of a passage may replace

    def feed(self, piece: str) -> str:
        if self._is_open:
            piece, unknown, _ = piece.partition(UNKNOWN)
            self._is_open = not unknown
            self._held += piece
            if key := _key(piece):
                self._narrow(key)
        if self._places is None:
            return ""
        spellings = (
            source.excerpt.text[start + self._released : source.end_of(at + self._key_length)]
            for source, at, start in self._places
        )
        settled = os.path.commonprefix([self._held, *spellings])  # noqa: RUF071
        self._held, self._released = self._held[len(settled) :], self._released + len(settled)
        return settled

    def _narrow(self, key: str) -> None:
        if self._places is None:
            self._places = [(source, *place) for source in self._sources for place in source.beginnings(key)]
        else:
            done = self._key_length
            self._places = [place for place in self._places if place[0].key.startswith(key, place[1] + done)]
        self._key_length += len(key)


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
        for at in self._matches(key):
            first, last = self._origins[at], self._origins[at + len(key) - 1]
            read = _legible("".join(self._read[first : last + 1]))
            if len(key) < _SHORTEST_CASELESS_KEY and not read.startswith(_legible(answer)):
                continue
            first = self._widen(first, -1, over_symbols=answer.startswith(UNKNOWN))
            last = self._widen(last, 1, over_symbols=answer.endswith(UNKNOWN))
            if self._is_whole(self._offsets[first], self._offsets[last + 1]):
                yield self._slice(self._offsets[first], self._offsets[last + 1])

    def beginnings(self, key: str) -> Iterator[tuple[int, int]]:
        """Where each respelling of an answer that starts with `key` would start, in the key and the text."""
        for at in self._matches(key):
            start = self._offsets[self._widen(self._origins[at], -1, over_symbols=False)]
            if not self._joins(start):
                yield at, start

    def end_of(self, key_length: int) -> int:
        return self._offsets[self._origins[key_length - 1] + 1]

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
    def _keys(self) -> list[str]:
        known = {read: _key(read) for read in set(self._read)}
        return [known[read] for read in self._read]

    @cached_property
    def key(self) -> str:
        return "".join(self._keys)

    @cached_property
    def _origins(self) -> list[int]:
        """For each character of `key`, the cluster that it came from."""
        return [at for at, key in enumerate(self._keys) for _ in key]

    def _matches(self, key: str) -> Iterator[int]:
        at = -1
        while (at := self.key.find(key, at + 1)) >= 0:
            if at == 0 or self._origins[at - 1] != self._origins[at]:
                yield at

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
