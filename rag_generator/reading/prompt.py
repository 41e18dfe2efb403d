"""Fits a question and its passages into the tokens that the encoder reads."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import TokenIds
from rag_generator.errors import BadInputError
from rag_generator.reading import ranking
from rag_generator.reading.excerpts import NOT_A_PASSAGE, Excerpt
from rag_generator.reading.normalising import mended, tidied
from rag_generator.reading.passages import Passages
from rag_generator.reading.questions import Asked, asks_of_both, wants_link
from rag_generator.reading.shortlist import Shortlist
from rag_generator.reading.typos import Typos
from rag_generator.reading.wholes import wholes
from rag_generator.reading.windows import SMALLEST_WINDOW, Stitched, joined, windows
from rag_generator.reading.work import Work, finished

_PLACES = re.compile(r"(\{context\}|\{question\})")
_CHARACTERS_A_TOKEN = 16  # no prose comes near this, so longer text is known not to fit without encoding it
# White space costs no tokens, so this is what bounds a prompt's characters, and the work of all later steps.
_MOST_CHARACTERS_A_TOKEN = 64
_LEAST_ROOM = 8  # tokens that the question must leave for passages


@dataclass(frozen=True, slots=True)
class Prompt:
    asked: Asked
    text: str
    ids: TokenIds  # with the end token; empty where there is a refusal
    excerpts: tuple[Excerpt, ...]  # the caller's text that is in `text`, the question last
    truncated: bool
    refusal: str | None = None  # why the model is not asked at all
    relevance: tuple[float, ...] = ()  # the reranker's score for each excerpt of a passage
    wholes: tuple[Excerpt, ...] = ()  # the tables, lists and steps that the answer may be made from


def refused(asked: Asked, reason: str, truncated: bool = False) -> Prompt:
    return Prompt(asked, "", np.empty(0, dtype=np.int32), (), truncated, reason)


class PromptBuilder:
    def __init__(self, tokenizer: Tokenizer, contract: BundleContract) -> None:
        self._tokenizer = tokenizer
        self._wording, self._reading = contract.prompt, contract.reading
        self._separator = contract.prompt.passage_separator
        self._most_tokens = contract.limits.max_input_tokens
        self._most_unreadable = contract.acceptance.max_unreadable_share

    def build(self, question: str, context: Sequence[str] | None, titles: Sequence[str] = ()) -> Prompt:
        """The prompt for a phrase, with no reranker's help."""
        prompt = finished(self.read(Asked(question), context, titles, reranks=False))
        assert isinstance(prompt, Prompt)
        return prompt

    def read(
        self, asked: Asked, context: Sequence[str] | None, titles: Sequence[str], reranks: bool
    ) -> Work[Prompt | Shortlist]:
        """With no `context`, the question is the whole prompt."""
        question = asked.question.strip()
        tidies = context is not None and self._wording.tidy_question
        asked = asked._replace(question=tidied(question) if tidies else question)
        room = self._room(asked, context is not None)
        if not self._is_readable(asked.question):
            return refused(asked, "unreadable_input", truncated=True)
        if context is None:
            return self._encoded(asked, asked.question, [], truncated=False)
        passages = Passages(context, titles, self._reading.structure == "markdown")
        if not passages.whole:
            return refused(asked, "empty_context")
        if not reranks and (prompt := self._unabridged(asked, passages, room)):
            return prompt
        shortlist = yield from self._ranked(asked, passages, room)
        index, is_given = shortlist.index, self._reading.order == "given"
        if not index.windows:
            return refused(
                asked, "unreadable_input" if shortlist.texts else "empty_context", bool(shortlist.texts)
            )
        if not reranks:
            return self.fitted(shortlist, index.windows if is_given else index.ranked())
        most = self._reading.max_windows
        if is_given:
            shortlist.windows = self._fitting(asked.question, index.windows[:most], room)
        else:
            shortlist.windows = index.best(most, is_ranked=self._reading.selection == "staged")
        return shortlist if shortlist.windows else refused(asked, "unreadable_input", truncated=True)

    def fitted(self, shortlist: Shortlist, best_first: list[Excerpt]) -> Prompt:
        asked, room = shortlist.asked, shortlist.room
        while chosen := self._fitting(asked.question, best_first, room):
            truncated = {window.headed for window in chosen} != shortlist.texts
            prompt = self._filled(asked, joined(chosen, shortlist.passages.whole), truncated)
            if len(prompt.ids) <= self._most_tokens:
                read = prompt.excerpts[:-1] if shortlist.scores else ()
                return replace(
                    prompt,
                    relevance=tuple(map(shortlist.relevance, read)),
                    wholes=tuple(wholes(shortlist, chosen)),
                )
            # Parts can take more tokens together than apart, where a template leaves no space between them.
            room -= len(prompt.ids) - self._most_tokens
        return refused(asked, "unreadable_input", truncated=True)

    def _unabridged(self, asked: Asked, passages: Passages, room: int) -> Prompt | None:
        whole = passages.whole.values()
        if sum(len(one.text) for one in whole) > room * _CHARACTERS_A_TOKEN or passages.has_structure:
            return None
        readable = [passage for passage in whole if self._is_readable(passage.text)]
        prompt = self._filled(asked, readable, truncated=len(readable) < len(whole))
        return prompt if readable and len(prompt.ids) <= self._most_tokens else None

    def _ranked(self, asked: Asked, passages: Passages, room: int) -> Work[Shortlist]:
        texts: set[str] = set()
        readable = []
        typos = Typos(asked.question, self._is_common) if self._wording.mend_typos else None
        for window in passages.windows(wants_link(asked.question)):
            if window and (text := window.headed) not in texts:
                texts.add(text)
                if self._is_readable(window.text):
                    readable.append(window)
                if typos:
                    typos.read(text)
            yield
        asked = asked._replace(question=typos.mended()) if typos else asked
        index = ranking.Index(asked.question)
        for window in readable:
            index.add(window)
            yield
        return Shortlist(asked, room, passages, index, texts)

    def _room(self, asked: Asked, has_context: bool) -> int:
        """The tokens left for passages. The question is never cut, so one that leaves none is refused."""
        most, question = self._most_tokens - (_LEAST_ROOM if has_context else 0), asked.question
        if len(question) > most * _CHARACTERS_A_TOKEN:
            size = f"has {len(question):,} characters"
        else:
            used = len(self._tokenizer.encode(self._fill(asked, "") if has_context else question)) + 1
            if used <= most:
                return self._most_tokens - used
            size = f"takes {used:,} tokens" + (" with the prompt's template" if has_context else "")
        raise BadInputError(
            f"text_input {size}, and may take {most} tokens "
            f"(limits.max_input_tokens is {self._most_tokens}). "
            "It is never cut: shorten it, and send long text as context, which is cut to fit."
        )

    def _fitting(self, question: str, best_first: list[Excerpt], room: int) -> list[Excerpt]:
        """The best windows that fit whole, and the best parts of the first that does not."""
        chosen: list[Excerpt] = []
        separator_cost = len(self._tokenizer.encode(self._separator))
        stitched: defaultdict[str, Stitched] = defaultdict(Stitched)
        characters = room * _MOST_CHARACTERS_A_TOKEN
        for window in best_first:
            length = len(window.text)
            text = window.text if window.heading in stitched else window.headed
            tokens = (
                len(self._tokenizer.encode(mended(text)))
                * stitched[window.heading].add(window.text)
                // length
            )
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

    def _is_common(self, word: str) -> bool:
        return len(self._tokenizer.encode(word)) == 1

    def _fill(self, asked: Asked, context: str) -> str:
        # Asked what it can conclude, the model says yes of two things where the passages say it of one.
        concludes = asked.answer_type == "yes_no" and not asks_of_both(asked.question)
        template = self._wording.yes_no_template if concludes else self._wording.template
        values = {"{question}": asked.question, "{context}": context}
        return "".join(values.get(part, part) for part in _PLACES.split(template))

    def _filled(self, asked: Asked, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        """A heading is written once, before all that stands under it."""
        stitched: defaultdict[str, Stitched] = defaultdict(Stitched)
        new = [excerpt for excerpt in excerpts if stitched[excerpt.heading].add(excerpt.text)]
        sections = (
            (f"{heading}: " if heading else "") + self._separator.join(map(mended, under.texts))
            for heading, under in stitched.items()
        )
        return self._encoded(asked, self._fill(asked, self._separator.join(sections)), new, truncated)

    def _encoded(self, asked: Asked, text: str, excerpts: list[Excerpt], truncated: bool) -> Prompt:
        ids = np.array([*self._tokenizer.encode(text), self._tokenizer.end_token_id], dtype=np.int32)
        return Prompt(asked, text, ids, (*excerpts, Excerpt(NOT_A_PASSAGE, 0, asked.question)), truncated)
