"""Finds the documents under the paths that a person names."""

import collections
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rag_documents.errors import DocumentError
from rag_documents.formats import FORMATS, MAX_BYTES, format_of

_NOT_DOCUMENTS = (".", "~$", "__MACOSX", "node_modules")  # starts of names: hidden, or a program's own


@dataclass(slots=True)
class Sources:
    files: dict[str, Path] = field(default_factory=dict)  # by the name that each has in an index
    problems: dict[Path, str] = field(default_factory=dict)  # what could not be read, and why
    other_files: list[Path] = field(default_factory=list)  # of formats that are not read
    links_out: list[Path] = field(default_factory=list)


def find_sources(paths: Sequence[Path]) -> Sources:
    """Names are relative to a lone folder. With several paths, each starts with its own path's last part."""
    sources = Sources()
    seen: set[Path] = set()
    roots = sorted({Path(os.path.abspath(path)): path for path in paths}.items())
    namesakes = collections.defaultdict(list)
    for absolute, _ in roots:
        namesakes[absolute.name].append(absolute.parent)
    for absolute, root in roots:
        is_folder = root.is_dir()
        prefix = absolute.relative_to(os.path.commonpath(namesakes[absolute.name]))
        for path in _walk(root, sources) if is_folder else [root]:
            if (real := Path(os.path.realpath(path))) in seen:
                continue
            seen.add(real)
            inside = path.relative_to(root)
            name = _portable((inside if is_folder and len(roots) == 1 else prefix / inside).as_posix())
            if sources.files.setdefault(name, path) != path:
                sources.problems[path] = "another file's name is written with the same letters. Rename one."
    sources.files = dict(sorted(sources.files.items()))
    return sources


def read_bytes(path: Path) -> bytes:
    """Raises `DocumentError`. A file that is too large is refused unread."""
    limit = MAX_BYTES[format_of(path.name)]
    try:
        if not path.is_file():
            path.stat()
            raise DocumentError("it is a pipe or a device. Save it as a file.")
        if (size := path.stat().st_size) > limit:
            raise DocumentError(
                f"it is too large: it holds {size:,} bytes, and the limit is {limit:,}. Split it."
            )
        return path.read_bytes()
    except OSError as error:
        raise DocumentError(f"it cannot be opened ({error.strerror}).") from None


def _walk(root: Path, sources: Sources) -> Iterator[Path]:
    """Links come last, so that a file is known by its own name where it has one."""
    real_root, walked = os.path.realpath(root), set()
    pending, links = [root], collections.deque[Path]()
    while pending or links:
        path = pending.pop() if pending else links.popleft()
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(real_root):
            sources.links_out.append(path)
        elif not os.path.isdir(path):
            if path.suffix.lower() in FORMATS:
                yield path
            else:
                sources.other_files.append(path)
        elif real not in walked:
            walked.add(real)
            try:
                entries = sorted(
                    entry for entry in path.iterdir() if not entry.name.startswith(_NOT_DOCUMENTS)
                )
            except OSError as error:
                sources.problems[path] = f"the folder cannot be opened ({error.strerror})."
                continue
            for entry in entries:
                (links if os.path.islink(entry) else pending).append(entry)


def _portable(name: str) -> str:
    """The same on every system: macOS spells accents apart, and Linux allows bytes that are not text."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))
