"""Keeps bundles by id. In a store, one is laid out as

    <bundle id>/<file's SHA-256>/<file's name>
    <bundle id>/manifest.json

The manifest is written last and only once, and a bundle exists when its manifest does. Two machines can build
one id with other golden results; their files get other keys, so even pushes at the same moment cannot mix.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from build_engines.reporter import Notes, Reporter
from build_engines.repository import folder as repository
from build_engines.store.backend import Backend, DeniedError
from rag_generator.bundle.loading import check_files, open_bundle
from rag_generator.bundle.manifest import CONTRACT, MANIFEST, REMEDY, Manifest, check_seal, parse_manifest
from rag_generator.errors import BadInputError, BundleError

_BUNDLE_ID = re.compile(r"[0-9a-f]{64}")
_IDS_LISTED = 5
_READS_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class StoredBundle:
    manifest: Manifest
    contract: str  # as TOML
    pushed: datetime


def push(root: Path, url: str, reporter: Reporter | None = None) -> str:
    """Store the bundle of the repository `root`, unless its id is there already. Returns the id."""
    reporter = reporter or Notes()
    with repository.reading(root, reporter) as folder:
        manifest = check_files(folder)
        bundle_id, backend = manifest.bundle_id, Backend(url, create=True)
        stored = None
        with contextlib.suppress(DeniedError):  # it may only be absent; the conditional write below decides
            stored = _stored_manifest(backend, bundle_id)
        if stored:
            _sizes(backend, stored[1])  # so as not to report success over a copy that has lost a file
            reporter.note(f"{backend.url} holds this bundle already; nothing was changed.")
            return bundle_id
        sizes = {name: (folder / name).stat().st_size for name in manifest.files}
        with reporter.bar("Uploading (kB)", sum(size // 1000 for size in sizes.values())) as advance:
            for name, size in sizes.items():
                backend.upload(_key(manifest, name), folder / name)
                advance(size // 1000)
        first = backend.create(f"{bundle_id}/{MANIFEST}", (folder / MANIFEST).read_bytes())
    reporter.note(
        f"Stored in {backend.url}." if first else "Another push stored this bundle first; it stands."
    )
    return bundle_id


def pull(url: str, bundle_id: str, out: Path, reporter: Reporter | None = None) -> str:
    """Make `out` a complete repository of the bundle with that id, or whose id alone starts so.

    Nothing is replaced until all has been checked. Returns the whole id.
    """
    reporter, bundle_id = reporter or Notes(), bundle_id.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{1,64}", bundle_id):
        raise BadInputError(
            f"{bundle_id!r} is no bundle id. Give the 64 hex digits that `push` printed, or the first few."
        )
    backend = Backend(url, create=False)
    bundle_id = _whole_id(backend, bundle_id)
    if (stored := _stored_manifest(backend, bundle_id)) is None:
        raise BadInputError(f"{backend.url} has no bundle {bundle_id}. {_others(backend, bundle_id)}")
    data, manifest = stored
    sizes = _sizes(backend, manifest)
    with repository.writing(out, reporter) as written, written.staged_bundle() as folder:
        with reporter.bar("Downloading (kB)", sum(sizes.values()) // 1000) as advance:
            for name, size in sizes.items():
                _download(backend, manifest, name, size, folder, advance)
        (folder / MANIFEST).write_bytes(data)
        open_bundle(folder)
        written.install(folder)
    reporter.note(f"Wrote {out}. A server that is running keeps its bundle until it is restarted.")
    return bundle_id


def bundles(url: str, reporter: Reporter | None = None) -> list[StoredBundle]:
    """Oldest first. One that cannot be pulled is left out, with a note that says why."""
    reporter, backend = reporter or Notes(), Backend(url, create=False)

    def describe(bundle_id: str) -> StoredBundle | str:
        try:
            if (stored := _stored_manifest(backend, bundle_id)) is None:
                return f"The push of {bundle_id} did not finish; push it again."
            contract = backend.read(_key(stored[1], CONTRACT)).decode(errors="replace")
            return StoredBundle(stored[1], contract, backend.written(f"{bundle_id}/{MANIFEST}"))
        except FileNotFoundError:
            return f"{bundle_id} has lost its {CONTRACT}. {_remedy(bundle_id)}"
        except BundleError as error:
            return str(error)

    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        found = list(pool.map(describe, _ids(backend)))
    for entry in found:
        if isinstance(entry, str):
            reporter.note(entry)
    return sorted((entry for entry in found if not isinstance(entry, str)), key=lambda entry: entry.pushed)


def _ids(backend: Backend) -> list[str]:
    """Those of unfinished pushes too."""
    return [name for name in backend.folders() if _BUNDLE_ID.fullmatch(name)]


def _whole_id(backend: Backend, prefix: str) -> str:
    if _BUNDLE_ID.fullmatch(prefix):
        return prefix
    try:
        ids = [name for name in _ids(backend) if name.startswith(prefix)]
    except DeniedError as error:
        raise DeniedError(f"{error} A whole id, of 64 digits, can be pulled without listing.") from None
    if len(ids) > 1:
        raise BadInputError(
            f"{len(ids)} bundles in {backend.url} start with {prefix}, such as: "
            f"{', '.join(ids[:_IDS_LISTED])}. Give more digits."
        )
    if not ids:
        raise BadInputError(
            f"{backend.url} has no bundle that starts with {prefix}. {_others(backend, prefix)}"
        )
    return ids[0]


def _key(manifest: Manifest, name: str) -> str:
    return f"{manifest.bundle_id}/{manifest.files[name]}/{name}"


def _stored_manifest(backend: Backend, bundle_id: str) -> tuple[bytes, Manifest] | None:
    origin = f"{backend.url}/{bundle_id}/{MANIFEST}"
    try:
        data = backend.read(f"{bundle_id}/{MANIFEST}")
        manifest = parse_manifest(data, origin)
        check_seal(data, origin)
    except FileNotFoundError:
        return None
    except BundleError as error:
        raise BundleError(str(error).replace(REMEDY, _remedy(bundle_id))) from None
    if manifest.bundle_id != bundle_id:
        raise BundleError(
            f"{origin} is the manifest of another bundle, {manifest.bundle_id}. {_remedy(bundle_id)}"
        )
    return data, manifest


def _sizes(backend: Backend, manifest: Manifest) -> dict[str, int]:
    sizes = {}
    for name in manifest.files:
        try:
            sizes[name] = backend.size(_key(manifest, name))
        except FileNotFoundError:
            raise _damaged(backend, manifest, name, "is missing") from None
    return sizes


def _download(
    backend: Backend, manifest: Manifest, name: str, size: int, folder: Path, advance: Callable[[int], None]
) -> None:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with (folder / name).open("xb") as file:
        try:
            for part in backend.parts(_key(manifest, name), size):
                digest.update(part)
                advance(file.write(part) // 1000)
        except FileNotFoundError:
            raise _damaged(backend, manifest, name, "is missing") from None
    if digest.hexdigest() != manifest.files[name]:
        raise _damaged(backend, manifest, name, f"is corrupt: its SHA-256 is {digest.hexdigest()}")


def _damaged(backend: Backend, manifest: Manifest, name: str, fault: str) -> BundleError:
    return BundleError(f"{backend.url}/{_key(manifest, name)} {fault}. {_remedy(manifest.bundle_id)}")


def _remedy(bundle_id: str) -> str:
    return f"Nothing was replaced. Delete {bundle_id}/ from the store, and push a good copy again."


def _others(backend: Backend, bundle_id: str) -> str:
    try:
        ids = _ids(backend)
    except (BadInputError, FileNotFoundError):  # the right to read does not include the right to list
        return "Check the store's URL and the id."
    if bundle_id in ids:
        return "Its push did not finish; push it again."
    if not ids:
        return "It holds none at all: check the URL, or push the bundle first."
    return f"Push it first, or choose from its {len(ids)}, such as: {', '.join(ids[:_IDS_LISTED])}."
