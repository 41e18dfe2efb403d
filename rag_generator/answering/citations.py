"""Finds an answer in the text that the model read, and spells it as that text does.

The model reads `Győr` as `Gy<unk>r`, `6½` as `61<unk>2` and a newline as a space, so its quotations differ
from their source. Both sides are therefore compared by a key: the case-folded characters that the model can
read, without white space.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple

import regex

from rag_generator.answering.evidence import Evidence, is_verdict
from rag_generator.characters import CLUSTER, UNKNOWN, UNSPACED
from rag_generator.reading.excerpts import NOT_A_PASSAGE, Excerpt
from rag_generator.reading.normalising import LINE_END_HYPHEN

_MOST_PLACES = 256  # that are weighed, so that text that repeats itself costs no more than prose
_SHORTEST_CASELESS_KEY = 4  # below this, case is meaning: "US" is no quotation of "us"


class _Place(NamedTuple):
    excerpt: Excerpt
    start: int
    end: int

    @property
    def quotation(self) -> Excerpt:
        return self.excerpt.part(self.start, self.end)


class Citer:
    def __init__(self, excerpts: Sequence[Excerpt], readings: Mapping[str, str]) -> None:
        """`excerpts` are a prompt's, with the question last. `readings` is from `Tokenizer.readings`."""
        self._readings = readings
        self._excerpts = excerpts
        self._sources = [_Quotable(excerpt, readings) for excerpt in excerpts]
        # A hyphen at a line's end may be a word's own, so such an excerpt is searched both ways.
        self._sources += [
            _Quotable(excerpt, readings, hyphens)
            for excerpt in excerpts
            if (hyphens := {found.start() for found in LINE_END_HYPHEN.finditer(excerpt.text)})
        ]

    def cite(self, answer: str) -> Excerpt | None:
        """The place that `answer` quotes. Of several, the one that the question's words stand around."""
        passages = [source for source in self._sources if source.excerpt.passage != NOT_A_PASSAGE]
        if not (places := _exact(passages, answer)) and not _key(answer):
            # Nothing but unknown tokens: certain only where the passages have just one unreadable stretch.
            places = [run for source in passages for run in source.unreadable_runs()]
            return places[0].quotation if len({run.quotation.text for run in places}) == 1 else None
        if places or is_verdict(answer):
            # A sentence's first word has a capital, which the model may give or leave out.
            if len(answer) > 2 or is_verdict(answer):
                places += _exact(passages, answer[0].swapcase() + answer[1:]) if answer[0].isalpha() else []
        else:
            sources = self._sources if UNKNOWN in answer else passages
            places = list(islice((p for source in sources for p in source.respellings(answer)), _MOST_PLACES))
            distances = [self._distance(answer, place.quotation.text) for place in places]
            places = [p for p, distance in zip(places, distances, strict=True) if distance == min(distances)]
        if len(places) > 1 or (places and is_verdict(answer)):
            evidence = Evidence(self._excerpts[-1].text, self._excerpts)
            places = [place for place in places if not is_verdict(answer) or evidence.quotes_verdict(*place)]
            places.sort(key=lambda place: -evidence.support(*place))
        return places[0].quotation if places else None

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


def _exact(sources: Sequence["_Quotable"], answer: str) -> list[_Place]:
    return list(dict.fromkeys(islice((p for source in sources for p in source.exact(answer)), _MOST_PLACES)))


def _key(text: str) -> str:
    return _legible(text).casefold()


def _legible(text: str) -> str:
    return "".join(text.replace(UNKNOWN, "").replace("\xad", "").split())


class _Quotable:
    """One excerpt. Positions called `first` and `last` count clusters, and `last` is inclusive."""

    def __init__(self, excerpt: Excerpt, readings: Mapping[str, str], unread: Collection[int] = ()) -> None:
        """`unread` are the offsets of characters to pass over."""
        self.excerpt = excerpt
        self._unread = unread
        self._readings = readings

    def exact(self, answer: str) -> Iterator[_Place]:
        start = -1
        while (start := self.excerpt.text.find(answer, start + 1)) >= 0:
            if self._is_whole(start, start + len(answer)):
                yield _Place(self.excerpt, start, start + len(answer))

    def respellings(self, answer: str) -> Iterator[_Place]:
        key = _key(answer)
        for at in self._matches(key):
            first, last = self._origins[at], self._origins[at + len(key) - 1]
            read = _legible("".join(self._read[first : last + 1]))
            if len(key) < _SHORTEST_CASELESS_KEY and not read.startswith(_legible(answer)):
                continue
            first = self._widen(first, -1, over_symbols=answer.startswith(UNKNOWN))
            last = self._widen(last, 1, over_symbols=answer.endswith(UNKNOWN))
            if self._is_whole(self._offsets[first], self._offsets[last + 1]):
                yield _Place(self.excerpt, self._offsets[first], self._offsets[last + 1])

    def beginnings(self, key: str) -> Iterator[tuple[int, int]]:
        """Where each respelling of an answer that starts with `key` would start, in the key and the text."""
        for at in self._matches(key):
            start = self._offsets[self._widen(self._origins[at], -1, over_symbols=False)]
            if not self._joins(start):
                yield at, start

    def end_of(self, key_length: int) -> int:
        return self._offsets[self._origins[key_length - 1] + 1]

    def unreadable_runs(self) -> Iterator[_Place]:
        if self.excerpt.passage != NOT_A_PASSAGE:
            marks = "".join("x" if self._is_lost(at) else " " for at in range(len(self._read)))
            for run in regex.finditer("x+", marks):
                yield _Place(self.excerpt, self._offsets[run.start()], self._offsets[run.end()])

    @cached_property
    def _clusters(self) -> list[str]:
        return CLUSTER.findall(self.excerpt.text)

    @cached_property
    def _read(self) -> list[str]:
        read = [self._readings.get(cluster, cluster) for cluster in self._clusters]
        return ["" if at in self._unread else one for at, one in zip(self._offsets, read, strict=False)]

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(map(len, self._clusters))]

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


_SPACED = rf"[\p{{L}}--{UNSPACED}]"
_BREAK = r"(?:\xad\s{0,8}|-\r?\n\x20{0,32})"
# The offsets inside a word or a number. Each line has examples, with | at the offset.
_INSIDE = regex.compile(
    r"(?<=[\p{L}\p{M}])\p{L} | (?<=\p{N})\p{N} | \p{M}"  # no|rth, 19|81
    rf"| (?<={_SPACED})\p{{N}} | (?<=\p{{N}}){_SPACED} | (?<=\w)_\w | (?<=\w_)\w"  # bz|2, 3|D, max|_size
    rf"| (?<={_SPACED}-)\d | (?<={_SPACED})-\d"  # UTF-|8
    r"| (?<=\d)[.:]\d | (?<=\d[.:])\d | (?<=\d),\d{3}(?!\d) | (?<=\d,)\d{3}(?!\d)"  # 2|.0, 9:|30, 1,|000
    r"| (?<=(?:^|[\s(=])[-−.])\d"  # -|5, .|5
    r"| (?<=\p{L})['’]t\b | (?<=\p{L}['’])\p{Ll}"  # can|'t
    rf"| (?<=\p{{Ll}}){_BREAK}\p{{Ll}} | (?<=\p{{Ll}}{_BREAK})\p{{Ll}}",  # a word broken at a line's end
    regex.V1 | regex.VERBOSE,
)
