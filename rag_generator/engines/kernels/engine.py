"""Runs an INT8 bundle on the compiled kernels. Rows share each pass over the weights, but never a scale."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rag_generator.engines.arithmetic import MAX_KEYS
from rag_generator.engines.interface import Decoded, Logits, ModelShape, Step, TokenIds
from rag_generator.engines.kernels.attention import (
    Group,
    Store,
    capacity_of,
    copy_store,
    groups_of,
    new_store,
)
from rag_generator.engines.kernels.layers import Scratch
from rag_generator.engines.kernels.memory import address, aligned_empty
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.program import Blank, Program, machine_for
from rag_generator.engines.kernels.t5 import KERNELS, T5
from rag_generator.engines.kernels.thread_pool import ThreadPool, share_out
from rag_generator.engines.onnx.files import EngineFiles
from rag_generator.errors import EngineError
from rag_generator.portable_math import add_up


@dataclass(frozen=True, slots=True)
class _Memory:
    """Keys and values: [layers, heads, cells] from the encoder; a cache has [beams] before those."""

    store: Store
    length: int


class KernelEngine:
    def __init__(self, files: EngineFiles, shape: ModelShape, threads: int, isa: InstructionSet) -> None:
        self.shape = shape
        self._model = T5(files, shape, isa)
        self._scratches = [Scratch(self._model.constants, files.feed_forward_size) for _ in range(threads)]
        self._logits = self._terms = aligned_empty((0, self._model.logits_size), np.float32)
        self._one_call = threading.Lock()  # calls share the scratch space
        self._pool = ThreadPool(machine_for(isa, KERNELS, self._model.constants), threads)

    def encode(self, prompts: Sequence[TokenIds]) -> list[Any | EngineError]:
        results: list[Any] = [self._check_tokens(prompt) for prompt in prompts]
        sound = [index for index, error in enumerate(results) if error is None]
        shares = share_out([len(prompts[index]) for index in sound], len(self._scratches))
        chains: list[list[Program]] = [[] for _ in shares]
        with self._one_call:
            for chain, share, scratch in zip(chains, shares, self._scratches, strict=False):
                for index in map(sound.__getitem__, share):
                    results[index], program = self._encoder_program(prompts[index], scratch)
                    chain.append(program)
            self._pool.run(chains)
            if failure := self._model.words.failure():
                return [failure] * len(prompts)
        return results

    def step(self, steps: Sequence[Step]) -> list[Decoded | EngineError]:
        errors = [
            self._check_tokens(step.tokens) or self._check_guess(step) or _check_cache(step) for step in steps
        ]
        sound = [step for step, error in zip(steps, errors, strict=True) if error is None]
        with self._one_call:
            decoded = iter(self._step(sound) if sound else [])
            if failure := self._model.words.failure():
                return [failure] * len(steps)
        return [error or next(decoded) for error in errors]

    def close(self) -> None:
        self._pool.close()

    def _check_tokens(self, token_ids: TokenIds) -> EngineError | None:
        """The kernels check no bounds."""
        if not 0 < len(token_ids) <= MAX_KEYS:
            return EngineError(f"A row has {len(token_ids)} tokens; the engine takes 1 to {MAX_KEYS}.")
        ids = token_ids.tolist()
        if min(ids) < 0 or max(ids) >= self.shape.vocab_size:
            return EngineError(
                f"A row has token ids from {min(ids)} to {max(ids)}, outside the model's 0 to "
                f"{self.shape.vocab_size - 1}; build with the checkpoint's own tokenizer."
            )
        return None

    def _check_guess(self, step: Step) -> EngineError | None:
        if not len(step.guess):
            return None
        if len(step.tokens) > 1:
            return EngineError(f"A row of {len(step.tokens)} beams has a guess; only one beam may.")
        return self._check_tokens(np.concatenate([step.tokens, step.guess]))

    def _encoder_program(self, prompt: TokenIds, scratch: Scratch) -> tuple[_Memory, Program]:
        shape, length = self.shape, len(prompt)
        own = new_store((shape.heads,), length, shape.head_size)
        cross = new_store((shape.decoder_layers, shape.heads), length, shape.head_size)
        groups = groups_of(own, shape.head_size, length), groups_of(cross, shape.head_size, length)
        program = self._model.encoder.program(
            np.array(prompt, np.int32), *groups, scratch.buffers(length), own
        )
        return _Memory(cross, length), program

    def _step(self, steps: Sequence[Step]) -> list[Decoded]:
        """A guessed token is one more row, which sees the cache up to its own position."""
        head_size, caches = self.shape.head_size, [self._extended_cache(step) for step in steps]
        own: list[Group] = []
        cross: list[Group] = []
        rows = 0
        for step, cache in zip(steps, caches, strict=True):
            encoded, beams, each = step.encoded, len(cache.store), 1 + len(step.guess)
            place = (address(encoded.store), capacity_of(encoded.store, head_size), encoded.length)
            cross.append(Group(*place, rows, beams * each, 0))
            first, capacity = address(cache.store), capacity_of(cache.store, head_size)
            for beam in range(beams):
                store = first + beam * cache.store.strides[0]
                own.append(Group(store, capacity, cache.length, rows, each, cache.length - each))
                rows += each
        if len(self._logits) < rows:
            self._logits, self._terms = aligned_empty((2, rows, self._model.logits_size), np.float32)
        buffers = self._scratches[0].buffers(rows) | {Blank.LOGITS: self._logits, Blank.TERMS: self._terms}
        token_ids = np.concatenate(
            [ids for step in steps for ids in (step.tokens, step.guess)], dtype=np.int32
        )
        self._pool.run([[self._model.decoder.program(token_ids, own, cross, buffers)]])
        logits = self._logits[:, : self.shape.vocab_size]
        totals = [add_up(terms) for terms in self._terms[:rows, : self.shape.vocab_size]]
        parts = (slice(group.first_row, group.first_row + group.rows) for group in cross)
        return [_decoded(logits[at].copy(), totals[at], c) for at, c in zip(parts, caches, strict=True)]

    def _extended_cache(self, step: Step) -> _Memory:
        """The cache in the order of this step's beams, with room for its token and its guess."""
        shape, old, added = self.shape, step.cache, 1 + len(step.guess)
        leading = (len(step.tokens), shape.decoder_layers, shape.heads)
        if old is None:
            return _Memory(new_store(leading, added, shape.head_size), added)
        parents, length = step.parents.tolist(), old.length + added
        if parents == list(range(len(old.store))) and length <= capacity_of(old.store, shape.head_size):
            return _Memory(old.store, length)
        store = new_store(leading, max(length, capacity_of(old.store, shape.head_size)), shape.head_size)
        for beam, parent in enumerate(parents):
            copy_store(old.store[parent], store[beam], shape.head_size)
        return _Memory(store, length)


def _decoded(logits: Logits, totals: list[float], cache: _Memory) -> Decoded:
    """To drop a wrong guess is to go on from a shorter length: the kernels ignore the keys past it."""
    beams = len(cache.store)
    first, *guessed = (
        Decoded(logits[at : at + beams], _Memory(cache.store, length), totals=totals[at : at + beams])
        for length, at in enumerate(range(0, len(logits), beams), cache.length - len(logits) // beams + 1)
    )
    return Decoded(first.logits, first.cache, tuple(guessed), first.totals)


def _check_cache(step: Step) -> EngineError | None:
    if step.cache is None:
        return None
    parents, beams = step.parents.tolist(), len(step.cache.store)
    if len(parents) != len(step.tokens) or min(parents) < 0 or max(parents) >= beams:
        return EngineError(f"A step of {len(step.tokens)} tokens continues beams {parents} of {beams}.")
    if step.cache.length + len(step.guess) >= MAX_KEYS:
        return EngineError(f"A row has reached the engine's limit of {MAX_KEYS} tokens; lower max_tokens.")
    return None
