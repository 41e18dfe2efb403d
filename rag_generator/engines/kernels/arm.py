"""64-bit Arm with the dot-product extension, as in Graviton 2 and later. It multiplies signed bytes."""

import platform
from dataclasses import dataclass

from rag_generator.engines.kernels.language import I8, I16, I32, VOID, Code, Value, vector
from rag_generator.engines.kernels.multiply import Cell, InstructionSet, OperandsAt, Sums
from rag_generator.platform import cpu_features

_YIELD = 1


@dataclass(frozen=True)
class ArmDot(InstructionSet):
    machine, llvm_cpu = "aarch64", "generic"
    activation_zero = 0

    def is_on_this_cpu(self) -> bool:
        return platform.system() == "Darwin" or cpu_features()["ASIMDDP"]  # all of Apple's have it

    def pause(self, code: Code) -> None:
        code.call("llvm.aarch64.hint", VOID, code.constant(_YIELD, I32))

    def accumulate(self, cell: Cell, sums: Sums, steps: Value, operands: OperandsAt) -> None:
        add = _add_bytes if cell == "bytes" else _add_words
        with steps.code.loop(steps) as step:
            for place, left, right in operands(step):
                sums[place].value = add(sums[place].value, left, right)


def _add_bytes(total: Value, left: Value, right: Value) -> Value:
    operands = left.view(vector(I8, 16)), right.view(vector(I8, 16))
    return total.code.call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.ir.type, total, *operands)


def _add_words(total: Value, left: Value, right: Value) -> Value:
    """Two widening multiply-adds: of each cell's first words, and of its second ones."""

    def words(cells: Value, first: int) -> Value:
        both, chosen = cells.view(vector(I16, 8)).ir, vector(I32, 4)(list(range(first, 8, 2)))
        return Value(cells.code, cells.code.builder.shuffle_vector(both, both, chosen)).to(I32)

    return total + words(left, 0) * words(right, 0) + words(left, 1) * words(right, 1)
