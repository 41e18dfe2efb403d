"""A request -> the plan of its work: retrieve, read, score, select, generate.

A plan depends on the request and on the engines' results alone, so no load and no neighbour can change it.
"""

import hashlib
import math
from collections.abc import Generator
from dataclasses import replace
from typing import Protocol

from rag_documents.passages import Passage
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.decoding.attempt import Attempt
from rag_generator.decoding.job import Job, Plan, Scoring
from rag_generator.decoding.options import RowOptions, resolve_options
from rag_generator.decoding.setup import Setup
from rag_generator.reading import questions, selection
from rag_generator.reading.excerpts import Excerpt
from rag_generator.reading.normalising import mended
from rag_generator.reading.prompt import Prompt, PromptBuilder, refused
from rag_generator.reading.questions import Asked
from rag_generator.reading.shortlist import Shortlist
from rag_generator.reading.work import Work
from rag_generator.request import NOT_SCORED, Request

_DOUBT = 0.0  # refusal odds from which another window gets a look
_TRUST = -2.0  # refusal odds up to which that look's answer is taken


class Retriever(Protocol):
    @property
    def index_id(self) -> str: ...

    def search(self, question: str, count: int) -> list[Passage]: ...


class Planner:
    def __init__(self, setup: Setup, pair_tokenizer: PairTokenizer | None, index: Retriever | None) -> None:
        self._setup, self._contract = setup, setup.contract
        self._pair_tokenizer, self._index = pair_tokenizer, index
        self._prompts = PromptBuilder(setup.tokenizer, setup.contract)
        self._is_staged = setup.contract.reading.selection == "staged"

    def options(self, request: Request) -> RowOptions:
        return resolve_options(request, self._contract, self._setup.shape.vocab_size)

    def check(self, request: Request) -> None:
        self.options(request)
        self._prompts.build(request.question, None if request.context is None and not self._index else ())

    def job(self, request: Request, options: RowOptions) -> Work[Job]:
        """Does all that grows with the text, so that the plan has little to do on the decode thread."""
        found: list[Passage] | None = None
        if self._index and request.context is None:
            self.check(request)
            found = self._index.search(request.question, self._contract.reading.max_windows)
            request = replace(
                request, context=tuple(one.text for one in found), titles=tuple(one.title for one in found)
            )
        readings: list[Prompt | Shortlist] = []
        if found == []:
            readings.append(refused(Asked(request.question), "nothing_retrieved"))
        elif request.context is None:
            readings.append(self._whole_prompt(request))
            if self._contract.acceptance.require_support and request.min_confidence is None:
                options = replace(options, min_confidence=0.0)  # which was chosen for answers from passages
        else:
            reranks = self._pair_tokenizer is not None
            for asked in self._asked(request.question):
                readings.append(
                    (yield from self._prompts.read(asked, request.context, request.titles, reranks))
                )
        usual = self._contract.generation
        is_light = options.max_tokens * options.beam_width <= usual.max_tokens * usual.beam_width
        return Job(self._plan(readings, options, len(request.context or ()), found), options, is_light)

    def _whole_prompt(self, request: Request) -> Prompt:
        prompt = self._prompts.build(request.question, None)
        is_guess = self._contract.acceptance.require_support and questions.is_bare_question(prompt.text)
        return refused(prompt.asked, "no_passages") if is_guess and request.min_confidence != 0 else prompt

    def _asked(self, question: str) -> list[Asked]:
        if not self._contract.generation.answer_types:
            return [Asked(question)]
        self._prompts.build(question, ())  # its length is refused before any pattern meets it
        has_verdicts = bool(self._contract.prompt.yes_no_template)
        return [
            one if has_verdicts or one.answer_type != "yes_no" else Asked(one.question)
            for one in questions.asked(question)
        ]

    def _plan(
        self,
        readings: list[Prompt | Shortlist],
        options: RowOptions,
        passages: int,
        found: list[Passage] | None,
    ) -> Plan:
        digest, attempts = hashlib.sha256(), []
        scores = [NOT_SCORED] * passages
        for reading in readings:
            streams_below = math.inf if len(readings) == 1 else -math.inf
            if isinstance(reading, Prompt):
                attempts.append(Attempt(reading, options, self._setup, digest, streams_below))
                yield attempts[-1]
                continue
            yield from self._score(reading)
            attempts.append((yield from self._generate(reading, options, digest, streams_below)))
            for window, score in reading.scored:
                scores[window.passage] = max(scores[window.passage], score)
        first, *others = attempts
        first.generation = replace(
            first.generation,
            logits_digest=f"v1:{digest.hexdigest()}",
            passage_scores=scores,
            others=[other.generation for other in others],
            retrieved=[one.to_json() for one in found or ()],
            index_id=self._index.index_id if self._index and found is not None else "",
        )
        return first

    def _score(self, shortlist: Shortlist) -> Generator[Scoring, None, None]:
        if not self._is_staged or self._contract.reading.order == "given":
            yield from self._scoring(shortlist, list(range(len(shortlist.windows))))
        while places := selection.next_stage(shortlist):
            yield from self._scoring(shortlist, places)

    def _scoring(self, shortlist: Shortlist, places: list[int]) -> Generator[Scoring, None, None]:
        assert self._pair_tokenizer
        texts = [mended(shortlist.windows[at].headed) for at in places]
        scoring = Scoring(self._pair_tokenizer.pairs(shortlist.asked.question, texts))
        yield scoring
        shortlist.scores.update(zip(places, scoring.scores, strict=True))

    def _generate(
        self, shortlist: Shortlist, options: RowOptions, digest: "hashlib._Hash", streams_below: float
    ) -> Plan:
        """A window on the question's very subject may lack the answer, and hide a plainer one that has it."""

        def attempt(windows: list[Excerpt], streams_below: float) -> Attempt:
            return Attempt(
                self._prompts.fitted(shortlist, windows), options, self._setup, digest, streams_below
            )

        is_given = self._contract.reading.order == "given"
        read = shortlist.index.windows if is_given else selection.selected(shortlist, self._is_staged)
        looks_again = self._is_staged and selection.may_hide_answer(shortlist, read)
        first = attempt(read, min(streams_below, _DOUBT) if looks_again else streams_below)
        yield first
        if not looks_again or first.generation.refusal_odds <= _DOUBT:
            return first
        yield from self._scoring(shortlist, selection.second_stage(shortlist))
        if not (unread := selection.passed_over(shortlist, read)):
            return first
        second = attempt(unread, -math.inf)
        yield second
        return first if second.generation.refusal_odds > _TRUST else second
