"""One text, from its first chunk to its result. Whole texts and streams both go through here."""

from dataclasses import replace
from functools import lru_cache

import regex

from extractor.contract import COMMON_DELIMITERS, Contract
from extractor.grammar import grammar_for
from extractor.guess import guess
from extractor.markers import markers_for
from extractor.partial_answer import Tidied
from extractor.prompt_clues import PromptClues, labels_of, skip_noise
from extractor.refusals import LATE_REFUSAL
from extractor.result import Extraction, Status
from extractor.scanner import Found, Scanner
from extractor.stops import Stops
from extractor.text_buffer import T, TextBuffer, Waiting

_UNDECIDED = regex.compile(r"(?:(?i:either) )?(?:\([A-J]\),? ){1,9}or \([A-J]\)\.?")
_stops_for = lru_cache(maxsize=128)(Stops)


@lru_cache(maxsize=128)
def _run_on_labels(labels: tuple[str, ...], delimiters: tuple[str, ...]) -> tuple[str, ...]:
    """A label that is also a delimiter introduces an answer."""
    taken = {delimiter.casefold().strip() for delimiter in delimiters}
    return tuple(
        label
        for label in dict.fromkeys(labels)
        if taken.isdisjoint({label.casefold(), *label.casefold().split()})
    )


def _marks_among(tokens: tuple[str, ...], contract: Contract) -> tuple[str, ...]:
    """A special token that the contract names has the meaning given there."""
    if not tokens:
        return ()
    named = "\0".join((*contract.delimiters, *contract.abstentions))
    return tuple(token for token in tokens if token not in named)


class Setting:
    """What a contract and a prompt come to. Candidates share it."""

    def __init__(self, contract: Contract, prompt: str, special_tokens: tuple[str, ...]) -> None:
        self.contract = contract
        self.stops = _stops_for(tuple(contract.stop))
        blank_stops = tuple(filter(str.isspace, contract.stop))
        labels = (*contract.run_on, *labels_of(prompt)) if contract.run_on and prompt else contract.run_on
        run_on = _run_on_labels(tuple(labels), tuple(contract.delimiters))
        markers = markers_for(tuple(contract.reasoning), _marks_among(special_tokens, contract))
        self._key = blank_stops, run_on, contract.pick, markers
        self.prompt = PromptClues(prompt, grammar_for(tuple(contract.delimiters), *self._key))

    def lenient_scanner(self, buffer: TextBuffer, own: bool) -> Scanner:
        """For the contract's `own` delimiters, or the common ones. One grammar of both would have to be
        compiled for each contract, and is the largest."""
        prompt = (
            self.prompt if own else PromptClues(self.prompt.text, grammar_for(COMMON_DELIMITERS, *self._key))
        )
        return Scanner(buffer, self.contract, prompt, lenient=True)


@lru_cache(maxsize=128)
def setting_without_prompt(contract: Contract, special_tokens: tuple[str, ...]) -> Setting:
    return Setting(contract, "", special_tokens)


class OutputParser:
    def __init__(self, setting: Setting) -> None:
        self.buffer = TextBuffer()
        self.delimited = False  # the result rests on what the contract asks for; known after `finish`
        self._setting = setting
        self._scanner = Scanner(self.buffer, setting.contract, setting.prompt)
        self._steps = _read(self.buffer, setting, self._scanner)
        self._over = False  # the scan has ended
        self._released = 0

    @property
    def stopped(self) -> bool:
        self._catch_up()
        return self._over

    def release(self) -> str:
        """The part of the answer that the text appended since the last call has made certain."""
        if self._over or self._setting.contract.pick == "last":
            return ""
        self._catch_up()
        found, answer = self._scanner.found, self._scanner.body.answer
        if found and not found.answer.rejection:
            new_text = found.answer.text[self._released :]
        else:
            new_text = answer.release() if answer else ""
        self._released += len(new_text)
        return new_text

    def _catch_up(self) -> None:
        if not self._over:
            self.buffer.advance()
            self._over = next(self._steps, True) is True

    def finish(self, cut_off: bool) -> Extraction:
        result = self._answer(cut_off)
        if result.answer and self._setting.contract.abstentions and LATE_REFUSAL.match(result.answer):
            if self._setting.contract.pick == "last":
                result = Extraction(None, "no_answer", "abstention")
            elif result.status == "ok":  # a stream has handed its first words out, and takes none back
                result = replace(result, status="fallback", method="abstention")
        elif result.answer and result.status == "ok" and _UNDECIDED.fullmatch(result.answer):
            result = replace(result, status="fallback", method="undecided", is_guess=True)
        span = self._scanner.reasoning_span
        return replace(result, reasoning_span=span) if span else result

    def _answer(self, cut_off: bool) -> Extraction:
        self.buffer.complete()
        self.buffer.advance()
        if not self._over:
            _now(self._steps)
        scanner = self._scanner
        if scanner.end is not None:
            self.buffer.cut(scanner.end)
        if found := scanner.found:
            self.delimited = True
            return _result(found.answer, _status(found, cut_off, "ok"), found.method)
        cut_off = cut_off and not self.buffer.stopped and scanner.end is None
        if scanner.in_reasoning:
            # A model that stopped by itself has only forgotten to close the block.
            other = None if cut_off else self._other_delimiter(cut_off)
            return other or Extraction(None, "no_answer", "unfinished_reasoning")
        if scanner.failure:
            return Extraction(None, "no_answer", scanner.failure)
        if self._setting.contract.require_delimiter:
            return self._other_delimiter(cut_off) or self._guess(cut_off)
        self.delimited = True
        answer, ended = _now(scanner.body.read_undelimited(scanner.prose_start))
        return _result(answer, "truncated" if cut_off and not ended else "ok", "whole_text")

    def _other_delimiter(self, cut_off: bool) -> Extraction | None:
        found = None
        for own in (True, False) if self._scanner.passed_over or self._scanner.in_reasoning else (False,):
            scanner = self._setting.lenient_scanner(self.buffer, own)
            _now(scanner.scan(self._scanner.prose_start))
            if found := scanner.found:
                break
        return found and _result(
            found.answer, _status(found, cut_off, "fallback"), "other_delimiter", is_guess=True
        )

    def _guess(self, cut_off: bool) -> Extraction:
        scanner = self._scanner
        start = _now(skip_noise(self.buffer, scanner.prose_start))
        text = self.buffer.text(start, self.buffer.limit)
        first, last, method = guess(text)
        self.buffer.cut(start + last)
        answer, _ = _now(scanner.body.read_undelimited(start + first))
        return _result(answer, "truncated" if cut_off else "fallback", method, is_guess=True)


def _read(buffer: TextBuffer, setting: Setting, scanner: Scanner) -> Waiting[None]:
    start = (yield from setting.prompt.skip_echo(buffer)) if setting.prompt.text else 0
    buffer.obey_stops(setting.stops, start)
    yield from scanner.scan(start)


def _now(steps: Waiting[T]) -> T:
    """The result of a search of a complete text, which never waits."""
    try:
        next(steps)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise AssertionError("a complete text waited for more")


def _status(found: Found, cut_off: bool, otherwise: Status) -> Status:
    return "truncated" if found.cut_off or (cut_off and not found.closed) else otherwise


def _result(answer: Tidied, status: Status, method: str, is_guess: bool = False) -> Extraction:
    if answer.rejection:
        return Extraction(None, "no_answer", answer.rejection.replace("empty_answer", "empty_output"))
    return Extraction(
        answer.text, status, method, span=answer.span, is_guess=is_guess, citations=answer.citations
    )
