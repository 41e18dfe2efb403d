"""Fits a question and its passages into the tokens that the encoder reads."""

import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.characters import is_blank
from rag_generator.engines.interface import TokenIds
from rag_generator.errors import BadInputError
from rag_generator.reading import ranking
from rag_generator.reading.excerpts import NOT_A_PASSAGE, Excerpt
from rag_generator.reading.normalising import mended, tidied
from rag_generator.reading.selection import selected
from rag_generator.reading.windows import SMALLEST_WINDOW, Stitched, joined, windows

_PLACES = re.compile(r"(\{context\}|\{question\})")
_CHARACTERS_A_TOKEN = 16  # no prose comes near this, so longer text is known not to fit without encoding it
# White space costs no tokens, so this is what bounds a prompt's characters, and the work of all later steps.
_MOST_CHARACTERS_A_TOKEN = 64
_LEAST_ROOM = 8  # tokens that the question must leave for passages

_T = TypeVar("_T")
Work = Generator[None, None, _T]  # pauses after each window, so that long texts can take turns


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    ids: TokenIds  # with the end token; empty where there is a refusal
    excerpts: tuple[Excerpt, ...]  # the caller's text that is in `text`, the question last
    truncated: bool
    refusal: str | None = None  # why the model is not asked at all
    relevance: tuple[float, ...] = ()  # the reranker's score for each excerpt of a passage


@dataclass(frozen=True, slots=True)
class Shortlist:
    """A prompt that waits for a reranker's score of each of `texts`."""

    question: str
    texts: list[str]
    finish: Callable[[Sequence[float]], Prompt]


def finished(work: Work[_T]) -> _T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: _T = end.value
            return result


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, contract: BundleContract) -> None:
        self._tokenizer = tokenizer
        self._template = _PLACES.split(contract.prompt.template)
        self._separator = contract.prompt.passage_separator
        self._tidies = contract.prompt.tidy_question
        self._reading = contract.reading
        self._most_tokens = contract.limits.max_input_tokens
        self._most_unreadable = contract.acceptance.max_unreadable_share

    def build(self, question: str, context: Sequence[str] | None) -> Prompt:
        """The prompt with no reranker's help."""
        prompt = finished(self.read(question, context, reranks=False))
        assert isinstance(prompt, Prompt)
        return prompt

    def read(self, question: str, context: Sequence[str] | None, reranks: bool) -> Work[Prompt | Shortlist]:
        """With no `context`, `question` is the whole prompt."""
        question = question.strip()
        if context is not None and self._tidies:
            question = tidied(question)
        room = self._room(question, context is not None)
        if not self._is_readable(question):
            return _refused("unreadable_input", truncated=True)
        if context is None:
            return self._encoded(question, question, [], truncated=False)
        passages = {
            index: Excerpt(index, len(text) - len(text.lstrip()), text.strip())
            for index, text in enumerate(context)
            if not is_blank(text)
        }
        if not passages:
            return _refused("empty_context", truncated=False)
        if not reranks and sum(len(one.text) for one in passages.values()) <= room * _CHARACTERS_A_TOKEN:
            readable = [passage for passage in passages.values() if self._is_readable(passage.text)]
            whole = self._filled(question, readable, truncated=len(readable) < len(passages))
            if readable and len(whole.ids) <= self._most_tokens:
                return whole
        index, texts = ranking.Index(question), set()
        for passage in passages.values():
            for window in windows(passage):
                if window.text not in texts and self._is_readable(window.text):
                    index.add(window)
                texts.add(window.text)
                yield
        if not index.windows:
            return _refused("unreadable_input", truncated=True)
        fit = partial(self._fitted, question, passages, texts, room)
        is_given = self._reading.order == "given"
        if not reranks:
            return fit(index.windows if is_given else index.ranked())
        most = self._reading.max_windows
        shortlist = self._fitting(question, index.windows[:most], room) if is_given else index.best(most)

        def finish(scores: Sequence[float]) -> Prompt:
            prompt = fit(index.windows if is_given else selected(index, shortlist, scores))
            scored = list(zip(shortlist, scores, strict=True))
            return replace(prompt, relevance=tuple(_relevance(one, scored) for one in prompt.excerpts[:-1]))

        if not shortlist:
            return _refused("unreadable_input", truncated=True)
        return Shortlist(question, [mended(window.text) for window in shortlist], finish)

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

    def _fitted(
        self,
        question: str,
        passages: dict[int, Excerpt],
        texts: set[str],
        room: int,
        best_first: list[Excerpt],
    ) -> Prompt:
        """`texts` are those of all windows, chosen or not."""
        while chosen := self._fitting(question, best_first, room):
            truncated = {window.text for window in chosen} != texts
            prompt = self._filled(question, joined(chosen, passages), truncated)
            if len(prompt.ids) <= self._most_tokens:
                return prompt
            # Parts can take more tokens together than apart, where a template leaves no space between them.
            room -= len(prompt.ids) - self._most_tokens
        return _refused("unreadable_input", truncated=True)

    def _fitting(self, question: str, best_first: list[Excerpt], room: int) -> list[Excerpt]:
        """The best windows that fit whole, and the best parts of the first that does not."""
        chosen: list[Excerpt] = []
        separator_cost, stitched = len(self._tokenizer.encode(self._separator)), Stitched()
        characters = room * _MOST_CHARACTERS_A_TOKEN
        for window in best_first:
            length = len(window.text)
            tokens = len(self._tokenizer.encode(mended(window.text))) * stitched.add(window.text) // length
            cost = max(tokens, 1) + (separator_cost if chosen else 0)
            if chosen and length > characters:
                break
            if cost <= room:
                chosen.append(window)
                room, characters = room - cost, characters - length
                continue
            if length > SMALLEST_WINDOW and (not chosen or length > 300):
                parts = list(windows(window, size=length * 2 // 3))
                parts = parts if self._reading.order == "given" else ranking.ranked(question, parts)
                chosen += self._fitting(question, parts, room - (separator_cost if chosen else 0))
            break
        return chosen

    def _is_readable(self, text: str) -> bool:
        return self._tokenizer.unreadable_share(text) <= self._most_unreadable

    def _fill(self, question: str, context: str) -> str:
        values = {"{question}": question, "{context}": context}
        return "".join(values.get(part, part) for part in self._template)

    def _filled(self, question: str, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        stitched = Stitched()
        new = [excerpt for excerpt in excerpts if stitched.add(excerpt.text)]
        text = self._fill(question, self._separator.join(map(mended, stitched.texts)))
        return self._encoded(text, question, new, truncated)

    def _encoded(self, text: str, question: str, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        ids = np.array([*self._tokenizer.encode(text), self._tokenizer.end_token_id], dtype=np.int32)
        return Prompt(text, ids, (*excerpts, Excerpt(NOT_A_PASSAGE, 0, question)), truncated)


def _refused(reason: str, truncated: bool) -> Prompt:
    return Prompt("", np.empty(0, dtype=np.int32), (), truncated, reason)


def _relevance(excerpt: Excerpt, scored: list[tuple[Excerpt, float]]) -> float:
    """The best score of the windows that it was made from."""
    return max(
        (
            score
            for window, score in scored
            if window.passage == excerpt.passage
            and -len(window.text) < window.start - excerpt.start < len(excerpt.text)
        ),
        default=min(score for _, score in scored),
    )
