"""What `index` and `ask` share: finding and reading documents, and saying what was left out."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from rag_documents.formats import FORMATS
from rag_documents.sources import Sources, find_sources
from rag_documents.writing import Written, write_index
from rag_generator.errors import BadInputError
from rag_pipeline.cli.progress import note, track

_MAX_NAMED = 5


def found_documents(paths: Sequence[Path]) -> Sources:
    for path in paths:
        try:
            os.stat(path)
        except OSError as error:
            raise BadInputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    sources = find_sources(paths)
    if sources.links_out:
        links = [str(path) for path in sources.links_out]
        note(f"Links that lead out of the folder are not followed: {_some(links)}.")
    if others := collections.Counter(path.suffix.lower() or "with no suffix" for path in sources.other_files):
        kinds = [f"{count:,} {suffix}" for suffix, count in others.most_common()]
        note(f"Files of other formats are not read: {_some(kinds)}.")
    return sources


def read_into(folder: Path, sources: Sources, previous: Path | None, encoding: str | None) -> Written:
    """Names each file that cannot be read, and adds it to `sources.problems`. Having no text is an error."""
    files = track(sources.files.items(), f"Reading {counted(len(sources.files), 'file')}")
    written = write_index(folder, files, previous, encoding)
    sources.problems |= {sources.files[name]: cause for name, cause in written.problems.items()}
    for path, cause in sources.problems.items():
        note(f"Cannot read {path}: {cause}")
    for name, cause in written.manifest.unread.items():
        note(f"Cannot read all of {sources.files[name]}: {cause}")
        sources.problems[sources.files[name]] = cause
    if empty := [str(sources.files[name]) for name in written.manifest.files_without_text]:
        note(f"No text was found in {_some(empty)}.")
    if not written.manifest.passage_count:
        kept = ", so the index is left as it was" if previous and previous.exists() else ""
        raise BadInputError(f"No document with any text was found{kept}. These are read: {' '.join(FORMATS)}")
    return written


def fail_for_problems(sources: Sources) -> None:
    if sources.problems:
        paths = [str(path) for path in sources.problems]
        raise BadInputError(
            f"Left out in whole or in part, for the causes above: {_some(paths)}. Everything else was read."
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
