"""Python expressions that write LLVM IR. Running a kernel's Python function emits its code, once.

No operation carries a fast-math flag, so LLVM may neither reorder floats nor fuse a multiply with an add.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

LANES = 16  # on every CPU; LLVM splits a vector where registers are narrower
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, POINTER, VOID = ir.FloatType(), ir.PointerType(), ir.VoidType()
FLOATS, INTS = ir.VectorType(F32, LANES), ir.VectorType(I32, LANES)


def vector(element: Any, lanes: int = LANES) -> Any:
    return ir.VectorType(element, lanes)


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def _binary(of_integers: str, of_floats: str = "") -> Callable[["Value", "Value | float"], "Value"]:
    def operate(self: "Value", other: "Value | float") -> "Value":
        emit = getattr(self.code.builder, of_floats if self.is_float else of_integers)
        return Value(self.code, emit(*self.paired(other)))

    return operate


def _comparison(relation: str) -> Callable[["Value", "Value | float"], "Value"]:
    def compare(self: "Value", other: "Value | float") -> "Value":
        emit = self.code.builder.fcmp_ordered if self.is_float else self.code.builder.icmp_signed
        return Value(self.code, emit(relation, *self.paired(other)))

    return compare


@dataclass(frozen=True)
class Value:
    """A number or a vector. Beside a vector, a scalar is broadcast; a Python number takes its type."""

    code: "Code"
    ir: Any

    __add__, __sub__, __mul__ = _binary("add", "fadd"), _binary("sub", "fsub"), _binary("mul", "fmul")
    __truediv__, __floordiv__, __mod__ = _binary("", "fdiv"), _binary("udiv"), _binary("urem")
    __and__, __or__, __lshift__ = _binary("and_"), _binary("or_"), _binary("shl")
    __lt__, __gt__, __ge__, equals = map(_comparison, ("<", ">", ">=", "=="))

    @property
    def is_float(self) -> bool:
        return bool(_element(self.ir.type) == F32)

    def like(self, number: float) -> "Value":
        return self.code.constant(number, self.ir.type)

    def paired(self, other: "Value | float") -> tuple[Any, Any]:
        other = other if isinstance(other, Value) else self.like(other)
        lanes = max(getattr(value.ir.type, "count", 0) for value in (self, other))
        return self.broadcast(lanes).ir, other.broadcast(lanes).ir

    def broadcast(self, lanes: int = LANES) -> "Value":
        if not lanes or isinstance(self.ir.type, ir.VectorType):
            return self
        builder = self.code.builder
        first = builder.insert_element(vector(self.ir.type, lanes)(None), self.ir, I32(0))
        return Value(self.code, builder.shuffle_vector(first, first, vector(I32, lanes)(None)))

    def choose(self, then: "Value", otherwise: "Value | float") -> "Value":
        return Value(self.code, self.code.builder.select(self.ir, *then.paired(otherwise)))

    def at_least(self, bound: "Value | float") -> "Value":
        """A NaN gives `bound`, here and in `at_most`."""
        return (self > bound).choose(self, bound)

    def at_most(self, bound: "Value | float") -> "Value":
        return (self < bound).choose(self, bound)

    def view(self, kind: Any) -> "Value":
        return Value(self.code, self.code.builder.bitcast(self.ir, kind))

    def to(self, element: Any) -> "Value":
        """An integer as a float, or as an integer of another width."""
        kind = vector(element, self.ir.type.count) if isinstance(self.ir.type, ir.VectorType) else element
        builder = self.code.builder
        if element == F32:
            return Value(self.code, builder.sitofp(self.ir, kind))
        resize = builder.sext if element.width > _element(self.ir.type).width else builder.trunc
        return Value(self.code, resize(self.ir, kind))

    def reduce(self, operation: str) -> "Value":
        """Across the lanes. Only for operations whose order cannot matter: `add` of integers, and maxima."""
        element = self.ir.type.element
        name = f"llvm.vector.reduce.{operation}.v{self.ir.type.count}{element.intrinsic_name}"
        return self.code.call(name, element, self)


@dataclass(frozen=True)
class Pointer:
    """An address. Offsets count cells of four bytes: a float, an int32, two int16 or four int8."""

    code: "Code"
    ir: Any

    def __add__(self, cells: Value | int) -> "Pointer":
        offset = cells.ir if isinstance(cells, Value) else I64(cells)
        return Pointer(self.code, self.code.builder.gep(self.ir, [offset], source_etype=I32))

    def load(self, kind: Any, at: Value | int = 0) -> Value:
        return Value(self.code, self.code.builder.load((self + at).ir, typ=kind, align=4))

    def load_pointer(self, at: Value | int = 0) -> "Pointer":
        return Pointer(self.code, self.load(POINTER, at).ir)

    def prefetch(self) -> None:
        """Into the second-level cache. It is only a hint, so any address will do."""
        for_reading, level, of_data = (self.code.constant(flag, I32) for flag in (0, 2, 1))
        self.code.call("llvm.prefetch.p0", VOID, self, for_reading, level, of_data)

    def __setitem__(self, at: Value | int, value: Value) -> None:
        self.code.builder.store(value.ir, (self + at).ir, align=4)


class Variable:
    """A value that a loop changes. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._kind = initial.ir.type
        self._place = initial.code.allocate(self._kind)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._place.load(self._kind)

    @value.setter
    def value(self, value: Value) -> None:
        self._place[0] = value


class Code:
    """One function being written. It returns nothing."""

    def __init__(self, module: Any, name: str, *parameters: Any) -> None:
        self.function = ir.Function(module, ir.FunctionType(VOID, parameters), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.arguments: list[Any] = [
            (Pointer if argument.type == POINTER else Value)(self, argument)
            for argument in self.function.args
        ]

    def finish(self) -> None:
        self.builder.ret_void()

    def constant(self, number: float | list[int], kind: Any = I64) -> Value:
        if _element(kind) == F32 and not isinstance(number, list):
            number = float(np.float32(number))
        return Value(self, ir.Constant(kind, number))

    def allocate(self, kind: Any, count: int = 1) -> Pointer:
        """Space on the stack."""
        with self.builder.goto_entry_block():
            place = self.builder.alloca(ir.ArrayType(kind, count))
        place.align, place.type = 64, POINTER
        return Pointer(self, place)

    def call(self, name: str, returns: Any, *arguments: Value | Pointer | int) -> Value:
        values = [I64(value) if isinstance(value, int) else value.ir for value in arguments]
        module = self.function.module
        signature = ir.FunctionType(returns, [value.type for value in values])
        callee = module.globals.get(name) or ir.Function(module, signature, name)
        return Value(self, self.builder.call(callee, values))

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.ir):
            yield

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        test, body, after = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def loop(self, stop: Value | int, step: int = 1, start: Value | int = 0) -> Iterator[Value]:
        """Like `for index in range(start, stop, step)`, but in the emitted code."""
        index = Variable(start if isinstance(start, Value) else self.constant(start))
        with self.repeat(lambda: index.value < stop):
            yield index.value
            index.value += step
