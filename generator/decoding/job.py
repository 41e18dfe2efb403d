"""One row's way from its prompt to its answer, a step at a time: the first try, then the retry."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

import extractor
from extractor.stops import Stops
from generator.bundle.contract import BundleContract
from generator.bundle.tokenizer import Tokenizer
from generator.decoding.generation import Candidate, Generation, choose
from generator.decoding.options import RowOptions
from generator.decoding.search import BeamSearch, Hypothesis, Search, SingleSearch
from generator.engines.interface import Decoded, Logits, ModelShape, Step, TokenIds
from generator.errors import NonFiniteLogitsError

_LOWEST_SCORE = float(np.finfo(np.float32).min)


class Job:
    def __init__(
        self,
        input_ids: TokenIds,
        generation: Generation,
        options: RowOptions,
        contract: BundleContract,
        tokenizer: Tokenizer,
        shape: ModelShape,
    ) -> None:
        self.input_ids = input_ids
        self.generation = generation
        self.options = options
        self.encoded: Any = None  # set by the scheduler
        self.hypotheses: list[Hypothesis] = []  # those behind the generation's candidates
        # Light jobs have places of their own in the batch, so that long ones cannot starve them.
        usual = contract.generation
        self.is_light = options.max_tokens * options.beam_width <= usual.max_tokens * usual.beam_width
        self._retry_width = contract.fallback.beam_width
        self._tokenizer = tokenizer
        self._start_token_id = shape.start_token_id
        self._ending_ids = options.stop_token_ids | {shape.end_token_id}
        self._stops = Stops(options.stop_words)
        self._longest_stop = max(map(len, options.stop_words), default=0)
        self._blank_stops = [stop for stop in options.stop_words if stop.isspace()]
        self._digest = hashlib.sha256()
        self._cache: Any = None
        self._start(options.beam_width)

    @property
    def is_done(self) -> bool:
        return self.generation.choice is not None

    @property
    def streamable_text(self) -> str:
        """The first try so far. Beams overtake each other, so they have none until they end."""
        search = self._search
        return search.running[0].text if isinstance(search, SingleSearch) and search.running else ""

    def next_step(self) -> Step:
        last = [h.token_ids[-1] if h.token_ids else self._start_token_id for h in self._search.running]
        return Step(self.encoded, self._cache, np.array(last, dtype=np.int32), self._search.parents)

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
        self._search.advance(logits)
        if not self._search.running:
            self._conclude()

    def release(self) -> None:
        """Drop the engine's tensors, which are most of a job's memory."""
        self.encoded = self._cache = None

    def _start(self, width: int) -> None:
        self._cache = None
        self._search: Search = (
            BeamSearch(width, self.options, self._extend)
            if width > 1
            else SingleSearch(self.options, self._extend)
        )

    def _conclude(self) -> None:
        # After a retry the first try comes last: where it was a guess, it may still be the only one.
        self.hypotheses = self._search.finished + self.hypotheses
        self.generation = replace(
            self.generation,
            candidates=[
                Candidate(
                    h.text, h.finish_reason, float(np.float32(max(h.score, _LOWEST_SCORE))), len(h.token_ids)
                )
                for h in self.hypotheses
            ],
            logits_digest=f"v1:{self._digest.hexdigest()}",
        )
        choice = choose(self.generation)
        if choice.is_accepted or self.generation.retried or self._retry_width <= self.options.beam_width:
            self.generation = replace(self.generation, choice=choice)
            self.release()
        else:
            self.generation = replace(self.generation, retried=True)
            self._start(self._retry_width)

    def _extend(self, before: Hypothesis, token: int, log_probability: float, logits: Logits) -> Hypothesis:
        token_ids = (*before.token_ids, token)
        text, reason = before.text, "stop"
        if token not in self._ending_ids:
            text = (text + self._tokenizer.piece(token)).lstrip()
            if (cut := self._stopped(text, len(before.text))) is not None:
                text = cut
            else:
                reason = "length" if len(token_ids) == self.options.max_tokens else ""
        kept = (*before.logits, logits.copy()) if self.options.return_logits else ()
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
