"""The mistake that the same-bits tests exist to catch: one activation scale for all rows of a batch.

It is what ONNX Runtime's stock dynamic quantization does. A row that is alone in its step keeps its usual
bits, so the golden logits pass.
"""

from unittest import mock

from rag_generator.engines import arithmetic, cpu
from rag_generator.engines.kernels import engine as cpu_kernels
from rag_generator.engines.kernels import numerics, program, rows, t5
from rag_generator.engines.kernels.language import FLOATS, INTS, LANES, Variable
from rag_generator.engines.kernels.program import Machine

_row_quantizer = rows.Quantize._quantizer


def _batch_quantizer(self, read, levels):
    if levels != arithmetic.ACTIVATION_LEVELS:
        return _row_quantizer(self, read, levels)
    code = self.size.code
    peaks = Variable(code.constant(0, INTS))
    with code.loop(self.rows) as row, code.loop(self.size, LANES) as at:
        smoothed = self.source.load(FLOATS, row * self.size + at) * self.gain.load(FLOATS, at)
        peaks.value = peaks.value.at_least(numerics.magnitude(smoothed))
    return numerics.quantizer([peaks.value], levels)


class _PerBatchEngine(cpu_kernels.KernelEngine):
    def __init__(self, files, shape, threads, isa):
        super().__init__(files, shape, threads, isa)
        with (
            mock.patch.object(rows.Quantize, "_quantizer", _batch_quantizer),
            mock.patch.object(program, "cached", lambda _, compile_code: compile_code()),
        ):
            self._shared_scales = Machine(isa, t5.KERNELS, self._model.constants)

    def _step(self, steps):
        if len(steps) == 1:
            return super()._step(steps)
        with mock.patch.object(self._pool, "_machine", self._shared_scales):
            return super()._step(steps)


def per_batch_scales():
    """A context manager: each INT8 CpuEngine that is made inside it shares scales across a batch."""
    return mock.patch.object(cpu, "KernelEngine", _PerBatchEngine)
