"""`make check-plans`. It is no `rag-pipeline` command, because TensorRT-RTX is no runtime dependency."""

from pathlib import Path
from typing import Annotated

import typer

from build_engines.checkpoint.source import DEFAULT_MODEL
from build_engines.inputs import BuildOptions
from build_engines.tensorrt import dry_run
from rag_pipeline.cli import progress
from rag_pipeline.cli.build import Precision
from rag_pipeline.cli.failures import reporting_failures


def check_plans(
    model: Annotated[str, typer.Option(metavar="NAME_OR_DIR")] = DEFAULT_MODEL,
    revision: Annotated[str | None, typer.Option(metavar="COMMIT")] = None,
    precision: Annotated[Precision, typer.Option(case_sensitive=False)] = Precision.int8,
    contract: Annotated[str, typer.Option(metavar="FILE_OR_PRESET")] = "grounded",
    calibration: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
    calibration_cache: Annotated[Path | None, typer.Option(metavar="FILE")] = None,
) -> None:
    """Compile both TensorRT graphs with no GPU, audit their INT8 products, and print each plan's SHA-256.

    The options are those of `rag-pipeline build`. No bundle is written: Triton cannot load these plans.
    """
    options = BuildOptions(
        out=Path(),
        model=model,
        revision=revision,
        precision=precision.value,
        contract=contract,
        calibration=calibration,
        calibration_cache=calibration_cache,
    )
    for plan in dry_run.check_plans(options, progress):
        print(f"{plan.sha256}  {plan.file}")
        if not plan.products:
            print("  No INT8 audit: the plan is FP32.")
            continue
        in_int8 = plan.products - len(plan.summed)
        print(f"  INT8 audit passed: {in_int8} of {plan.products} products run in INT8.")
        if plan.summed:
            print(f"  The others run as one-row mulsum kernels on quantized values: {', '.join(plan.summed)}")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(check_plans)
    with reporting_failures():
        app()
