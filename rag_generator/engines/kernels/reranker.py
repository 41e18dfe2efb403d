"""Runs an INT8 reranker on the compiled kernels. Pairs share a pass over the weights, but never a scale."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines.interface import Pair, RerankerShape
from rag_generator.engines.kernels.attention import Group, groups_of, new_store
from rag_generator.engines.kernels.bert import KERNELS, Bert
from rag_generator.engines.kernels.layers import Scratch
from rag_generator.engines.kernels.memory import aligned_empty
from rag_generator.engines.kernels.multiply import InstructionSet
from rag_generator.engines.kernels.products import PANEL, PANEL_ROWS
from rag_generator.engines.kernels.program import Blank, Program, machine_for
from rag_generator.engines.kernels.thread_pool import ThreadPool, share_out
from rag_generator.engines.onnx.files import EngineFiles


class KernelReranker:
    def __init__(self, files: EngineFiles, shape: RerankerShape, threads: int, isa: InstructionSet) -> None:
        self._shape, self._model = shape, Bert(files, shape, isa)
        self._scratches = [Scratch(self._model.constants, files.feed_forward_size) for _ in range(threads)]
        self._one_call = threading.Lock()  # calls share the scratch space
        self._pool = ThreadPool(machine_for(isa, KERNELS, self._model.constants), threads)

    def score(self, pairs: Sequence[Pair]) -> list[float]:
        lengths = [len(pair.token_ids) for pair in pairs]
        logits = aligned_empty((len(pairs), PANEL), np.float32)  # the classifier is padded to a panel
        order: list[int] = []
        chains: list[list[Program]] = []
        with self._one_call:
            for scratch, share in zip(
                self._scratches, share_out(lengths, len(self._scratches)), strict=False
            ):
                chains.append([])
                for batch in _batches(share, lengths):
                    chains[-1] += self._programs([pairs[at] for at in batch], scratch, logits[len(order) :])
                    order += batch
            self._pool.run(chains)
            if failure := self._model.words.failure():
                raise failure
        scores: list[float] = logits[np.argsort(order), 0].tolist()
        return scores

    def close(self) -> None:
        self._pool.close()

    def _programs(self, pairs: list[Pair], scratch: Scratch, logits: NDArray[np.float32]) -> list[Program]:
        shape, lengths = self._shape, [len(pair.token_ids) for pair in pairs]
        ids = np.zeros((3, sum(lengths)), np.int32)
        stores = [new_store((shape.heads,), length, shape.head_size) for length in lengths]
        groups: list[Group] = []
        firsts: list[Group] = []
        starts = np.cumsum([0, *lengths[:-1]]).astype(np.int32)
        for pair, store, start, length in zip(pairs, stores, starts.tolist(), lengths, strict=True):
            words, segments, positions = ids[:, start : start + length]
            words[:], positions[:] = pair.token_ids, np.arange(length)
            segments[:] = positions >= pair.question_length
            groups += groups_of(store, shape.head_size, length, start)
            firsts.append(groups[-1]._replace(first_row=len(firsts), rows=1, first_position=0))
        buffers = scratch.buffers(sum(lengths))
        narrowed = buffers | {
            Blank.ALL_HIDDEN: buffers[Blank.HIDDEN],
            Blank.HIDDEN: aligned_empty((len(pairs), shape.model_size), np.float32),
            Blank.LOGITS: logits,
        }
        return [
            self._model.body.program(ids, groups, (), buffers, stores),
            self._model.head.program(starts, firsts, (), narrowed),
        ]


def _batches(share: list[int], lengths: list[int]) -> list[list[int]]:
    """Pairs that fill one pass over the weights. More rows at once would only leave the cache."""
    batches: list[list[int]] = []
    rows = PANEL_ROWS
    for at in share:
        if rows + lengths[at] > PANEL_ROWS:
            batches.append([])
            rows = 0
        batches[-1].append(at)
        rows += lengths[at]
    return batches
