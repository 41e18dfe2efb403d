"""`rag-pipeline verify`."""

from pathlib import Path
from typing import Annotated

import typer

from rag_pipeline.cli import progress


def verify(
    repository: Annotated[Path, typer.Argument(metavar="DIR", help="What `build` or `pull` wrote as --out.")],
    contract: Annotated[
        str | None,
        typer.Option(
            metavar="FILE_OR_PRESET", help="Also fail unless the bundle was built with this contract."
        ),
    ] = None,
) -> None:
    """Check a model repository as a server would at load, without starting one.

    Try: rag-pipeline verify models --contract contract.toml

    Checks every SHA-256, the format version, the tokenizer, the contract, the golden results and any index.

    Exits with 0 and the bundle id on stdout, or with 1, the file that is wrong and the remedy.
    """
    from rag_pipeline.verification import verify_repository

    print(verify_repository(repository, contract, progress).bundle_id)
