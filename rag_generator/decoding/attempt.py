"""One prompt's way to a generation, a step at a time: the first try, then the retry with beams."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import extractor
from extractor.stops import Stops
from rag_generator.decoding.generation import Candidate, Choice, choose
from rag_generator.decoding.guessing import guess
from rag_generator.decoding.options import RowOptions
from rag_generator.decoding.refusal import Refusal
from rag_generator.decoding.search import BeamSearch, Hypothesis, Search, SingleSearch
from rag_generator.decoding.setup import Setup
from rag_generator.engines.interface import Decoded, Logits, Step
from rag_generator.errors import NonFiniteLogitsError
from rag_generator.reading.prompt import Prompt

_LOWEST_SCORE = float(np.finfo(np.float32).min)
_POINTING_TOKENS, _STEPS_TOKENS = 12, 4
_COPIED_TOKENS = 8  # so many of the prompt's in a row show a quotation
_ONE_BEAM = np.zeros(1, dtype=np.int32)


class Attempt:
    def __init__(
        self, prompt: Prompt, options: RowOptions, setup: Setup, digest: "hashlib._Hash", streams_below: float
    ) -> None:
        """`digest` takes the logits, after those of the row's earlier attempts.

        With refusal odds past `streams_below`, another attempt may take its place, so its text is held back.
        """
        self._verdicts = setup.verdicts if prompt.asked.answer_type == "yes_no" else None
        if self._verdicts:
            options = replace(options, beam_width=1, temperature=0.0)
        # For a passage, the model's words only point to the place.
        self._points = prompt.asked.answer_type == "passage" and bool(prompt.excerpts[:-1])
        if self._points:
            most = _STEPS_TOKENS if prompt.asked.wants_steps else _POINTING_TOKENS
            options = replace(options, max_tokens=min(options.max_tokens, most))
        self.options, self.input_ids = options, prompt.ids
        self.generation = setup.generation(prompt, options)
        # Under answer types, only a phrase from plain prose is sure to start with the model's own words.
        is_remade = prompt.asked.answer_type != "phrase" or "://" in prompt.text
        is_remade |= any(excerpt.layout for excerpt in prompt.excerpts)
        self._streams_below = -math.inf if self.generation.has_answer_types and is_remade else streams_below
        self.encoded: Any = None  # set by the scheduler
        self.hypotheses: list[Hypothesis] = []  # those behind the generation's candidates
        self.steps = 0
        self.is_done = prompt.refusal is not None
        self._setup = setup
        self._ending_ids = options.stop_token_ids | {setup.shape.end_token_id}
        self._stops = Stops(options.stop_words)
        self._longest_stop = max(map(len, options.stop_words), default=0)
        self._blank_stops = [stop for stop in options.stop_words if stop.isspace()]
        self._spoken = setup.spoken_tokens(options.stop_words)
        self._digest = digest
        self._refusal: Refusal | None = None
        self._is_looking_ahead = False
        self._withheld: Choice | None = None
        self._raw_logits: Logits | None = None
        self._cache: Any = None
        self._start(options.beam_width)
        # A whole prompt has no template to offer the refusal.
        if setup.refusals and len(prompt.excerpts) > 1 and not self._verdicts:
            self._refusal = Refusal(setup.refusals, prompt.ids)

    @property
    def beams(self) -> int:
        return len(self._search.running)

    @property
    def streamable_text(self) -> str:
        """The first try so far. Beams overtake each other, so they have none until they end."""
        search = self._search
        if (self._refusal.odds if self._refusal else 0.0) > self._streams_below:
            return ""
        return search.running[0].text if isinstance(search, SingleSearch) and search.running else ""

    def next_step(self, most_guessed: int = 0) -> Step:
        if self._refusal and self._is_looking_ahead:
            return Step(self.encoded, self._cache, np.array([self._refusal.looked_at], np.int32), _ONE_BEAM)
        start, search = self._setup.shape.start_token_id, self._search
        last = np.array([h.token_ids[-1] if h.token_ids else start for h in search.running], dtype=np.int32)
        written = search.running[0].token_ids if isinstance(search, SingleSearch) else ()
        guessed = guess(
            self.input_ids, written, min(most_guessed, self.options.max_tokens - len(written) - 1)
        )
        return Step(self.encoded, self._cache, last, search.parents, guessed)

    def confirmed(self, step: Step, decoded: Decoded) -> Iterator[Decoded]:
        """`decoded`, then what it guessed for as long as `advance` chooses the guessed tokens."""
        search = self._search
        yield decoded
        for token, following in zip(step.guess.tolist(), decoded.guessed, strict=False):
            if not search.running or search.running[0].token_ids[-1] != token:
                return
            yield following

    def advance(self, decoded: Decoded) -> None:
        logits = np.ascontiguousarray(decoded.logits)
        if not np.isfinite(logits).all():
            raise NonFiniteLogitsError(
                f"The model gave a non-finite logit at step {len(self._search.running[0].token_ids) + 1}, so "
                "there is no answer. The weights overflow on this input: try the checkpoint with "
                "--precision fp32, and calibrate on questions like this one."
            )
        self._digest.update(logits.data)
        self._cache = decoded.cache
        self.steps += 1
        if self._refusal and self._is_looking_ahead:
            self._refusal.look(logits[0])
            self._is_looking_ahead, self._cache = False, None  # and so back to the first step
            return
        if self._refusal and not self._search.running[0].token_ids and self._refusal.needs_a_look(logits[0]):
            self._is_looking_ahead = True
            return
        barred = self._barred(logits)
        self._search.advance(barred, decoded.totals if barred is logits else ())
        if not self._search.running:
            self._conclude()

    def release(self) -> None:
        """Drop the engine's tensors, which are most of a row's memory."""
        self.encoded = self._cache = self._raw_logits = None

    def _barred(self, logits: Logits) -> Logits:
        self._raw_logits, running = logits, self._search.running
        if self._verdicts:
            self.generation = replace(self.generation, refusal_odds=self._verdicts.refusal_odds(logits[0]))
            return self._verdicts.only(logits[0])[None]
        if not self._refusal or len(running[0].token_ids) > 1:
            return logits
        if not running[0].token_ids:
            return self._refusal.bar_first(logits[0])[None]
        rows = zip(logits, running, strict=True)
        return np.stack([self._refusal.bar_later(row, h.token_ids) for row, h in rows])

    def _start(self, width: int) -> None:
        self._cache = None
        self._search: Search = (
            BeamSearch(width, self.options, self._extend)
            if width > 1
            else SingleSearch(self.options, self._extend)
        )

    def _conclude(self) -> None:
        # After a retry the first try comes last: where it was a guess, it may still be the only one.
        self.hypotheses, added = self._search.finished + self.hypotheses, len(self._search.finished)
        self.generation = replace(
            self.generation,
            candidates=[
                Candidate(
                    h.text, h.finish_reason, float(np.float32(max(h.score, _LOWEST_SCORE))), len(h.token_ids)
                )
                for h in self.hypotheses
            ],
            logits_digest=f"v1:{self._digest.hexdigest()}",
            refusal_odds=self._refusal.odds if self._refusal else self.generation.refusal_odds,
        )
        withheld = self._withheld and self._withheld._replace(candidate=self._withheld.candidate + added)
        verdict = Choice(0, self.hypotheses[0].text, "ok", "verdict", True)
        choice = verdict if self._verdicts else choose(self.generation, withheld)
        retry_width = self._setup.contract.fallback.beam_width
        # A token that a fine-tune added is a reply, even where the contract gives it no text.
        is_signal = not self.hypotheses[0].text and self.hypotheses[0].token_ids[0] in self._setup.added_ids
        if (
            choice.is_accepted
            or is_signal
            or self._points
            or self._is_cut_quotation()
            or self.generation.retried
            or retry_width <= self.options.beam_width
        ):
            self.generation, self.is_done = replace(self.generation, choice=choice), True
            self.release()
        else:
            self._withheld = choice if choice.method == "low_score" else None
            self.generation = replace(self.generation, retried=True)
            self._start(retry_width)

    def _is_cut_quotation(self) -> bool:
        """Its passage completes it, and beams would only be cut as well."""
        generation, best = self.generation, self.hypotheses[0]
        if not (generation.has_answer_types and generation.may_run_on and best.finish_reason == "length"):
            return False
        return np.array(best.token_ids[-_COPIED_TOKENS:], np.int32).tobytes() in self.input_ids.tobytes()

    def _extend(self, before: Hypothesis, token: int, log_probability: float, beam: int) -> Hypothesis:
        token_ids = (*before.token_ids, token)
        text, reason = before.text, "stop"
        if self._verdicts:
            text = self._verdicts.words[token]
        elif token not in self._ending_ids:
            text = (text + (self._spoken.get(token) or self._setup.tokenizer.piece(token))).lstrip()
            if (cut := self._stopped(text, len(before.text))) is not None:
                text = cut
            else:
                reason = "length" if len(token_ids) == self.options.max_tokens else ""
        kept = before.logits
        if self.options.return_logits and self._raw_logits is not None:
            kept = (*kept, self._raw_logits[beam].copy())
        return Hypothesis(token_ids, text, before.log_probability + log_probability, kept, reason)

    def _stopped(self, text: str, known_length: int) -> str | None:
        """`text` up to the stop that its new part completes, if there is one."""
        start = max(known_length - self._longest_stop + 1, 0)
        length, is_stopped = self._stops.clear_length(text[start:], more_to_come=False)
        if is_stopped:
            return text[: start + length]
        if not any(stop in text[max(known_length - len(stop) + 1, 0) :] for stop in self._blank_stops):
            return None
        # White space is a stop only once the answer has begun, which the extractor alone can tell.
        stream = extractor.StreamExtractor(self.generation.contract, prompt=self.generation.prompt)
        stream.feed(text)
        return text if stream.stopped else None
