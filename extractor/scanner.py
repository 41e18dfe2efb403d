"""Walks through a text once, from delimiter to delimiter, and keeps the answer that counts."""

from typing import NamedTuple

import regex

from extractor.body import BodyReader, Opening
from extractor.contract import Contract
from extractor.delimiters import Delimiter, Kind
from extractor.draft import Tidied
from extractor.grammar import Grammar, abstention_pattern
from extractor.patterns import FIRST_VISIBLE, THINK_CLOSE, Pattern
from extractor.prompt import Prompt
from extractor.tape import Hit, Tape, Waiting

_THINK_CLOSE = Pattern(THINK_CLOSE)
_PASSAGE_LABEL = Pattern(r"(?i:context|passage|document)s?:")
_LINE_END = Pattern(r"\n| Question:")
_AFTER_PHRASE = Pattern(r"[*_]{0,3}[ ]?(?:[:：]|\.\.\.(?= )|…(?= )|[-–—](?= \D))")

_CLOSING_MARKUP = Pattern(r"[ ]?(?:\*{1,3}|_{1,3}|`)")
_STRAY_MARKUP = Pattern(r"(?:\*\*|__)(?=\s)")

# These three look at the text before a delimiter, from its end.
_OPEN_MARKUP = regex.compile(r"""(?r)(?<!\S)(\*{1,3}|_{1,3}|`|["'“])(?:\p{L}+,? ){0,5}""")
_MENTION = regex.compile(r"""(?r)[\p{L},] ["'“`](?:\p{L}+,? ){0,3}|\b(?i:this|that|an|each|whose|if the) """)
_IN_SENTENCE = regex.compile(r"(?r)\b(?i:the) (?:\p{Ll}+ )?")


class Found(NamedTuple):
    answer: Tidied
    method: str
    closed: bool  # its end was seen, so cutting the text off later does not harm it
    cut_off: bool  # its closer never came


