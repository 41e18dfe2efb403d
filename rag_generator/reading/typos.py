"""Mends a question's slips of the keyboard with the passages' own words."""

import re
from collections.abc import Callable, Iterator
from string import ascii_lowercase

from rag_generator.reading.normalising import mended

# A capital marks a name, and a name that is one letter from another is still another name.
_MENDABLE = re.compile(r"(?<![\w'’./@-])[a-z]{5,24}(?![\w/@-])")
_WORD = re.compile(r"[A-Za-z]{4,25}")
_MOST_WORDS = 16


class Typos:
    def __init__(self, question: str, is_common: Callable[[str], bool]) -> None:
        """`is_common` knows words that are surely no slip."""
        self._question = question
        rare = [word for word in dict.fromkeys(_MENDABLE.findall(question)) if not is_common(word)]
        self._rare = rare[:_MOST_WORDS]
        self._seen: set[str] = set()

    def read(self, text: str) -> None:
        if self._rare:
            self._seen.update(_WORD.findall(mended(text)))

    def mended(self) -> str:
        """A word changes where the passages lack it, and have just one that is a keystroke away."""
        spelt = {word.lower() for word in self._seen}
        meant = {}
        for word in self._rare:
            near = set() if word in spelt else spelt.intersection(_slips(word))
            if len(near) == 1 and (other := near.pop()) in self._seen:
                meant[word] = other
        return _MENDABLE.sub(lambda found: meant.get(found[0], found[0]), self._question)


def _slips(word: str) -> Iterator[str]:
    """The first letter is seldom mistyped, and another last letter is another form of the word."""
    for at in range(1, len(word) - 1):
        before, after = word[:at], word[at:]
        yield before + after[1:]
        yield before + after[1] + after[0] + after[2:]
        for letter in ascii_lowercase:
            yield before + letter + after
            yield before + letter + after[1:]
