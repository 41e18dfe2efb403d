"""Reads one answer, from its first character to whatever ends it."""

import json
from collections.abc import Callable

import regex

from extractor.delimiters import Delimiter, Kind
from extractor.draft import Draft, Tidied
from extractor.grammar import Grammar
from extractor.opening import Opening
from extractor.patterns import FIRST_VISIBLE, WORD_END, Pattern
from extractor.tape import Hit, Tape, Waiting

_JSON_NULL = Pattern(f"(?:null|None){WORD_END}")


class BodyReader:
    """`is_meant` says whether a delimiter is meant as one, and so ends the answer before it."""

    def __init__(
        self,
        tape: Tape,
        grammar: Grammar,
        abstention: regex.Pattern[str],
        is_meant: Callable[[Delimiter, Hit], Waiting[bool]],
    ) -> None:
        self.draft: Draft | None = None  # the answer being read, or the last one read
        self._tape = tape
        self._grammar = grammar
        self._is_meant = is_meant
        self._abstention = abstention

    def read(self, opening: Opening, start: int) -> Waiting[tuple[Draft, Hit | None]]:
        """The answer, and what ended it; None is the end of the text."""
        delimiter, grammar = opening.delimiter, self._grammar
        if delimiter.kind is Kind.FIELD:
            return (yield from self._json_value(start, opening.quote))
        if delimiter.kind in (Kind.PAIR, Kind.BRACKET):
            draft = Draft(start, self._abstention)
            return (yield from self._until(grammar.paired_end[delimiter], start, draft, depth=1))
        draft = Draft(start, self._abstention, sentence=opening.sentence, closer=opening.closer)
        ends = grammar.sentence_end if opening.sentence else grammar.label_end
        return (yield from self._until(grammar.paragraph_end if opening.block else ends, start, draft))

    def read_undelimited(self, start: int) -> Waiting[tuple[Tidied, bool]]:
        """The text itself as the answer, and whether something ended it."""
        first = yield from self._tape.search(FIRST_VISIBLE, start)
        start = first.start if first else start
        draft, ending = yield from self._until(self._grammar.whole_end, start, Draft(start, self._abstention))
        return draft.tidy(), ending is not None

    def _json_value(self, start: int, open_quote: str) -> Waiting[tuple[Draft, Hit | None]]:
        grammar = self._grammar
        first = open_quote or (yield from self._tape.peek(start, 1))
        if first in grammar.string_end:
            start += not open_quote
            draft = Draft(start, self._abstention, verbatim=True)
            return (yield from self._until(grammar.string_end[first], start, draft))
        draft = Draft(start, self._abstention, verbatim=True)
        if first in ("[", "{"):
            return (yield from self._until(grammar.nested_end, start, draft, keep_closer=True))
        if null := (yield from self._tape.match(_JSON_NULL, start)):
            return draft, null._replace(kind="close")
        return (yield from self._until(grammar.scalar_end, start, draft))

    def _until(
        self, ends: Pattern, position: int, draft: Draft, depth: int = 0, keep_closer: bool = False
    ) -> Waiting[tuple[Draft, Hit | None]]:
        tape, self.draft, in_string = self._tape, draft, False
        while hit := (yield from tape.search(ends, position, draft.add)):
            kind, position = hit.kind, hit.end
            if kind == "filler":
                draft.replace(hit.start, hit.end, "")
                continue
            text = tape.text(hit.start, hit.end)
            if kind == "escape":
                draft.replace(hit.start, hit.end, "'" if text == "\\'" else json.loads(f'"{text}"'))
                continue
            if kind == "quote":
                in_string = not in_string
            elif kind in ("open", "close"):
                depth += 0 if in_string else 1 if kind == "open" else -1
                if depth <= 0:
                    draft.add(text if keep_closer else "")
                    break
            elif kind in ("delimiter", "led_in"):
                bare = yield from tape.search(self._grammar.openers, hit.start)  # without its lead-in
                if bare and (yield from self._is_meant(self._grammar.delimiters[bare.kind], bare)):
                    break
            elif kind != "escaped":
                break
            draft.add(text)
        return draft, hit
