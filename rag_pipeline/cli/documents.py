"""What `index` and `ask` share: finding and reading documents, and saying what was left out."""

import collections
import os
from collections.abc import Iterable, Sequence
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
    files: Iterable[tuple[str, Path]] = sources.files.items()
    if len(sources.files) > 1 or any(path.suffix == ".pdf" for path in sources.files.values()):
        files = track(files, f"Reading {counted(len(sources.files), 'file')}")
    manifest, problems, _ = written = write_index(folder, files, previous, encoding)
    sources.problems |= {sources.files[name]: cause for name, cause in problems.items()}
    messages = [f"Cannot read {sources.shown(path)}: {cause}" for path, cause in sources.problems.items()]
    for name, cause in manifest.unread.items():
        messages.append(f"Cannot read all of {sources.shown(sources.files[name])}: {cause}")
        sources.problems[sources.files[name]] = cause
    if empty := [sources.shown(sources.files[name]) for name in manifest.files_without_text]:
        messages.append(f"No text was found in {_some(empty)}.")
    kept = " The index is left as it was." if previous and previous.exists() else ""
    if not manifest.passage_count and len(messages) == 1:
        raise BadInputError(f"{messages[0]}{kept}")
    for message in messages:
        note(message)
    if not manifest.passage_count:
        raise BadInputError(f"No document with any text was found.{kept} These are read: {' '.join(FORMATS)}")
    return written


def fail_for_problems(sources: Sources) -> None:
    if paths := [sources.shown(path) for path in sources.problems]:
        raise BadInputError(
            f"Left out in whole or in part, as said above: {_some(paths)}. The rest was read."
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
