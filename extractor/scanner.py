"""Walks through a text once, from delimiter to delimiter, and keeps the answer that counts."""

from functools import partial
from typing import NamedTuple

from extractor.body import BodyReader
from extractor.contract import Contract
from extractor.delimiters import Delimiter, Kind
from extractor.markers import LEADING_OPENER
from extractor.opening import Opening, is_meant, read_opening
from extractor.partial_answer import Tidied
from extractor.patterns import FIRST_VISIBLE, Pattern
from extractor.prompt_clues import PromptClues
from extractor.refusals import abstention_pattern
from extractor.text_buffer import Hit, TextBuffer, Waiting

_PASSAGE_LABEL = Pattern(r"(?i:context|passage|document)s?:")
_MESSAGE = Pattern(r"<\|message\|>")
_LINE_END = Pattern(r"\n| Question:")
# From one box to the next in the same statement: a comma, "and" or "or", and no word of correction.
_CORRECTS = r"(?i:wait|not?|actually|instead|but|rather|so|thus|therefore|hence|final|answer|which|if)\W"
_NEXT_BOX = Pattern(
    r"(?:[\s$]|\\[)\]]){0,8}+[ \p{L}\\{]{0,24}?(?:[,;]|(?<=\W)(?:and|or)(?=\W))"
    rf"\s{{0,4}}(?:(?!(?<=\W){_CORRECTS})[^\n.!?]){{0,40}}?\s{{0,4}}\\boxed\{{"
)
_MOST_BOXES = 64


class Found(NamedTuple):
    answer: Tidied
    method: str
    closed: bool  # its end was seen, so cutting the text off later does not harm it
    cut_off: bool  # its closer never came


