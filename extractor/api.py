"""The two ways in: `extract` for whole texts, and `StreamExtractor` for text that is still arriving."""

import dataclasses
from collections.abc import Sequence
from numbers import Integral

from extractor.contract import Contract
from extractor.detokenizer import Chunk, Detokenizer, as_list
from extractor.parser import OutputParser, Setting, setting_without_prompt
from extractor.result import Extraction, RAGExtractorError
from extractor.text_buffer import TextBuffer
from extractor.tokens import Vocabulary, vocabulary_of

_DEFAULT_CONTRACT = Contract()
_NOTHING = Extraction(None, "no_answer", "empty_output")
# Other servers' names for the two reasons are accepted too.
_END_TOKEN = ("eos", "eos_token", "end_id", "end_turn")
_FINISHED = ("stop", *_END_TOKEN, "stop_sequence", "stop_words", "tool_calls", "", None)
_CUT_OFF = ("length", "max_tokens", "abort", "cancelled", "timeout", "content_filter")

_REASONS = {
    "truncated": "the text was cut off, so the answer may be partial; allow more tokens",
    "fallback": "the text holds none of the contract's delimiters, so the answer is a guess",
    "empty_output": "the model wrote nothing of its own",
    "empty_answer": "nothing follows the delimiter",
    "placeholder": "only a placeholder follows the delimiter",
    "unfinished_reasoning": "the text ends inside a reasoning block; allow more tokens",
    "undecided": "the model names several options, and chooses none",
    "abstention": "the model declined to answer",
}


def extract(
    text_or_candidates: Chunk | Sequence[Chunk],
    contract: Contract | None = None,
    prompt: Chunk | None = None,
    finish_reason: str | Sequence[str | None] | None = "stop",
    *,
    tokenizer: object = None,
    strict: bool = False,
) -> Extraction:
    """The answer in a text, or in the best of several candidates, which come best first.

    A text is a str, UTF-8 bytes or, with a `tokenizer`, token ids. `finish_reason` is "stop" or "length",
    or one of those for each candidate. With `strict`, any status but "ok" raises RAGExtractorError.
    """
    candidates = _candidates(text_or_candidates)
    cut_offs = _cut_offs(finish_reason, len(candidates))
    setting, vocabulary = _prepare(contract, prompt, tokenizer)
    best, best_rank = _NOTHING, 4
    for index, (candidate, cut_off) in enumerate(zip(candidates, cut_offs, strict=True)):
        parser = OutputParser(setting)
        detokenizer = Detokenizer(parser.buffer, vocabulary, setting.contract.stop_token_ids)
        detokenizer.write(candidate)
        result = _finish(parser, detokenizer, cut_off)
        if (rank := _rank(result, parser.delimited)) < best_rank:
            best, best_rank = dataclasses.replace(result, candidate=index) if index else result, rank
        if rank == 0:
            break
    return _checked(best, strict)


class StreamExtractor:
    """However a text is cut into chunks, the pieces handed out join to `extract`'s answer for it."""

    def __init__(
        self,
        contract: Contract | None = None,
        prompt: Chunk | None = None,
        *,
        tokenizer: object = None,
        strict: bool = False,
    ) -> None:
        setting, vocabulary = _prepare(contract, prompt, tokenizer)
        self._parser = OutputParser(setting)
        self._detokenizer = Detokenizer(self._parser.buffer, vocabulary, setting.contract.stop_token_ids)
        self._strict = strict
        self._released = 0
        self._finished = False

    @property
    def stopped(self) -> bool:
        """Whether a stop, or the answer's own end, has come, so that generating more would change nothing."""
        return self._finished or self._parser.stopped

    def feed(self, chunk: Chunk | int) -> str:
        """Take text, bytes that may split a character, or token ids. Return the answer's new part."""
        if self._finished:
            raise _finished_error()
        self._detokenizer.write(chunk)
        new_text = self._parser.release()
        self._released += len(new_text)
        return new_text

    def finish(self, finish_reason: str | None = "stop") -> tuple[str, Extraction]:
        """The part of the answer that was held back, and the result."""
        if self._finished:
            raise _finished_error()
        cut_off = _is_cut_off(finish_reason)
        self._finished = True
        result = _checked(_finish(self._parser, self._detokenizer, cut_off), self._strict)
        return (result.answer or "")[self._released :], result


def _finished_error() -> RAGExtractorError:
    return RAGExtractorError("This stream has finished; make a new StreamExtractor for each text.")


def _prepare(contract: object, prompt: Chunk | None, tokenizer: object) -> tuple[Setting, Vocabulary | None]:
    contract = _DEFAULT_CONTRACT if contract is None else contract
    if not isinstance(contract, Contract):
        raise RAGExtractorError(f"contract is a {type(contract).__name__}; give an extractor.Contract.")
    vocabulary = None if tokenizer is None else vocabulary_of(tokenizer)
    if prompt is not None and not isinstance(prompt, str):
        buffer = TextBuffer()
        detokenizer = Detokenizer(buffer, vocabulary)
        detokenizer.write(prompt)
        detokenizer.flush()
        buffer.advance()
        prompt = buffer.text(0, buffer.limit)
    tokens = vocabulary.special_tokens if vocabulary else ()
    setting = Setting(contract, prompt, tokens) if prompt else setting_without_prompt(contract, tokens)
    return setting, vocabulary


def _candidates(given: object) -> Sequence[object]:
    if isinstance(given, str):
        return [given]
    values = as_list(given)
    if isinstance(values, list | tuple) and not (values and isinstance(values[0], Integral)):
        return values
    return [values]


def _cut_offs(finish_reason: object, count: int) -> list[bool]:
    if isinstance(finish_reason, str) or not isinstance(finish_reason, list | tuple):
        return [_is_cut_off(finish_reason)] * count
    if len(finish_reason) != count:
        raise RAGExtractorError(
            f"finish_reason has {len(finish_reason)} entries for {count} texts; give one, or one for each."
        )
    return [_is_cut_off(reason) for reason in finish_reason]


def _is_cut_off(reason: object) -> bool:
    if reason not in _FINISHED and reason not in _CUT_OFF:
        raise RAGExtractorError(f'finish_reason is {reason!r:.60}; give "stop" or "length".')
    return reason in _CUT_OFF


def _finish(parser: OutputParser, detokenizer: Detokenizer, cut_off: bool) -> Extraction:
    detokenizer.flush()
    result = parser.finish(cut_off)
    token_span = detokenizer.token_span(result.span)
    return dataclasses.replace(result, token_span=token_span) if token_span else result


def _rank(result: Extraction, delimited: bool) -> int:
    """Lower is better. An abstention in the asked form is a reply, so no worse candidate overrules it."""
    if delimited and (result.status == "ok" or result.method == "abstention"):
        return 0
    if result.answer is None and result.method != "abstention":
        return 3
    return 1 if delimited else 2


def _checked(result: Extraction, strict: bool) -> Extraction:
    if strict and result.status != "ok":
        reason = _REASONS.get(result.method) or _REASONS[result.status]
        raise RAGExtractorError(f"The status is {result.status} ({result.method}): {reason}.", result)
    return result
