"""`rag-pipeline index`."""

from pathlib import Path
from typing import Annotated

import typer

from rag_documents.errors import BadIndexError
from rag_documents.manifest import INDEX_PATH, IndexManifest
from rag_pipeline.cli import progress
from rag_pipeline.cli.documents import counted, fail_for_problems, found_documents, read_into
from rag_pipeline.cli.signals import raise_on_signals


def index(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", help="Markdown, text, HTML, PDF and Word files, and folders of them."
        ),
    ],
    repository: Annotated[
        Path, typer.Option(metavar="DIR", help="The repository that will answer from them.")
    ],
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Of the text and HTML files, such as cp1250. By default, detected."
        ),
    ] = None,
) -> None:
    """Index documents, so that a repository answers questions that come with no context.

    Try: rag-pipeline index examples/documents --repository model_repository

    The index then holds these paths and nothing else. A second run reads only the files that have changed.

    Only the index id goes to stdout. A file that cannot be read is named and left out, with exit status 2.
    """
    from build_engines.repository.folder import writing  # slow to import, and --help has no use for it
    from build_engines.repository.indexing import install_index, staged_index

    raise_on_signals()
    sources = found_documents(paths)
    installed = repository / INDEX_PATH
    with writing(repository, progress) as target, staged_index(target) as staged:
        before = _files_in(installed)
        manifest, _, files_read = read_into(staged, sources, installed, encoding)
        if target.bundle.exists():
            target.refresh()  # an earlier release's configs lack the index's outputs
        else:
            progress.note(
                f"{repository} has no model yet; add one with: rag-pipeline build --out {repository}"
            )
        if files_read or manifest.files != before:
            install_index(target, staged)
    now = manifest.files
    changed = sum(now[name] != before[name] for name in now.keys() & before.keys())
    progress.note(
        f"The index has {counted(manifest.passage_count, 'passage')} of {counted(len(now), 'file')}: "
        f"{len(now.keys() - before.keys()):,} added, {changed:,} changed, "
        f"{len(before.keys() - now.keys()):,} removed."
    )
    for name in sorted(before.keys() & sources.files.keys() - now.keys()):
        progress.note(f"{name} was in the index, and is not until it can be read again.")
    if before and now != before:
        progress.note("A server that is running keeps the old index until it is restarted.")
    print(manifest.index_id)
    fail_for_problems(sources)


def _files_in(folder: Path) -> dict[str, str]:
    try:
        return IndexManifest.read(folder).files
    except BadIndexError:
        return {}
