"""Attention over keys and values that are stored as 16-bit integers, each token with scales of its own.

A store is [layer, head, cells]. For a capacity of C tokens and a head size of D, those cells hold in turn:

    keys          [C / 16, D / 2, 16 tokens]   a cell is two channels of one token
    values        [C / 2, D]                   a cell is one channel of two tokens
    key scales    [C]
    value scales  [C]

Work comes as groups: consecutive rows of the activations that share one store. A task is a head of a group.
A store may hold keys past a group's length, of tokens that were guessed. They never reach its result.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rag_generator.engines import arithmetic
from rag_generator.engines.arithmetic import MAX_KEYS, WIDE_LEVELS
from rag_generator.engines.kernels import numerics
from rag_generator.engines.kernels.language import (
    F32,
    FLOATS,
    I16,
    I32,
    I64,
    INTS,
    LANES,
    Pointer,
    Value,
    Variable,
)
from rag_generator.engines.kernels.memory import address, aligned_empty
from rag_generator.engines.kernels.multiply import Operands, multiply
from rag_generator.engines.kernels.numerics import Constants

GROUP_ROWS = 48  # whole blocks of LANES keys, so that no two tasks write to one cell
_QUERIES = 12  # scored together

Store = NDArray[np.int32]


class Group(NamedTuple):
    store: int  # its address
    capacity: int
    length: int  # the keys held, once this group's are in
    first_row: int
    rows: int
    first_position: int


def new_store(leading: tuple[int, ...], tokens: int, head_size: int) -> Store:
    return aligned_empty((*leading, -(-tokens // LANES) * LANES * (head_size + 2)), np.int32)


def groups_of(store: Store, head_size: int, length: int, first_row: int = 0) -> list[Group]:
    """The groups of a whole sequence, whose rows start at `first_row`."""
    place = (address(store), capacity_of(store, head_size), length)
    starts = range(0, length, GROUP_ROWS)
    return [Group(*place, first_row + start, min(GROUP_ROWS, length - start), start) for start in starts]


def causal(group: Group) -> list[Group]:
    """A group for each row, which sees no later one."""
    place, row, position = group[:2], group.first_row, group.first_position
    return [Group(*place, position + at + 1, row + at, 1, position + at) for at in range(group.rows)]


def capacity_of(store: Store, head_size: int) -> int:
    return int(store.shape[-1]) // (head_size + 2)


def copy_store(old: Store, new: Store, head_size: int) -> None:
    """Into a store of the same capacity or more."""
    small, large, half = capacity_of(old, head_size), capacity_of(new, head_size), head_size // 2
    for start, width in ((0, half), (half, half), (head_size, 1), (head_size + 1, 1)):
        new[..., start * large :][..., : width * small] = old[..., start * small :][..., : width * small]


@dataclass(frozen=True)
class _Task:
    """A `Group` and one head's part of its store, as the emitted code sees them."""

    head: Value
    length: Value
    first_row: Value
    rows: Value
    first_position: Value
    keys: Pointer
    values: Pointer
    key_scales: Pointer
    value_scales: Pointer

    @classmethod
    def find(cls, task: Value, groups: Pointer, count: Value, layer: Value, constants: Constants) -> Self:
        size, head = constants.head_size, task // count
        group = groups + task % count * (2 * len(Group._fields))
        capacity, *fields = (group.load(I64, 2 * index) for index in range(1, len(Group._fields)))
        keys = group.load_pointer() + (layer * constants.heads + head) * capacity * (size + 2)
        parts = (keys + capacity * start for start in (0, size // 2, size, size + 1))
        return cls(head, *fields, *parts)  # type: ignore[arg-type]

    def holds(self, first_key: Value) -> Value:
        """Which lanes of a block of keys are within the length."""
        return first_key.code.constant(list(range(LANES)), INTS) < (self.length - first_key).to(I32)


def _quantize_head(source: Pointer, size: int, levels: int) -> tuple[list[Value], Value]:
    vectors = [source.load(FLOATS, at) for at in range(0, size, LANES)]
    factor, scale = numerics.quantizer(map(numerics.magnitude, vectors), levels)
    return [numerics.round_to_int(x * factor) for x in vectors], scale


def _store_words(target: Pointer, vectors: list[Value]) -> None:
    for index, whole in enumerate(vectors):
        target[index * LANES // 2] = whole.to(I16)


@dataclass(frozen=True)
class Remember:
    """Quantize each row's key and value, which are its last two parts in `source`, into its group's store."""

    groups: Pointer
    group_count: Value
    layer: Value
    source: Pointer
    stride: Value

    def write(self, task: Value, constants: Constants) -> None:
        code, size, inner = task.code, constants.head_size, constants.heads * constants.head_size
        at = _Task.find(task, self.groups, self.group_count, self.layer, constants)
        words = code.allocate(I32, size // 2)
        with code.loop(at.rows) as row:
            position = at.first_position + row
            source = self.source + ((at.first_row + row + 1) * self.stride - 2 * inner + at.head * size)
            with code.when((position % LANES).equals(0)):  # lanes past the last key are read, then masked
                at.key_scales[position] = at.value_scales[position] = code.constant(0, FLOATS)
            key, key_scale = _quantize_head(source, size, arithmetic.score_levels(size))
            _store_words(words, key)
            block = at.keys + position // LANES * (LANES * size // 2) + position % LANES
            with code.loop(size // 2) as pair:
                block[pair * LANES] = words.load(I32, pair)
            value, value_scale = _quantize_head(source + inner, size, WIDE_LEVELS)
            cells, is_first = at.values + position // 2 * size, (position % 2).equals(0)
            for index, whole in enumerate(value):
                both = (cells.load(INTS, index * LANES) & 0xFFFF) | (whole << 16)
                cells[index * LANES] = is_first.choose(whole & 0xFFFF, both)
            at.key_scales[position] = key_scale
            at.value_scales[position] = numerics.spoil(value_scale, key_scale)


def pad_bias(table: NDArray[np.float32]) -> NDArray[np.float32]:
    """Repeat both ends, so that a vector of offsets which starts anywhere is one load."""
    # The softmax's clamp would hide one NaN among finite scores, but not a whole row of them.
    table = np.where(np.isfinite(table).all(axis=1, keepdims=True), table, np.float32(np.nan))
    return np.pad(table, ((0, 0), (LANES, LANES)), mode="edge")


@dataclass(frozen=True)
class Attend:
    """Each row's query, which is its first part in `source`, against its group's store."""

    groups: Pointer
    group_count: Value
    layer: Value
    source: Pointer
    stride: Value
    bias: Pointer  # from `pad_bias`
    bias_reach: Value  # the largest offset in it, padding included
    result: Pointer

    def write(self, task: Value, constants: Constants) -> None:
        code, size, inner = task.code, constants.head_size, constants.heads * constants.head_size
        at = _Task.find(task, self.groups, self.group_count, self.layer, constants)
        blocks = (at.length + (LANES - 1)) // LANES
        padded, half = blocks * LANES, size // 2
        queries, scales = code.allocate(I32, _QUERIES * half), code.allocate(F32, _QUERIES)
        scores, weights = (
            code.allocate(I32, _QUERIES * MAX_KEYS),
            code.allocate(I32, _QUERIES * MAX_KEYS // 2),
        )
        sums = code.allocate(I32, _QUERIES * size)
        largest = self._largest_value_scale(at)
        with code.loop(at.rows, _QUERIES) as first:
            rows, first_row = (at.rows - first).at_most(_QUERIES), at.first_row + first
            with code.loop(rows) as row:
                source = self.source + (first_row + row) * self.stride + at.head * size
                query, scales[row] = _quantize_head(source, size, arithmetic.score_levels(size))
                _store_words(queries + row * half, query)
            strides = (half, half * LANES, LANES, padded)
            multiply("words", Operands(queries, at.keys, scores, rows, blocks, half, *strides))
            with code.loop(rows) as row:
                position, scale = at.first_position + first + row, scales.load(F32, row)
                best = self._scale_scores(at, scores + row * padded, scale, position, constants)
                _softmax(at, scores + row * padded, best, largest, weights + row * padded // 2)
                scales[row] = numerics.spoil(numerics.spoil(largest * (1 / WIDE_LEVELS), scale), best)
            steps, across = (at.length + 1) // 2, (padded // 2, LANES, size, size)
            multiply("words", Operands(weights, at.values, sums, rows, size // LANES, steps, *across))
            with code.loop(rows) as row, code.loop(size, LANES) as channel:
                attended = sums.load(INTS, row * size + channel).to(F32) * scales.load(F32, row)
                self.result[(first_row + row) * inner + at.head * size + channel] = attended

    def _largest_value_scale(self, at: _Task) -> Value:
        code = at.head.code
        peaks = Variable(code.constant(0, INTS))
        with code.loop(at.length, LANES) as key:
            scales = numerics.magnitude(at.value_scales.load(FLOATS, key))
            peaks.value = peaks.value.at_least(at.holds(key).choose(scales, 0))
        return numerics.largest([peaks.value])

    def _scale_scores(
        self, at: _Task, scores: Pointer, query_scale: Value, position: Value, constants: Constants
    ) -> Value:
        """Turn one query's integer scores into floats with their bias, and give the largest."""
        code, reach = position.code, self.bias_reach
        bias = self.bias + at.head * (reach * 2 + 1)
        best = Variable(code.constant(-np.inf, FLOATS))

        def scaled(key: Value) -> Value:
            column = (key - position + reach).at_least(0).at_most(reach * 2 + 1 - LANES)
            score = scores.load(INTS, key).to(F32) * query_scale * at.key_scales.load(FLOATS, key)
            return score if constants.is_bert else score + bias.load(FLOATS, column)

        def keep(key: Value, score: Value) -> None:
            scores[key] = score
            best.value = best.value.at_least(score)

        last = (at.length - 1) // LANES * LANES
        with code.loop(last, LANES) as key:
            keep(key, scaled(key))
        keep(last, at.holds(last).choose(scaled(last), -np.inf))
        return best.value.reduce("fmax")


def _softmax(at: _Task, scores: Pointer, best: Value, largest_scale: Value, weights: Pointer) -> None:
    """16-bit weights for the integer values. They sum to about WIDE_LEVELS at most, so no sum overflows."""
    code = best.code
    total = Variable(code.constant(0, INTS))
    with code.loop(at.length, LANES) as key:
        exponent = ((scores.load(FLOATS, key) - best) * arithmetic.LOG2_E).at_least(-arithmetic.EXP2_RANGE)
        scores[key] = term = numerics.round_to_int(numerics.exp2(exponent, arithmetic.SOFTMAX_BITS))
        total.value += term
    to_levels = best.like(WIDE_LEVELS) / (total.value.reduce("add").to(F32) * largest_scale)
    with code.loop(at.length, LANES) as key:
        # Past the length a term is 0, and the cap keeps its weight 0 whatever the scale there.
        scale = at.value_scales.load(FLOATS, key).at_most(largest_scale)
        weight = scores.load(INTS, key).to(F32) * scale * to_levels
        weights[key // 2] = numerics.round_to_int(weight).to(I16)
