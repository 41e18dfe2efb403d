"""`rag-pipeline build`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from build_engines.checkpoint.source import DEFAULT_MODEL
from rag_pipeline.cli import progress
from rag_pipeline.cli.question_files import ColumnOption, EncodingOption, read_options

_MODEL, _INT8, _TENSORRT = "Model", "INT8", "TensorRT"


class TargetName(StrEnum):
    cpu = "cpu"
    tensorrt = "tensorrt"


class Precision(StrEnum):
    int8 = "int8"
    fp32 = "fp32"


def build(
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The model repository to write. Other models in it are left alone."),
    ],
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME_OR_DIR",
            help="A T5 1.0, T5 1.1 or Flan-T5 checkpoint in safetensors: a Hugging Face name, or a folder.",
            rich_help_panel=_MODEL,
        ),
    ] = DEFAULT_MODEL,
    revision: Annotated[
        str | None,
        typer.Option(
            metavar="COMMIT",
            help="A commit, tag or branch on the hub. The default model is pinned; others follow main.",
            rich_help_panel=_MODEL,
        ),
    ] = None,
    target: Annotated[
        TargetName,
        typer.Option(
            help="What will run the engines. tensorrt needs the GPU that will serve.", case_sensitive=False
        ),
    ] = TargetName.cpu,
    precision: Annotated[
        Precision,
        typer.Option(help="int8 is smaller and faster; fp32 follows Transformers.", case_sensitive=False),
    ] = Precision.int8,
    contract: Annotated[
        str,
        typer.Option(
            metavar="FILE_OR_PRESET",
            help="The prompt, passages and limits: grounded, direct, reasoned, or a "
            "TOML file that overrides direct.",
        ),
    ] = "grounded",
    calibration: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Questions like your own, with their passages, to calibrate on. About fifty are enough.",
            rich_help_panel=_INT8,
        ),
    ] = None,
    calibration_cache: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A bundle's calibration.cache. Skips calibration, and gives its engines on any CPU.",
            rich_help_panel=_INT8,
        ),
    ] = None,
    evaluation: Annotated[
        Path | None,
        typer.Option(
            "--eval",
            metavar="FILE",
            help="Other questions, best with answers, on which INT8 is compared with FP32. A contract "
            "such as grounded also fits its confidence on them, where no weights are shipped.",
            rich_help_panel=_INT8,
        ),
    ] = None,
    max_loss: Annotated[
        float | None,
        typer.Option(
            metavar="POINTS",
            help="Fail if INT8 loses more right answers in a hundred than this. By default 2 (10 for "
            "questions without answers), plus two standard errors.",
            rich_help_panel=_INT8,
        ),
    ] = None,
    timing_cache: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An earlier bundle's timing.cache, so that TensorRT chooses the same kernels.",
            rich_help_panel=_TENSORRT,
        ),
    ] = None,
    tritonserver: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            envvar="RAG_PIPELINE_TRITONSERVER",
            help="A tritonserver with the TensorRT backend, which runs the new plans for the accuracy gate.",
            rich_help_panel=_TENSORRT,
        ),
    ] = None,
    encoding: EncodingOption = None,
    column: ColumnOption = None,
    force: Annotated[bool, typer.Option("--force", help="Build even if nothing has changed.")] = False,
) -> None:
    """Turn a T5 checkpoint into a model repository that Triton can serve.

    Try: rag-pipeline build --out models && rag-pipeline serve --repository models

    Only the bundle id goes to stdout. The same inputs give the same id, and a second run does nothing.

    A build that fails or is killed leaves the previous bundle whole, and a running server is not disturbed.

    Question files are read as `ask --input` reads them. --column and --encoding apply to both.
    """
    from build_engines import build as builder  # slow to import, and --help has no use for it

    options = builder.BuildOptions(
        out=out,
        model=model,
        revision=revision,
        precision=precision.value,
        contract=contract,
        calibration=calibration,
        calibration_cache=calibration_cache,
        timing_cache=timing_cache,
        evaluation=evaluation,
        max_loss=max_loss,
        force=force,
        read_options=read_options(encoding, column),
    )
    if target is TargetName.tensorrt:
        from rag_pipeline.plan_staging import tensorrt_target

        print(builder.build(options, tensorrt_target(tritonserver), progress))
    else:
        print(builder.build(options, reporter=progress))
