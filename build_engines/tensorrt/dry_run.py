"""A TensorRT build as far as it goes with no GPU: calibrate, write the graphs, compile and audit."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from build_engines.components.t5 import T5Build
from build_engines.inputs import BuildOptions, read_inputs
from build_engines.reporter import Reporter
from build_engines.tensorrt import rtx
from build_engines.tensorrt.plans import write_plans
from build_engines.tensorrt.target import TensorRtTarget
from rag_generator.hashing import hash_file


@dataclass(frozen=True, slots=True)
class CheckedPlan:
    file: str
    sha256: str
    products: int  # how many the recipe puts in INT8; the audit has passed them all
    summed: list[str]  # the weights of those among them that run as a mulsum kernel


class _RtxTarget(TensorRtTarget):
    """Gives `read_inputs` the recipe. It stages no plans, so it has no server."""

    def __init__(self) -> None:
        pass

    def preflight(self, precision: str, timing_cache: Path | None) -> None:
        rtx.preflight()


def check_plans(options: BuildOptions, reporter: Reporter) -> list[CheckedPlan]:
    """Takes a build's options, and refuses what a build would refuse. Nothing is written to `options.out`."""
    inputs = read_inputs(options, target := _RtxTarget(), reporter)
    if reranker := inputs.contract.reading.reranker:
        reporter.note(f"The reranker {reranker} runs on the CPU, so it has no plan.")
    calibrated = T5Build(inputs, reporter, target).calibrated
    statistics = calibrated.statistics if calibrated else None
    with (
        tempfile.TemporaryDirectory(prefix="rag-pipeline-plans-") as scratch,
        reporter.bar("Compiling with TensorRT-RTX"),
    ):
        folder = Path(scratch)
        facts = write_plans(
            rtx.compile_with_rtx, inputs.checkpoint, folder, statistics, inputs.contract, None
        )
        return [
            CheckedPlan(file, hash_file(folder / file), products, facts["mulsum_products"][file])
            for file, products in facts["int8_products"].items()
        ]
