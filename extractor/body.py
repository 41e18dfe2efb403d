"""Reads one answer, from its first character to whatever ends it."""

import json
from collections.abc import Callable

import regex

from extractor import latex, reasons
from extractor.citations import MARKER, NEXT_MARKER, is_citation, shown_words
from extractor.delimiters import Delimiter, Kind
from extractor.grammar import Grammar
from extractor.opening import Opening
from extractor.partial_answer import PartialAnswer, Tidied
from extractor.patterns import FIRST_VISIBLE, WORD_END, Choice, Pattern
from extractor.text_buffer import Hit, TextBuffer, Waiting

_JSON_NULL = Pattern(f"(?:null|None){WORD_END}")
_OPTION_WITH_REASON = Pattern(
    r"\*{0,2}(?:[A-HJ]\)?|\([A-Ja-e]\))\*{0,2}"
    r"(?=[,;:.]? (?:[-–—] |\()?(?:(?i:(?:this is )?because|since)|as|given|due to|which) )"
)


class BodyReader:
    """`is_meant` says whether a delimiter is meant as one, and so ends the answer before it."""

    def __init__(
        self,
        buffer: TextBuffer,
        grammar: Grammar,
        abstention: regex.Pattern[str],
        is_meant: Callable[[Delimiter, Hit], Waiting[bool]],
    ) -> None:
        self.answer: PartialAnswer | None = None  # the answer being read, or the last one read
        self._buffer = buffer
        self._grammar = grammar
        self._is_meant = is_meant
        self._abstention = abstention

    def read(self, opening: Opening, start: int) -> Waiting[tuple[PartialAnswer, Hit | None]]:
        """The answer, and what ended it; None is the end of the text."""
        delimiter, grammar = opening.delimiter, self._grammar
        if delimiter.kind is Kind.FIELD:
            return (yield from self._json_value(start, opening.quote))
        depth = 1 + (opening.groups or 0)
        if delimiter.kind in (Kind.PAIR, Kind.BRACKET):
            answer = PartialAnswer(start, self._abstention)
            return (yield from self._until(grammar.paired_end[delimiter], start, answer, depth))
        answer = PartialAnswer(start, self._abstention, sentence=opening.sentence, closer=opening.closer)
        if option := (yield from self._buffer.match(_OPTION_WITH_REASON, start)):
            answer.add(self._buffer.text(start, option.end))
            return answer, Hit("done", option.end, option.end)
        ends = grammar.sentence_end if opening.sentence else grammar.label_end
        ends = grammar.paragraph_end if opening.block else ends
        if opening.groups is not None:
            ends = Choice(*ends.parts, latex.BOUNDS)
        return (yield from self._until(ends, start, answer, depth, keep_reason=opening.keeps_reason))

    def read_undelimited(self, start: int) -> Waiting[tuple[Tidied, bool]]:
        """The text itself as the answer, and whether something ended it."""
        first = yield from self._buffer.search(FIRST_VISIBLE, start)
        start = first.start if first else start
        answer, ending = yield from self._until(
            self._grammar.whole_end, start, PartialAnswer(start, self._abstention)
        )
        return answer.tidy(), ending is not None

    def _json_value(self, start: int, open_quote: str) -> Waiting[tuple[PartialAnswer, Hit | None]]:
        grammar = self._grammar
        first = open_quote or (yield from self._buffer.peek(start, 1))
        if first in grammar.string_end:
            start += not open_quote
            answer = PartialAnswer(start, self._abstention, verbatim=True)
            return (yield from self._until(grammar.string_end[first], start, answer))
        answer = PartialAnswer(start, self._abstention, verbatim=True)
        if first in ("[", "{"):
            return (yield from self._until(grammar.nested_end, start, answer, keep_closer=True))
        if null := (yield from self._buffer.match(_JSON_NULL, start)):
            return answer, null._replace(kind="close")
        return (yield from self._until(grammar.scalar_end, start, answer))

    def _until(
        self,
        ends: Pattern | Choice,
        position: int,
        answer: PartialAnswer,
        depth: int = 0,
        keep_closer: bool = False,
        keep_reason: bool = False,
    ) -> Waiting[tuple[PartialAnswer, Hit | None]]:
        """`depth` counts the brackets that were opened before the answer. The outermost one ends it."""
        buffer, self.answer, in_string, outside = self._buffer, answer, False, depth
        while hit := (yield from buffer.search(ends, position, answer.add)):
            kind, position = hit.kind, hit.end
            if kind == "filler":
                answer.replace(hit.start, hit.end, "")
                continue
            if kind == "citation":
                position = yield from self._skip_citations(hit.start, answer)
                if answer.ends_sentence and (
                    position > hit.start or buffer.text(position, hit.end)[0] == " "
                ):
                    return answer, Hit("done", position, position)
                if position == hit.start:
                    answer.add(buffer.text(position, position := hit.end))
                continue
            text = buffer.text(hit.start, hit.end)
            if kind == "escape":
                answer.replace(hit.start, hit.end, "'" if text == "\\'" else json.loads(f'"{text}"'))
                continue
            if kind == "quote":
                in_string = not in_string
            elif kind in ("open", "close"):
                depth += 0 if in_string else 1 if kind == "open" else -1
                if depth <= 0:
                    answer.add(text if keep_closer else "")
                    break
                if depth < outside:
                    outside = depth
                    answer.replace(hit.start, hit.end, "")
                    continue
            elif kind == "reason":
                may_end = not keep_reason and reasons.is_complete(answer.tail, text)
                if may_end and (yield from buffer.match(reasons.REASON, hit.start)):
                    return answer, hit._replace(kind="done")
                text, position = text[0], hit.start + 1  # the rest may begin something else
            elif kind in ("delimiter", "led_in"):
                bare = yield from buffer.search(self._grammar.openers, hit.start)  # without its lead-in
                if bare and (yield from self._is_meant(self._grammar.delimiters[bare.kind], bare)):
                    break
            elif kind != "escaped":
                break
            answer.add(text)
        return answer, hit

    def _skip_citations(self, position: int, answer: PartialAnswer) -> Waiting[int]:
        """Take out the run of markers that begins here, if one does, and return where it ends."""
        buffer = self._buffer
        marker = yield from buffer.match(MARKER, position)
        if marker and is_citation(answer.tail, buffer.text(position, marker.end)):
            while marker:
                text = buffer.text(position, marker.end)
                if words := shown_words(text):
                    answer.replace(position, marker.end, words)
                else:
                    answer.cite(position, marker.end, text.lstrip(", "))
                position = marker.end
                marker = yield from buffer.match(NEXT_MARKER, position)
        return position
