"""Stop strings. Those made of white space alone are left to the grammar, as they wait for the answer."""

from bisect import bisect_right


class Stops:
    def __init__(self, stops: tuple[str, ...]) -> None:
        self._sorted = sorted({stop for stop in stops if not stop.isspace()})
        self._initials = {stop[0] for stop in self._sorted}
        self._longest = max(map(len, self._sorted), default=0)

    def __bool__(self) -> bool:
        return bool(self._sorted)

    def clear_length(self, text: str, more_to_come: bool) -> tuple[int, bool]:
        """How much of `text` is certain to lie before any stop, and whether a stop is certain to follow."""
        if not self._sorted or (len(text) < 64 and self._initials.isdisjoint(text)):
            return len(text), False
        first = len(text)
        for stop in self._sorted:
            if (found := text.find(stop, 0, first + len(stop) - 1)) >= 0:
                first = found
        if more_to_come:
            # A longer stop that began earlier, and is not yet complete, would still win.
            for start in range(max(0, len(text) - self._longest + 1), first):
                if text[start] in self._initials and self._could_grow_into_stop(text[start:]):
                    return start, False
        return first, first < len(text)

    def _could_grow_into_stop(self, tail: str) -> bool:
        index = bisect_right(self._sorted, tail)
        return index < len(self._sorted) and self._sorted[index].startswith(tail)
