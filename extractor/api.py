"""Whole texts and streams."""

from collections.abc import Sequence
from typing import Any

from extractor.contract import Contract
from extractor.result import Extraction, Status


def _one(text: str, contract: Contract, prompt: str | None, reason: str, index: int) -> Extraction:
    end = min([text.index(s) for s in contract.stop if s in text], default=len(text))
    marks = [
        text.lower().rfind(d.lower(), 0, end) + len(d)
        for d in contract.delimiters
        if d.lower() in text.lower()
    ]
    start = max(marks, default=0)
    answer = text[start:end].strip()
    if not answer:
        return Extraction(None, "no_answer", "empty_output", index)
    if answer.lower() in [a.lower() for a in contract.abstentions]:
        return Extraction(None, "no_answer", "abstention", index)
    status: Status = (
        "truncated" if reason == "length" else "ok" if marks or not contract.require_delimiter else "fallback"
    )
    start = text.index(answer, start)
    return Extraction(
        answer, status, "delimiter" if marks else "whole_text", index, (start, start + len(answer))
    )


def extract(
    text: str | Sequence[str],
    contract: Contract | None = None,
    prompt: str | None = None,
    finish_reason: str | Sequence[str] = "stop",
) -> Extraction:
    texts = [text] if isinstance(text, str) else text
    reasons = [finish_reason] * len(texts) if isinstance(finish_reason, str) else finish_reason
    results = [_one(t, contract or Contract(), prompt, reasons[i], i) for i, t in enumerate(texts)]
    return next((result for result in results if result.status == "ok"), results[0])


class StreamExtractor:
    def __init__(self, contract: Contract | None = None, prompt: str | None = None) -> None:
        self._contract, self._prompt, self._text = contract, prompt, ""

    def feed(self, chunk: str) -> str:
        self._text += chunk
        return ""

    def finish(self, finish_reason: str = "stop") -> tuple[str, Extraction]:
        result = extract(self._text, self._contract, self._prompt, finish_reason)
        return result.answer or "", result


def unwritable(contract: Contract, tokenizer: Any) -> tuple[str, ...]:
    marks = (*contract.delimiters, *contract.stop)
    return tuple(mark for mark in marks if tokenizer.decode(tokenizer.encode(mark).ids) != mark)
