"""Compiles the kernels, and lays out calls to them as a table that machine code walks without Python.

A kernel is a dataclass of its arguments, with a method that emits the code of one task. A program is a list
of phases, each some tasks of one kernel. Tasks of a phase may run in any order, on any thread, once all
earlier phases are done. They write to separate cells, so threads cannot change a result.
"""

import ctypes
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from rag_generator.engines.kernels.code_cache import cached
from rag_generator.engines.kernels.compiler import compile_module, load
from rag_generator.engines.kernels.language import I32, I64, POINTER, VOID, Code, Pointer, Value, Variable
from rag_generator.engines.kernels.memory import address, aligned_empty
from rag_generator.engines.kernels.multiply import InstructionSet, write_multiply
from rag_generator.engines.kernels.numerics import Constants

Kernels = tuple[Any, ...]

# A program is rows of int64. The first three hold one counter each, apart so that they share no cache line.
_ROW = 16
_CLAIMED, _DONE, _TOTAL, _FIRST_PHASE = range(4)
_START, _STOP, _KERNEL, _ARGUMENTS = range(4)  # the columns of a phase

# A thread with nothing to claim spins for about the length of a task, then gives its core away.
_SPINS = 3000
_NAP_MICROSECONDS = 50

Argument = int | NDArray[Any]  # or a `Blank`, which is filled in when the template is bound


class Blank(IntEnum):
    ROWS, ROW_TASKS, PANEL_TASKS, TOKEN_IDS, OWN, OWN_COUNT, CROSS, CROSS_COUNT = range(1, 9)
    HIDDEN, WIDE, ATTENDED, LEVELS, ROW_SCALES, LOGITS, ALL_HIDDEN = range(9, 16)
    CAUSAL, CAUSAL_COUNT, TERMS = range(16, 19)


class Machine:
    """The compiled kernels."""

    def __init__(self, isa: InstructionSet, kernels: Kernels, constants: Constants) -> None:
        description = repr((isa, [kernel.__name__ for kernel in kernels], constants))
        self._code = load(
            cached(description, lambda: compile_module(_write(isa, kernels, constants), isa)), isa
        )
        self._run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._code.get_function_address("run"))

    def run(self, program: "Program") -> None:
        """Work on `program`, with any other threads that do, until it is done. Releases the GIL."""
        self._run(address(program.table))


machine_for = functools.lru_cache(maxsize=8)(Machine)


@dataclass(frozen=True, slots=True)
class Program:
    table: NDArray[np.int64]
    arrays: Sequence[object]  # what the table points to, kept alive


class Template:
    """A program with blanks for what changes between calls."""

    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self._phases: list[list[Argument]] = []
        self._tasks_each: list[int] = []

    def add(self, kernel: Any, count: Blank, tasks_each: int, **arguments: Argument) -> None:
        """A phase of `count` times `tasks_each` tasks."""
        ordered = [arguments[field.name] for field in dataclasses.fields(kernel)]
        phase: list[Argument] = [0, count, self._kernels.index(kernel), *ordered]
        self._phases.append(phase + [0] * (_ROW - len(phase)))
        self._tasks_each.append(tasks_each)

    def bind(self, blanks: Mapping[Blank, Argument], *kept: object) -> Program:
        fixed, which, tasks_each = self._arrays
        table = aligned_empty((_FIRST_PHASE + len(fixed), _ROW), np.int64)
        phases = table[_FIRST_PHASE:]
        np.add(fixed, np.array([0, *(_number(blanks.get(blank, 0)) for blank in Blank)])[which], out=phases)
        tasks = phases[:, _STOP] * tasks_each
        phases[:, _STOP] = tasks.cumsum()
        phases[:, _START] = phases[:, _STOP] - tasks
        table[:_FIRST_PHASE, 0] = 0, 0, phases[-1, _STOP]
        return Program(table, (self, blanks, kept))

    @functools.cached_property
    def _arrays(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        cells = np.array([list(map(_number, phase)) for phase in self._phases])
        is_blank = np.array([[isinstance(cell, Blank) for cell in phase] for phase in self._phases])
        return cells * ~is_blank, cells * is_blank, np.array(self._tasks_each)


def _number(argument: Argument) -> int:
    return address(argument) if isinstance(argument, np.ndarray) else argument


def _write(isa: InstructionSet, kernels: Kernels, constants: Constants) -> Any:
    module = ir.Module()
    write_multiply(module, isa, "bytes")
    write_multiply(module, isa, "words")
    for kernel in kernels:
        _write_kernel(module, kernel, constants)
    _write_runner(module, isa, kernels)
    return module


def _write_kernel(module: Any, kernel: Any, constants: Constants) -> None:
    code = Code(module, kernel.__name__, POINTER, I64)
    code.function.attributes.add("noinline")
    cells, task = code.arguments
    arguments = [
        cells.load_pointer(2 * index) if field.type is Pointer else cells.load(I64, 2 * index)
        for index, field in enumerate(dataclasses.fields(kernel))
    ]
    kernel(*arguments).write(task, constants)
    code.finish()


def _write_runner(module: Any, isa: InstructionSet, kernels: Kernels) -> None:
    """A task is claimed only once it can start, so a thread that sleeps or comes late holds nobody up."""
    code = Code(module, "run", POINTER)
    builder, (table,) = code.builder, code.arguments
    claimed, done = table + _CLAIMED * 2 * _ROW, table + _DONE * 2 * _ROW
    total = table.load(I64, _TOTAL * 2 * _ROW)
    row, idle = Variable(code.constant(_FIRST_PHASE)), Variable(code.constant(0))

    def read(counter: Pointer) -> Value:
        return Value(code, builder.load_atomic(counter.ir, "acquire", 8, typ=I64))

    def phase(column: int) -> Pointer:
        cell: Pointer = table + (row.value * _ROW + column) * 2
        return cell

    with code.repeat(lambda: read(done) < total):
        task = read(claimed)
        with code.repeat(lambda: (task < total) & (task >= phase(_STOP).load(I64))):
            row.value += 1
        start = phase(_START).load(I64)
        idle.value += 1
        with code.when((task < total) & (read(done) >= start)):
            idle.value = code.constant(0)
            swap = builder.cmpxchg(claimed.ir, task.ir, (task + 1).ir, "seq_cst")
            with code.when(Value(code, builder.extract_value(swap, 1))):
                for index, kernel in enumerate(kernels):
                    with code.when(phase(_KERNEL).load(I64).equals(index)):
                        code.call(kernel.__name__, VOID, phase(_ARGUMENTS), task - start)
                builder.atomic_rmw("add", done.ir, I64(1), "seq_cst")
        with code.when(idle.value > 0):
            isa.pause(code)
        with code.when(idle.value > _SPINS):
            code.call("usleep", I32, code.constant(_NAP_MICROSECONDS, I32))
    code.finish()
