"""x86 multiplies unsigned bytes by signed ones: with VNNI four at a time, and otherwise in pairs."""

from dataclasses import dataclass

from llvmlite import binding

from rag_generator.engines.arithmetic import ACTIVATION_ZERO, LANE_STEPS
from rag_generator.engines.kernels.language import I8, I16, I32, VOID, Code, Value, vector
from rag_generator.engines.kernels.multiply import Cell, InstructionSet, OperandsAt, Sums


@dataclass(frozen=True)
class X86(InstructionSet):
    machine, llvm_cpu, llvm_tuning = "x86_64", "x86-64", ("fast-dpwssd",)
    activation_zero = ACTIVATION_ZERO

    def is_on_this_cpu(self) -> bool:
        host = binding.get_host_cpu_features()
        return all(host.get(feature) for feature in self.features)

    def pause(self, code: Code) -> None:
        code.call("llvm.x86.sse2.pause", VOID)

    def accumulate(self, cell: Cell, sums: Sums, steps: Value, operands: OperandsAt) -> None:
        if cell == "words":
            with steps.code.loop(steps) as step:
                for place, left, right in operands(step):
                    sums[place].value += self._word_pairs(left, right)
            return
        with steps.code.loop(steps, LANE_STEPS) as step:
            lanes = {place: self._byte_pairs(left, right) for place, left, right in operands(step)}
            for later in range(1, LANE_STEPS):
                for place, left, right in operands(step + later):
                    lanes[place] += self._byte_pairs(left, right)
                    if later == LANE_STEPS - 1:
                        sums[place].value += self._word_pairs(lanes[place], lanes[place].like(1))

    def _byte_pairs(self, left: Value, right: Value) -> Value:
        name = {16: "avx512.pmaddubs.w.512", 8: "avx2.pmadd.ub.sw", 4: "ssse3.pmadd.ub.sw.128"}[self.lanes]
        as_bytes, as_words = vector(I8, self.lanes * 4), vector(I16, self.lanes * 2)
        return left.code.call(f"llvm.x86.{name}", as_words, left.view(as_bytes), right.view(as_bytes))

    def _word_pairs(self, left: Value, right: Value) -> Value:
        name = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[self.lanes]
        as_words, as_ints = vector(I16, self.lanes * 2), vector(I32, self.lanes)
        return left.code.call(f"llvm.x86.{name}", as_ints, left.view(as_words), right.view(as_words))


@dataclass(frozen=True)
class Vnni(X86):
    def accumulate(self, cell: Cell, sums: Sums, steps: Value, operands: OperandsAt) -> None:
        name = f"llvm.x86.avx512.{'vpdpbusd' if cell == 'bytes' else 'vpdpwssd'}.{self.lanes * 32}"
        with steps.code.loop(steps) as step:
            for place, left, right in operands(step):
                sums[place].value = steps.code.call(name, left.ir.type, sums[place].value, left, right)
