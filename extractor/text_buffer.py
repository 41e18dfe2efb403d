"""Generated text as it arrives, with searches that wait until their result is certain.

A search is a generator that yields while more text could change its result. Rules written on top of
these searches therefore cannot tell how the text was cut into chunks. A whole text never waits.
"""

import io
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias, TypeVar

from extractor.patterns import LOOKBEHIND, Choice, Pattern
from extractor.stops import Stops

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]

NO_STOPS = Stops(())


class Hit(NamedTuple):
    kind: str  # the name of the group that matched
    start: int
    end: int


class TextBuffer:
    """Positions count code points from the start of the text. Searches see nothing from `limit` on."""

    def __init__(self) -> None:
        self.limit = 0
        self._start = 0  # where the model's own text begins
        self.stopped = False  # a stop string or stop token stands at `limit`
        self._store = io.StringIO(newline="")
        self.size = 0
        self._complete = False  # nothing more will be appended
        self._closed = False  # `limit` will not move again
        self._stops = NO_STOPS
        self._stop_tokens: list[int] = []
        self._first_stop_token: int | None = None
        self._stopping = False
        # Searches run on a copy of the text from `_offset` to `limit`, which stays short in a stream.
        self._window = ""
        self._offset = 0
        self._probed: dict[Pattern, tuple[int, int]] = {}  # from where, and the first uncertain position
        self._found: dict[Pattern, tuple[int, Hit | None]] = {}  # from where, and the next match

    def append(self, chunk: str) -> None:
        self._store.seek(self.size)
        self.size += self._store.write(chunk)

    def append_stop_token(self) -> None:
        self._stop_tokens.append(self.size)
        if self._stopping and self._first_stop_token is None:
            self._first_stop_token = self.size

    def complete(self) -> None:
        self._complete = True

    def obey_stops(self, stops: Stops, start: int) -> None:
        """Stops count from `start`, where the echoed prompt ends and the model's own text begins."""
        self._stopping = True
        if not (start or stops or self._stop_tokens):
            return
        self._stops = stops
        self._first_stop_token = next((at for at in self._stop_tokens if at >= start), None)
        self._offset = self.limit = start
        self._window, self._closed = "", False
        self._start = start
        self.advance()

    def advance(self) -> None:
        """Let searches see what was appended, up to any stop or what may be the beginning of one."""
        if self._closed:
            return
        at_token = self._first_stop_token is not None
        fresh = self._stored(
            self.limit, self.size if self._first_stop_token is None else self._first_stop_token
        )
        ended = self._complete or at_token
        length, at_stop = self._stops.clear_length(fresh, more_to_come=not ended)
        self._window += fresh[:length]
        self.limit += length
        self.stopped = at_stop or at_token
        self._closed = at_stop or ended
        self._probed.clear()
        self._found.clear()

    def cut(self, end: int) -> None:
        """Hide a complete text from `end` on."""
        self._window, self._offset, self.limit = self.text(self._start, end), self._start, end
        self.stopped = False
        self._found.clear()

    def text(self, start: int, end: int) -> str:
        if start >= self._offset:
            return self._window[start - self._offset : end - self._offset]
        return self._stored(start, min(end, self.limit))

    def before(self, position: int) -> str:
        """The model's own text just before `position`."""
        return self.text(max(self._start, position - LOOKBEHIND), position)

    def peek(self, start: int, length: int) -> Waiting[str]:
        while not self._closed and self.limit < start + length:
            yield
        return self.text(start, start + length)

    def expect(self, text: str, position: int) -> Waiting[bool]:
        """Whether `text` stands at `position`."""
        self._reach_back(position)
        agreed = 0
        while text.startswith(seen := self.text(position + agreed, position + len(text)), agreed):
            agreed += len(seen)
            if agreed == len(text) or self._closed:
                break
            self._forget_before(position + agreed)
            yield
        return agreed == len(text)

    def match(self, pattern: Pattern | Choice, position: int) -> Waiting[Hit | None]:
        """The match that begins at `position`."""
        if self._offset:
            self._reach_back(position)
        for part in pattern.parts:
            while not self._closed and part.probe.match(self._window, position - self._offset, partial=True):
                self._forget_before(position)
                yield
            if found := part.compiled.match(self._window, position - self._offset):
                return Hit(found.lastgroup or "", position, found.end() + self._offset)
        return None

    def search(
        self, pattern: Pattern | Choice, position: int, passed: Callable[[str], None] | None = None
    ) -> Waiting[Hit | None]:
        """The first match from `position`. `passed` gets the text before it, as soon as that is certain."""
        if self._offset:
            self._reach_back(position)
        while True:
            first, certain = None, self.limit
            if not self._closed:
                certain = min([self._certain_until(part, position) for part in pattern.parts])
            for part in pattern.parts:
                if certain > position and (hit := self._next(part, position)) and hit.start < certain:
                    first, certain = hit, hit.start
            if passed and certain > position:
                passed(self._window[position - self._offset : certain - self._offset])
            if first or self._closed:
                return first
            position = certain
            self._forget_before(position)
            yield

    def _next(self, pattern: Pattern, position: int) -> Hit | None:
        # Remembered, or one part would search to the end again at each match of another.
        start, hit = self._found.get(pattern, (self.limit, None))
        if position < start or (hit and hit.start < position):
            offset = self._offset
            found = pattern.compiled.search(self._window, position - offset)
            hit = Hit(found.lastgroup or "", found.start() + offset, found.end() + offset) if found else None
            self._found[pattern] = position, hit
        return hit

    def _certain_until(self, pattern: Pattern, position: int) -> int:
        # Remembered, or a long chunk with many matches would be probed once for each.
        start, until = self._probed.get(pattern, (0, -1))
        if not start <= position <= until:
            found = pattern.probe.search(self._window, position - self._offset, partial=True)
            until = found.start() + self._offset if found else self.limit
            self._probed[pattern] = position, until
        return until

    def _forget_before(self, position: int) -> None:
        if position - self._offset > 4 * LOOKBEHIND:
            self._window = self._window[position - LOOKBEHIND - self._offset :]
            self._offset = position - LOOKBEHIND

    def _reach_back(self, position: int) -> None:
        if self._offset > self._start and position - LOOKBEHIND < self._offset:
            self._offset = max(self._start, position - LOOKBEHIND)
            self._window = self._stored(self._offset, self.limit)

    def _stored(self, start: int, end: int) -> str:
        self._store.seek(start)
        return self._store.read(max(0, end - start))
