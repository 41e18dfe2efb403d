"""What `serve` and `ask` share: the options that choose a server, and the default repository."""

from pathlib import Path
from typing import Annotated

import typer

RepositoryOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A repository from `rag-pipeline build`. Without it, the default is built once and kept "
        "under XDG_CACHE_HOME.",
    ),
]
TritonserverOption = Annotated[
    Path | None,
    typer.Option(
        metavar="PATH",
        envvar="RAG_PIPELINE_TRITONSERVER",
        help="Run this tritonserver, not the embedded one.",
    ),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(min=1, max=1024, metavar="N", help="Engine threads. By default, the cores that it may use."),
]


def chosen_repository(repository: Path | None, tritonserver: Path | None) -> Path:
    """`repository`, or the default one, which is built if need be."""
    if repository is not None:
        return repository
    from rag_pipeline.cli.default_repository import default_repository
    from rag_pipeline.launcher.embedded import check_prerequisites

    if tritonserver is None:
        check_prerequisites()  # before minutes of downloading and building
    return default_repository()
