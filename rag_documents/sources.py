"""Finds the documents under the paths that a person names."""

import collections
import os
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rag_documents.errors import DocumentError
from rag_documents.formats import FORMATS, MAX_BYTES, format_of, suffix_of

_NOT_DOCUMENTS = (".", "~$", "__MACOSX", "node_modules")  # starts of names: hidden, or a program's own


@dataclass(slots=True)
class Sources:
    files: dict[str, Path] = field(default_factory=dict)  # by the name that each has in an index
    problems: dict[Path, str] = field(default_factory=dict)  # what could not be read, and why
    other_files: list[Path] = field(default_factory=list)  # of formats that are not read
    links_out: list[Path] = field(default_factory=list)
    labels: dict[Path, str] = field(default_factory=dict)  # what a temporary copy is a copy of

    def shown(self, path: Path) -> str:
        return self.labels.get(path, str(path))


class _Entry(NamedTuple):
    path: Path
    real: str  # with no link in it
    name: str  # in an index


def find_sources(paths: Sequence[Path]) -> Sources:
    """Names are relative to a lone folder. With several paths, each starts with its own path's last part."""
    sources = Sources()
    seen: set[str] = set()
    roots = sorted({Path(os.path.abspath(path)): path for path in paths}.items())
    namesakes = collections.defaultdict(list)
    for absolute, _ in roots:
        namesakes[absolute.name].append(absolute.parent)
    for absolute, root in roots:
        prefix = absolute.relative_to(os.path.commonpath(namesakes[absolute.name])).as_posix()
        top = _Entry(root, os.path.realpath(root), "" if root.is_dir() and len(roots) == 1 else prefix)
        for path, real, name in _walk(top, sources) if root.is_dir() else [top]:
            if real in seen:
                continue
            seen.add(real)
            name = _portable(name)
            if sources.files.setdefault(name, path) != path:
                sources.problems[path] = "another file's name is written with the same letters. Rename one."
    sources.files = dict(sorted(sources.files.items()))
    return sources


def read_bytes(path: Path) -> bytes:
    """Raises `DocumentError`. A file that is too large is refused unread."""
    limit = MAX_BYTES[format_of(path.name)]
    try:
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise DocumentError("it is a pipe or a device. Save it as a file.")
        if (size := status.st_size) > limit:
            raise DocumentError(
                f"it is too large: it holds {size:,} bytes, and the limit is {limit:,}. Split it."
            )
        return path.read_bytes()
    except OSError as error:
        raise DocumentError(f"it cannot be opened ({error.strerror}).") from None


def _walk(top: _Entry, sources: Sources) -> Iterator[_Entry]:
    """Links come last, so that a file is known by its own name where it has one."""
    walked = set()
    pending, links = [(top, True)], collections.deque[tuple[_Entry, bool]]()  # with whether each is a folder
    while pending or links:
        entry, is_folder = pending.pop() if pending else links.popleft()
        if not is_folder:
            if suffix_of(entry.name) in FORMATS:
                yield entry
            else:
                sources.other_files.append(entry.path)
        elif entry.real not in walked:
            walked.add(entry.real)
            try:
                with os.scandir(entry.path) as listing:
                    found = {one.name: one for one in listing if not one.name.startswith(_NOT_DOCUMENTS)}
            except OSError as error:
                sources.problems[entry.path] = f"the folder cannot be opened ({error.strerror})."
                continue
            for name in sorted(found):
                child = _Entry(
                    entry.path / name, os.path.join(entry.real, name), f"{entry.name}/{name}".lstrip("/")
                )
                if not found[name].is_symlink():
                    pending.append((child, found[name].is_dir()))
                elif Path(real := os.path.realpath(child.path)).is_relative_to(top.real):
                    links.append((child._replace(real=real), os.path.isdir(real)))
                else:
                    sources.links_out.append(child.path)


def _portable(name: str) -> str:
    """The same on every system: macOS spells accents apart, and Linux allows bytes that are not text."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode("utf-8", "backslashreplace"))