class Scanner:
    """A `lenient` scanner also takes a delimiter that is only mentioned, as a guess must."""

    def __init__(
        self, tape: Tape, contract: Contract, grammar: Grammar, prompt: Prompt, lenient: bool = False
    ) -> None:
        self.found: Found | None = None
        self.failure = ""  # why the delimiters seen so far gave no answer
        self.in_reasoning = False
        self.prose_start = 0  # the text outside reasoning blocks is taken to begin here
        self.end: int | None = None  # where the model's output ended, if before the end of the text
        self.body = BodyReader(tape, grammar, abstention_pattern(tuple(contract.abstentions)), self._counts)
        self._tape = tape
        self._contract = contract
        self._grammar = grammar
        self._prompt = prompt
        self._lenient = lenient
        self._found_in_pair = False

    def scan(self, position: int) -> Waiting[None]:
        tape, grammar = self._tape, self._grammar
        self.prose_start = position
        if not self._lenient:
            position = yield from self._begin(position)
        while (
            self.end is None and not self.in_reasoning and not (self.found and self._contract.pick == "first")
        ):
            hit = yield from tape.search(
                grammar.after_answer if self.found else grammar.before_answer, position
            )
            if not hit:
                return
            position = hit.end
            if hit.kind in ("final", "run_on"):
                self.end = hit.start
            elif hit.kind == "think":
                position = yield from self._skip_reasoning(position)
            elif hit.kind == "thought":
                # A chat template opened the block, so all that came before was reasoning.
                self.found, self.failure, self.prose_start = None, "", position
            elif (yield from self._counts(hit)):
                position = yield from self._answer(*(yield from self._opening(hit)), "delimiter")

    def _begin(self, position: int) -> Waiting[int]:
        prompt = self._prompt
        if prompt.ends_in_reasoning:
            return (yield from self._skip_reasoning(position))
        if delimiter := prompt.last_delimiter:
            opening = Opening(delimiter, sentence=delimiter.kind is Kind.PHRASE, quote=prompt.open_quote)
            return (yield from self._answer(opening, position, "after_prompt"))
        if (yield from self._tape.match(_PASSAGE_LABEL, position)):
            # A passage is recited. Its line holds no answer, unless the text has no other.
            line_end = yield from self._tape.search(_LINE_END, position)
            if line_end and (yield from self._tape.search(FIRST_VISIBLE, line_end.start)):
                return line_end.start
        return position

    def _skip_reasoning(self, position: int) -> Waiting[int]:
        closer = yield from self._tape.search(_THINK_CLOSE, position)
        self.in_reasoning = not closer
        self.prose_start = closer.end if closer else position
        return self.prose_start

    def _counts(self, hit: Hit) -> Waiting[bool]:
        kind = self._grammar.delimiters[hit.kind].kind
        if kind is Kind.PHRASE and self.found and self._found_in_pair:
            return False  # prose about an answer does not overrule the marked answer
        if kind in (Kind.LABEL, Kind.PHRASE) and not self._lenient and self._is_mention(hit, kind):
            return False
        return not (yield from self._prompt.is_copied(self._tape, hit))

    def _is_mention(self, hit: Hit, kind: Kind) -> bool:
        mention = _MENTION.match(self._tape.before(hit.start))
        return bool(mention and (kind is Kind.PHRASE or not mention[0][:-1].isalpha()))

    def _opening(self, hit: Hit) -> Waiting[tuple[Opening, int]]:
        """How the answer after this delimiter is to be read, and from where."""
        tape, delimiter, position = self._tape, self._grammar.delimiters[hit.kind], hit.end
        if delimiter.kind not in (Kind.LABEL, Kind.PHRASE):
            return Opening(delimiter), position
        before = tape.before(hit.start)
        colon = (yield from tape.match(_AFTER_PHRASE, position)) if delimiter.opener[-1].isalpha() else None
        position = colon.end if colon else position
        written = tape.text(hit.start, position)
        # "So the final answer: Paris." is a sentence too.
        sentence = delimiter.kind is Kind.PHRASE or bool(written.islower() and _IN_SENTENCE.match(before))
        markup = _OPEN_MARKUP.match(before)
        closer = markup[1].replace("“", "”") if markup and markup[1] not in written else ""
        if closing := (yield from tape.match(_CLOSING_MARKUP if closer else _STRAY_MARKUP, position)):
            if not closer or tape.text(closing.start, closing.end).lstrip() == closer:
                position, closer = closing.end, ""
        block = sentence and (colon is not None or delimiter.kind is Kind.LABEL)
        return Opening(delimiter, sentence, block, closer), position

    def _answer(self, opening: Opening, position: int, method: str) -> Waiting[int]:
        """Read the answer that begins at or after `position`, and return where to go on."""
        tape, grammar = self._tape, self._grammar
        self.failure = self.failure or ("empty_answer" if method == "delimiter" else "")
        line_start = position
        while not opening.quote:
            first = yield from tape.search(FIRST_VISIBLE, position)
            if not first:
                return tape.limit
            position = first.start
            if opening.delimiter.kind not in (Kind.LABEL, Kind.PHRASE):
                break
            hit = yield from tape.match(grammar.answer_start, position)
            if not hit:
                break
            if hit.kind == "filler":
                position = hit.end
            elif hit.kind == "think":
                position = yield from self._skip_reasoning(hit.end)
                if self.in_reasoning:
                    return position
            else:  # a delimiter again, or the end of an answer that never began
                self.failure = self.failure or "empty_answer"
                self.end = hit.start if hit.kind in ("final", "run_on") else None
                return position
        if opening.block and "\n" not in tape.text(line_start, position):
            opening = opening._replace(block=False)
        draft, ending = yield from self.body.read(opening, position)
        self._judge(draft.tidy(), opening.delimiter, ending, method)
        if not ending:
            return tape.limit
        if ending.kind in ("final", "run_on"):
            self.end = ending.start
        return ending.end if ending.kind == "close" else ending.start

    def _judge(self, answer: Tidied, delimiter: Delimiter, ending: Hit | None, method: str) -> None:
        if answer.rejection in ("empty_answer", "placeholder"):
            self.failure = answer.rejection
            return
        kind = ending.kind if ending else "final" if self._tape.stopped else ""
        # With pick="last", a sentence that ended may have been about to be corrected.
        closed = kind in ("close", "final", "run_on") or bool(kind and self._contract.pick == "first")
        # A server removes the stop at which it ended, so a closer that is a stop may be missing.
        excused = (not ending and self._tape.stopped) or delimiter.closer in self._contract.stop
        cut_off = delimiter.must_close and kind != "close" and not excused
        self.found = Found(answer, method, closed, cut_off)
        self._found_in_pair = kind == "close" and delimiter.kind is not Kind.BRACKET
