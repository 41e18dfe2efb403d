"""Who takes part in a race, and the settings among which each one's best is sought."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from benchmarks.peers.interface import Setting
from rag_generator.engines.kernels.isa import supported_instruction_sets


@dataclass(frozen=True, slots=True)
class Engine:
    name: str
    loads: tuple[int, ...]  # a server's clients, or a peer's batch sizes: each setting is tried at these,
    further_loads: tuple[int, ...] = ()  # and the best setting at these too
    module: str = ""  # in benchmarks.peers; none for a server
    variants: tuple[str, ...] = ("",)
    package: str = ""  # whose version is reported


@dataclass(frozen=True, slots=True)
class Entrant:
    engine: Engine
    setting: Setting | None = None


_HAS_AVX512 = any(isa.name == "avx512" for isa in supported_instruction_sets())

OURS = Engine("rag-pipeline", (2, 4, 8, 16, 32, 64), package="llvmlite")
RELEASED = Engine("rag-pipeline 0.2.0", (4, 16, 64))
CTRANSLATE2 = Engine(
    "CTranslate2", (4,), (1, 2, 8, 16, 32), "ctranslate", ("", "AVX512")[: 1 + _HAS_AVX512], "ctranslate2"
)
OPENVINO = Engine("OpenVINO", (1,), (2, 4, 8, 16), "open_vino", ("", "FP32 activations"), "openvino")
LLAMA_CPP = Engine("llama.cpp", (1,), (), "llama_cpp", ("Q8_0", "Q8_0 with BLAS", "F32 with BLAS"))
TRANSFORMERS = Engine("Transformers", (4,), (1, 8, 16), "pytorch", package="transformers")
PEERS = {engine.name: engine for engine in (RELEASED, CTRANSLATE2, OPENVINO, LLAMA_CPP, TRANSFORMERS)}


def entrants_of(engines: Iterable[Engine]) -> list[Entrant]:
    """A peer enters with each variant, and each way of sharing the cores among workers."""
    cores, entrants = len(os.sched_getaffinity(0)), []
    for engine in engines:
        settings = [
            Setting(engine.module, cores // threads, threads, variant)
            for threads in range(1, cores + 1)
            for variant in engine.variants
            if cores % threads == 0
        ]
        entrants += [Entrant(engine, setting) for setting in settings] if engine.module else [Entrant(engine)]
    return entrants