class Scanner:
    """A `lenient` scanner also takes a delimiter that is only mentioned, as a guess must."""

    def __init__(
        self, buffer: TextBuffer, contract: Contract, prompt: PromptClues, lenient: bool = False
    ) -> None:
        self.found: Found | None = None
        self.failure = ""  # why the delimiters seen so far gave no answer
        self.passed_over = False  # a delimiter was seen and not taken for one
        self.in_reasoning = False
        self.reasoning_span: tuple[int, int] | None = None
        self.prose_start = 0  # the text outside reasoning blocks is taken to begin here
        self.end: int | None = None  # where the model's output ended, if before the end of the text
        self._is_meant = partial(is_meant, buffer, prompt, lenient=lenient)
        abstention = abstention_pattern(tuple(contract.abstentions))
        self.body = BodyReader(buffer, prompt.grammar, abstention, self._is_meant)
        self._buffer = buffer
        self._contract = contract
        self._grammar = prompt.grammar
        self._prompt = prompt
        self._lenient = lenient
        self._found_is_marked_off = False

    def scan(self, position: int) -> Waiting[None]:
        buffer, grammar = self._buffer, self._grammar
        start = self.prose_start = position = yield from self._skip_noise(position)
        if not self._lenient:
            position = yield from self._begin(position)
        wants_last = self._contract.pick == "last"
        while self.end is None and not self.in_reasoning and (wants_last or not self.found):
            marks = grammar.after_answer if self.found else grammar.before_answer
            hit = yield from buffer.search(marks, position)
            if not hit:
                return
            position = hit.end
            if hit.kind in ("final", "run_on"):
                self.end = hit.start
            elif hit.kind == "think":
                position = yield from self._skip_reasoning(buffer.text(hit.start, position), position)
            elif hit.kind == "thought":
                # A chat template opened the block, so all that came before was reasoning.
                self.found, self.failure, self.prose_start = None, "", position
                self._note_reasoning(start, hit.start)
            elif (yield from self._counts(delimiter := grammar.delimiters[hit.kind], hit)):
                opening, position = yield from read_opening(buffer, delimiter, hit)
                self.failure = self.failure or "empty_answer"  # until an answer is found
                position = yield from self._answer(opening, position, "delimiter")
            else:
                self.passed_over = True

    def _skip_noise(self, position: int) -> Waiting[int]:
        """Past white space, and the special tokens that begin neither reasoning nor an answer."""
        buffer, grammar = self._buffer, self._grammar
        while noise := (yield from buffer.match(grammar.markers.noise, position)):
            mark = noise.kind == "token" and (yield from buffer.match(grammar.before_answer, position))
            if mark and mark.kind != "final":
                break
            position = noise.end
        return position

    def _begin(self, position: int) -> Waiting[int]:
        prompt = self._prompt
        if prompt.open_reasoning:
            return (yield from self._skip_reasoning(prompt.open_reasoning, position))
        if opener := (yield from self._buffer.match(LEADING_OPENER, position)):
            position = yield from self._skip_reasoning(self._buffer.text(position, opener.end), opener.end)
            if self.in_reasoning:
                return position
        if delimiter := prompt.last_delimiter:
            opening = Opening(delimiter, sentence=delimiter.kind is Kind.PHRASE, quote=prompt.open_quote)
            opening = opening._replace(keeps_reason=not self._contract.require_delimiter)
            return (yield from self._answer(opening, position, "after_prompt"))
        if (yield from self._buffer.match(_PASSAGE_LABEL, position)):
            # A passage is recited. Its line holds no answer, unless the text has no other.
            line_end = yield from self._buffer.search(_LINE_END, position)
            if line_end and (yield from self._buffer.search(FIRST_VISIBLE, line_end.start)):
                return line_end.start
        return position

    def _skip_reasoning(self, opener: str, position: int) -> Waiting[int]:
        buffer = self._buffer
        if header := (yield from buffer.match(_MESSAGE, position)):
            position = header.end
        closer = yield from buffer.search(self._grammar.markers.closer_of(opener), position)
        self.in_reasoning = not closer
        self._note_reasoning(position, closer.start if closer else buffer.limit)
        self.prose_start = closer.end if closer else position
        return self.prose_start

    def _note_reasoning(self, start: int, end: int) -> None:
        if end > start:
            self.reasoning_span = min(start, (self.reasoning_span or (start,))[0]), end

    def _counts(self, delimiter: Delimiter, hit: Hit) -> Waiting[bool]:
        if delimiter.kind is Kind.PHRASE and self.found and self._found_is_marked_off:
            return False  # prose about an answer does not overrule the marked answer
        return (yield from self._is_meant(delimiter, hit))

    def _answer(self, opening: Opening, position: int, method: str) -> Waiting[int]:
        """Read the answer that begins at or after `position`, and return where to go on."""
        begun, start = (
            (True, position) if opening.quote else (yield from self._first_character(opening, position))
        )
        if not begun:
            return start
        if opening.block and "\n" not in self._buffer.text(position, start):
            opening = opening._replace(block=False)
        answer, ending = yield from self.body.read(opening, start)
        self._judge(answer.tidy(), opening.delimiter, ending, method)
        if opening.delimiter.opener == "\\boxed{" and self.found and self.found.answer.span[0] >= start:
            ending = yield from self._more_boxes(self.found, opening, ending)
        if not ending:
            return self._buffer.limit
        if ending.kind in ("final", "run_on"):
            self.end = ending.start
        return ending.end if ending.kind == "close" else ending.start

    def _more_boxes(self, found: Found, opening: Opening, ending: Hit | None) -> Waiting[Hit | None]:
        """Boxes in one statement are one answer, joined by commas. Returns what ended the last."""
        parts = [found.answer.text]
        while ending and ending.kind == "close" and not found.answer.rejection:
            if not (box := (yield from self._buffer.match(_NEXT_BOX, ending.end))):
                break
            answer, ending = yield from self.body.read(opening, box.end)
            part = answer.tidy()
            is_new = not part.rejection and part.text not in parts
            if is_new and len(parts) < _MOST_BOXES:
                parts.append(part.text)
                whole = Tidied(", ".join(parts), (found.answer.span[0], part.span[1]), "")
                found = found._replace(answer=whole)
            elif is_new:
                found = found._replace(cut_off=True)
            self.found = found = found if ending and ending.kind == "close" else found._replace(cut_off=True)
        return ending

    def _first_character(self, opening: Opening, position: int) -> Waiting[tuple[bool, int]]:
        """Whether an answer begins, and where it does or else where to go on."""
        buffer = self._buffer
        while not self.in_reasoning and (first := (yield from buffer.search(FIRST_VISIBLE, position))):
            position = first.start
            hit = opening.delimiter.is_open_ended and (
                yield from buffer.match(self._grammar.answer_start, position)
            )
            if not hit:
                return True, position
            if hit.kind in ("filler", "thought"):
                position = hit.end
            elif hit.kind == "think":
                position = yield from self._skip_reasoning(buffer.text(position, hit.end), hit.end)
            else:  # a delimiter again, or the end of an answer that never began
                self.failure = self.failure or "empty_answer"
                self.end = position if hit.kind in ("final", "run_on") else None
                break
        return False, position

    def _judge(self, answer: Tidied, delimiter: Delimiter, ending: Hit | None, method: str) -> None:
        if answer.rejection in ("empty_answer", "placeholder"):
            self.failure = answer.rejection
            return
        kind = ending.kind if ending else "final" if self._buffer.stopped else ""
        # With pick="last", a sentence that ended may have been about to be corrected.
        closed = kind in ("close", "final", "run_on") or bool(kind and self._contract.pick == "first")
        # A server removes the stop at which it ended, so a closer that is a stop may be missing.
        excused = (not ending and self._buffer.stopped) or delimiter.closer in self._contract.stop
        cut_off = delimiter.must_close and kind != "close" and not excused
        self.found = Found(answer, method, closed, cut_off)
        self._found_is_marked_off = kind == "aside" or (
            kind == "close" and delimiter.kind is not Kind.BRACKET
        )
