"""Fits a question and its passages into the tokens that the encoder reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from generator.bundle.contract import BundleContract
from generator.bundle.tokenizer import Tokenizer
from generator.characters import is_blank
from generator.engines.interface import TokenIds
from generator.errors import BadInputError
from generator.reading import ranking
from generator.reading.excerpts import NOT_A_PASSAGE, Excerpt

_PLACES = re.compile(r"(\{context\}|\{question\})")
_CHARACTERS_A_TOKEN = 16  # no prose comes near this, so longer text is known not to fit without encoding it
_LEAST_ROOM = 8  # tokens that the question must leave for passages
_SMALLEST_WINDOW = 8  # characters


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    ids: TokenIds  # with the end token; empty where there is a refusal
    excerpts: tuple[Excerpt, ...]  # all of the caller's text that is in `text`, the question last
    truncated: bool
    refusal: str | None = None  # why the model is not asked at all


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, contract: BundleContract) -> None:
        self._tokenizer = tokenizer
        self._template = _PLACES.split(contract.prompt.template)
        self._separator = contract.prompt.passage_separator
        self._most_tokens = contract.limits.max_input_tokens
        self._most_unreadable = contract.acceptance.max_unreadable_share

    def build(self, question: str, context: Sequence[str] | None) -> Prompt:
        """With no `context`, `question` is the whole prompt."""
        question = question.strip()
        room = self._room(question, context is not None)
        if not self._is_readable(question):
            return _refused("unreadable_input", truncated=True)
        if context is None:
            return self._encoded(question, question, [], truncated=False)
        passages = [
            Excerpt(index, len(text) - len(text.lstrip()), text.strip())
            for index, text in enumerate(context)
            if not is_blank(text)
        ]
        if not passages:
            return _refused("empty_context", truncated=False)
        if sum(len(passage.text) for passage in passages) <= room * _CHARACTERS_A_TOKEN:
            readable = [passage for passage in passages if self._is_readable(passage.text)]
            whole = self._filled(question, readable, truncated=len(readable) < len(passages))
            if readable and len(whole.ids) <= self._most_tokens:
                return whole
        return self._selected(question, passages, room)

    def _room(self, question: str, has_context: bool) -> int:
        """The tokens left for passages. The question is never cut, so one that leaves none is refused."""
        most = self._most_tokens - (_LEAST_ROOM if has_context else 0)
        if len(question) > most * _CHARACTERS_A_TOKEN:
            size = f"has {len(question):,} characters"
        else:
            used = len(self._tokenizer.encode(self._fill(question, "") if has_context else question)) + 1
            if used <= most:
                return self._most_tokens - used
            size = f"takes {used:,} tokens" + (" with the prompt's template" if has_context else "")
        raise BadInputError(
            f"text_input {size}, and may take {most} tokens "
            f"(limits.max_input_tokens is {self._most_tokens}). "
            "It is never cut: shorten it, and send long text as context, which is cut to fit."
        )

    def _selected(self, question: str, passages: list[Excerpt], room: int) -> Prompt:
        all_windows = [window for passage in passages for window in ranking.windows(passage)]
        readable = [window for window in all_windows if self._is_readable(window.text)]
        chosen = self._choose(question, readable, room) if readable else []
        while chosen:
            excerpts = _joined(chosen, {passage.passage: passage for passage in passages})
            prompt = self._filled(question, excerpts, truncated=set(chosen) != set(all_windows))
            if len(prompt.ids) <= self._most_tokens:
                return prompt
            # Parts can take more tokens together than apart, where a template leaves no space between them.
            room -= len(prompt.ids) - self._most_tokens
            chosen = self._choose(question, readable, room)
        return _refused("unreadable_input", truncated=True)

    def _choose(self, question: str, candidates: list[Excerpt], room: int) -> list[Excerpt]:
        """The best windows that fit whole, and the best parts of the first that does not."""
        chosen: list[Excerpt] = []
        separator_cost = len(self._tokenizer.encode(self._separator))
        for window in ranking.ranked(question, candidates):
            cost = max(len(self._tokenizer.encode(window.text)), 1) + (separator_cost if chosen else 0)
            if cost <= room:
                chosen.append(window)
                room -= cost
                continue
            if len(window.text) > _SMALLEST_WINDOW and (not chosen or len(window.text) > 300):
                parts = list(ranking.windows(window, size=len(window.text) * 2 // 3))
                chosen += self._choose(question, parts, room - (separator_cost if chosen else 0))
            break
        return chosen

    def _is_readable(self, text: str) -> bool:
        return self._tokenizer.unreadable_share(text) <= self._most_unreadable

    def _fill(self, question: str, context: str) -> str:
        values = {"{question}": question, "{context}": context}
        return "".join(values.get(part, part) for part in self._template)

    def _filled(self, question: str, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        text = self._fill(question, self._separator.join(excerpt.text for excerpt in excerpts))
        return self._encoded(text, question, excerpts, truncated)

    def _encoded(self, text: str, question: str, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        ids = np.array([*self._tokenizer.encode(text), self._tokenizer.end_token_id], dtype=np.int32)
        return Prompt(text, ids, (*excerpts, Excerpt(NOT_A_PASSAGE, 0, question)), truncated)


def _refused(reason: str, truncated: bool) -> Prompt:
    return Prompt("", np.empty(0, dtype=np.int32), (), truncated, reason)


def _joined(chosen: list[Excerpt], passages: dict[int, Excerpt]) -> list[Excerpt]:
    """The best passage first, each one's windows in reading order, and neighbours made one."""
    rank = {index: at for at, index in enumerate(dict.fromkeys(window.passage for window in chosen))}
    joined: list[Excerpt] = []
    for window in sorted(chosen, key=lambda window: (rank[window.passage], window.start)):
        if joined and (last := joined[-1]).passage == window.passage:
            passage = passages[window.passage]
            gap = passage.text[last.start + len(last.text) - passage.start : window.start - passage.start]
            if len(gap) <= _SMALLEST_WINDOW and not gap.strip():
                joined[-1] = Excerpt(last.passage, last.start, last.text + gap + window.text)
                continue
        joined.append(window)
    return joined
