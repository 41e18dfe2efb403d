"""Regular expressions that know when more text could change their match, and the shared pieces of them."""

from collections.abc import Iterable
from functools import cached_property, lru_cache

import regex

# White space, and the invisible characters that pass for it.
BLANKS = (
    "\x00\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008"
    "\u2009\u200a\u200b\u2028\u2029\u202f\u205f\u2060\u3000\ufeff"
)
BLANK = r"[\x00\x1c-\x1f\s\u200b\u2060\ufeff]"
VISIBLE = r"[^\x00\x1c-\x1f\s\u200b\u2060\ufeff]"
END = r"(?![\s\S])"
WORD_END = r"(?![\p{L}\d])"
NEVER = "(?!)"

LOOKBEHIND = 64  # no pattern looks further back than this


class Pattern:
    """A pattern for text that is still growing. It is compiled when first used.

    Every repeat in it must be bounded, which bounds both the text held back and the time spent on a
    character. Write END and WORD_END for `$` and `\\b`: those two do not report that they met the end.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.parts: tuple[Pattern, ...] = (self,)

    @cached_property
    def compiled(self) -> regex.Pattern[str]:
        return regex.compile(self.source)

    @cached_property
    def probe(self) -> regex.Pattern[str]:
        """Never matches, so it tries every path, and gives a partial match if any path meets the end."""
        return regex.compile(f"(?:{self.source}){NEVER}")


class Choice:
    """The earliest match of any part, and on a tie the earlier part's.

    Compiling takes milliseconds, and a request may bring its own delimiters. So they get parts of their own,
    and the rest is compiled once for all contracts.
    """

    def __init__(self, *parts: Pattern) -> None:
        self.parts = parts


_shared = lru_cache(maxsize=4096)(Pattern)
FIRST_VISIBLE = Pattern(VISIBLE)


def any_of(sources: Iterable[str]) -> str:
    return f"(?:{'|'.join(sources) or NEVER})"


def named(**sources: str) -> Pattern:
    """A choice whose match tells, by `lastgroup`, which source it was. Earlier sources win ties."""
    # An empty group after each source, not one around it, lets a failing source be skipped at a glance.
    return _shared(any_of(f"(?:{source})(?P<{name}>)" for name, source in sources.items() if source))
