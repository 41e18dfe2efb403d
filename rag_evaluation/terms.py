"""What a text says, as the numbers and the stems of the words that carry its meaning."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Self

from rag_evaluation.numbers import Number, find_numbers

_FILLER_WORDS = """a an the and or but of in on at to for from by with as into than that this these those it
    its he she they his her their them we our you your i is are was were be been being has have had do does
    did will would can could may might should also there such so which who whom whose what when where why
    how many much s about approximately around roughly some"""
_FILLERS = frozenset(_FILLER_WORDS.split())
_NEGATIONS = frozenset(("no", "not", "never", "cannot", "without"))
_WORD = re.compile(r"[぀-鿿]|[^\W_぀-鿿]+[+#]*")  # Chinese and Japanese have no spaces


@dataclass(frozen=True, slots=True)
class Terms:
    words: frozenset[str]
    numbers: tuple[Number, ...]
    denied: frozenset[str]  # the words that stand only after a negation

    @classmethod
    def of(cls, text: str) -> Self:
        numbers = find_numbers(text)
        edges = [0, *(edge for number in numbers for edge in (number.start, number.end)), len(text)]
        rest = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        words = [word for word in plain_words(rest) if word not in _FILLERS]
        stems = [
            (_stem(word), before in _NEGATIONS)
            for before, word in zip(["", *words], words, strict=False)
            if word not in _NEGATIONS
        ]
        every = frozenset(stem for stem, _ in stems)
        return cls(every, tuple(numbers), every - {stem for stem, is_denied in stems if not is_denied})

    def __len__(self) -> int:
        return len(self.words) + len(self.numbers)

    def beyond(self, known: "Terms") -> "Terms":
        """Less what `known` says too. Of an answer beyond its question, that is its news."""
        numbers = tuple(n for n in self.numbers if not any(k.states(n) for k in known.numbers))
        return replace(self, words=self.words - (known.words - self.denied), numbers=numbers)

    def share_in(self, other: "Terms") -> float:
        """0 where there is nothing to find."""
        found = sum(any(theirs.states(mine) for theirs in other.numbers) for mine in self.numbers)
        return (found + len(self.words & other.words)) / (len(self) or 1)

    def contradicts(self, other: "Terms") -> bool:
        return bool((self.denied ^ other.denied) & self.words & other.words)


def plain_words(text: str) -> list[str]:
    """In lower case and without accents. The dots of "U.S." go, so that it is "US"."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    text = re.sub(r"(?:\b(?:ca|wo))?n['’]t\b", " not", text)
    return _WORD.findall(re.sub(r"(?<=\b[a-z])\.(?=[a-z]\b)", "", text))


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ie[sd]|y|ing|e[sd]?|(?<!s)s)$", "", word)
