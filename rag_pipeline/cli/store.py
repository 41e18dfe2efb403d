"""`rag-pipeline push`, `pull` and `list`."""

from pathlib import Path
from typing import Annotated

import typer

from rag_pipeline.cli import progress

StoreUrl = Annotated[
    str,
    typer.Argument(
        metavar="STORE_URL",
        help="A folder, or s3://bucket/prefix. S3 is set up by AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, "
        "AWS_REGION and, for a server other than Amazon's, AWS_ENDPOINT_URL.",
    ),
]


def push(
    repository: Annotated[Path, typer.Argument(metavar="DIR", help="A repository that `build` wrote.")],
    store_url: StoreUrl,
) -> None:
    """Keep a repository's bundle and index in a store, under their id.

    Try: rag-pipeline push models s3://my-bucket/bundles

    Only the id goes to stdout: the bundle's, or BUNDLE+INDEX. Pushing an id again changes nothing.
    """
    from build_engines.store import transfer as store

    print(store.push(repository, store_url, progress))


def pull(
    store_url: StoreUrl,
    wanted_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="What `push` printed, or enough of its start to tell it from the others."
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="The model repository to write. Other models in it are left alone."),
    ],
) -> None:
    """Fetch a bundle and its index from a store, as a complete model repository.

    Try: rag-pipeline pull s3://my-bucket/bundles ID --out models

    Every hash is checked before anything is replaced. To roll back, pull the earlier id and restart.
    """
    from build_engines.store import transfer as store

    print(store.pull(store_url, wanted_id, out, progress))


def list_bundles(store_url: StoreUrl) -> None:
    """Show a store's ids, one a line, oldest first.

    Try: rag-pipeline list s3://my-bucket/bundles

    Each line has the id, the time of the push, the model, engines, contract, gate and count of documents.
    """
    from build_engines.store.listing import lines, pushes

    for line in lines(found := pushes(store_url, progress)):
        print(progress.printable(line))
    if not found:
        progress.note("This store holds no bundle; check its URL, or push one.")
