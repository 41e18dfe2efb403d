"""Push and pull: a repository's bundle and index, to and from a store."""

import contextlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import TypeVar

from build_engines.reporter import Notes, Reporter
from build_engines.repository import folder as repository
from build_engines.repository.indexing import install_index, staged_index
from build_engines.store import records
from build_engines.store.backend import Backend, DeniedError
from build_engines.store.finding import find
from build_engines.store.ids import join_ids, split_id
from build_engines.store.records import Part
from rag_documents import manifest as index_files
from rag_documents.errors import BadIndexError
from rag_documents.index import Index
from rag_documents.manifest import INDEX_PATH, IndexManifest
from rag_generator.bundle.loading import check_files, open_bundle
from rag_generator.bundle.manifest import GOLDEN, MANIFEST
from rag_generator.errors import BundleError

T = TypeVar("T")


def push(root: Path, url: str, reporter: Reporter | None = None) -> str:
    """Store the bundle and any index of the repository `root`, unless they are there. Returns their id."""
    reporter = reporter or Notes()
    with repository.reading(root, reporter) as folder:
        manifest, index = check_files(folder), _checked_index(root / INDEX_PATH)
        whole_id = join_ids(manifest.bundle_id, index.index_id if index else None)
        backend = Backend(url, create=True)
        if index:
            _push_index(backend, index, root / INDEX_PATH, reporter)
        if stored := _if_there(records.stored_bundle, backend, whole_id):
            records.sizes(backend, stored[0])  # so as not to report success over a copy that has lost a file
            reporter.note(f"{backend.url} holds this id already, and it stands.")
            if stored[1].files[GOLDEN] != manifest.files[GOLDEN]:
                reporter.note(
                    "It has the golden results of another build. For `check` to hold servers to these "
                    f"instead, delete {records.bundle_key(whole_id)} from the store and push again."
                )
            return whole_id
        part = records.bundle_part(whole_id, manifest, (folder / MANIFEST).read_bytes())
        is_first = _upload(backend, part, folder, "Uploading the bundle (kB)", reporter)
    what = f", with the text of {len(index.files):,} documents" if index else ""
    reporter.note(f"Stored in {backend.url}{what}." if is_first else "Another push was first; it stands.")
    return whole_id


def pull(url: str, wanted_id: str, out: Path, reporter: Reporter | None = None) -> str:
    """Make `out` a complete repository of what was pushed under that id, or whose id alone starts so.

    Nothing is replaced until all has been checked. Returns the whole id.
    """
    reporter, backend = reporter or Notes(), Backend(url, create=False)
    whole_id, bundle = find(backend, wanted_id)
    with repository.writing(out, reporter) as written, written.staged_bundle() as folder:
        _download(backend, bundle, folder, "Downloading the bundle (kB)", reporter)
        open_bundle(folder)
        with staged_index(written) as staged:
            if index_id := split_id(whole_id)[1]:
                _pull_index(backend, index_id, staged, reporter)
            written.install(folder)
            if index_id:
                install_index(written, staged)
            else:
                _retire_index(backend, written.root / INDEX_PATH, staged, reporter)
    reporter.note(f"Wrote {out}. A server that is running keeps what it loaded until it is restarted.")
    return whole_id


def _checked_index(folder: Path) -> IndexManifest | None:
    if not folder.exists():
        return None
    try:
        manifest = IndexManifest.read(folder)
        manifest.check_database(folder)
    except BadIndexError as error:
        raise BundleError(str(error)) from None
    return manifest


def _push_index(backend: Backend, index: IndexManifest, folder: Path, reporter: Reporter) -> None:
    if stored := _if_there(records.stored_index, backend, index.index_id):
        records.sizes(backend, stored[0])
        return
    data = (folder / index_files.MANIFEST).read_bytes()
    part = records.index_part(index.index_id, index.database_sha256, data)
    _upload(backend, part, folder, "Uploading the index (kB)", reporter)


def _pull_index(backend: Backend, index_id: str, folder: Path, reporter: Reporter) -> None:
    if (stored := records.stored_index(backend, index_id)) is None:
        raise records.damaged_index(backend, index_id, "is missing")
    _download(backend, stored[0], folder, "Downloading the index (kB)", reporter)
    try:
        Index(folder).close()
    except BadIndexError as error:
        cause = str(error).replace(f"The index in {folder}", "it").partition(". ")[0]
        raise records.damaged_index(backend, index_id, f"does not open, as {cause}") from None


def _retire_index(backend: Backend, index: Path, scratch: Path, reporter: Reporter) -> None:
    """For an id with no index. One that the store cannot give back is somebody's own work, and stays."""
    if not index.exists():
        return
    with contextlib.suppress(BadIndexError, BundleError):
        index_id = IndexManifest.read(index).index_id
        if stored := _if_there(records.stored_index, backend, index_id):
            records.sizes(backend, stored[0])
            index.rename(scratch / index.name)
            reporter.note(f"This id has no index, so index {index_id[:12]} was removed. The store keeps it.")
            return
    reporter.note(
        f"This id has no index. {index} is not in the store, so it was kept, and still answers questions "
        "with no context. To serve the bundle alone, delete that folder."
    )


def _if_there(read: Callable[[Backend, str], T], backend: Backend, key: str) -> T | None:
    """Amazon denies what is merely absent, to a caller that may not list."""
    with contextlib.suppress(DeniedError, FileNotFoundError):
        return read(backend, key)
    return None


def _upload(backend: Backend, part: Part, folder: Path, description: str, reporter: Reporter) -> bool:
    """False if another push wrote the manifest first. New documents for a stored bundle send no engine."""
    sizes = {name: (folder / name).stat().st_size for name in part.files}
    with reporter.bar(description, sum(size // 1000 for size in sizes.values())) as advance:
        for name, size in sizes.items():
            if _if_there(Backend.size, backend, part.key(name)) != size:
                backend.upload(part.key(name), folder / name)
            advance(size // 1000)
    return backend.create(part.manifest_key, part.manifest)


def _download(backend: Backend, part: Part, folder: Path, description: str, reporter: Reporter) -> None:
    sizes = records.sizes(backend, part)
    with reporter.bar(description, sum(sizes.values()) // 1000) as advance:
        for name, size in sizes.items():
            records.download(backend, part, name, size, folder, advance)
    (folder / PurePosixPath(part.manifest_key).name).write_bytes(part.manifest)
