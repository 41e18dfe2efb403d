"""LLVM IR to an object file, and an object file to code that this process can call."""

import ctypes
from typing import Any

from llvmlite import binding

from rag_generator.engines.kernels.multiply import InstructionSet

_FROM_LIBC = ("usleep", "pread")


def compile_module(module: Any, isa: InstructionSet) -> bytes:
    target = _target(isa)
    parsed = binding.parse_assembly(str(module), binding.create_context())
    parsed.triple, parsed.data_layout = target.triple, str(target.target_data)
    parsed.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = binding.create_pass_builder(target, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return bytes(target.emit_object(parsed))


def load(code: bytes, isa: InstructionSet) -> Any:
    """The functions that `get_function_address` finds in the result live as long as it does."""
    for name in _FROM_LIBC:
        binding.add_symbol(name, ctypes.cast(ctypes.CDLL(None)[name], ctypes.c_void_p).value)
    loaded = binding.create_mcjit_compiler(binding.parse_assembly("", binding.create_context()), _target(isa))
    loaded.add_object_file(binding.ObjectFileRef.from_data(code))
    loaded.finalize_object()
    return loaded


def _target(isa: InstructionSet) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = ",".join(f"+{feature}" for feature in (*isa.features, *isa.llvm_tuning))
    return binding.Target.from_default_triple().create_target_machine(isa.llvm_cpu, features, opt=2, jit=True)
