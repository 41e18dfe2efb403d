"""The little English that reading a conversation takes."""

import re

ASKING = frozenset(["who", "whom", "whose", "what", "which", "when", "where", "why", "how"])
BE = frozenset(["is", "are", "was", "were"])
DO = frozenset(["do", "does", "did", "can", "could", "will", "would", "should", "may", "must"])
AUXILIARIES = BE | DO | {"has", "have", "had"}
DETERMINERS = frozenset(["the", "a", "an", "our", "my", "your", "this", "that", "these", "those"])
PREPOSITIONS = frozenset(
    re.findall(
        r"\w+", "of in on at to for from by with about as into over under between after before during than"
    )
)
PERSONS = frozenset(["he", "him", "his", "she", "her"])
THINGS = frozenset(["it", "its", "they", "them", "their"])
_OTHERS = "and or but so then not be been i we you me us there also first last ever please tell many much s"
FUNCTION_WORDS = ASKING | AUXILIARIES | DETERMINERS | PREPOSITIONS | PERSONS | THINGS | set(_OTHERS.split())

WORD = re.compile(r"\w+(?:[-.,&]\w+)*")


def stems(text: str) -> set[str]:
    """Of the words that carry meaning. Four letters are enough to match "opened" with "open"."""
    return {word[:4] for word in set(WORD.findall(text.lower())) - FUNCTION_WORDS}


def is_question(line: str) -> bool:
    """A search query has no question mark, and a statement that begins "When the ..." has a full stop."""
    line = line.strip()
    first = WORD.match(line.lower())
    begins_as_one = first is not None and first[0] in ASKING | AUXILIARIES
    return line.endswith(("?", "？")) or (begins_as_one and not line.endswith((".", ":", "!")))
