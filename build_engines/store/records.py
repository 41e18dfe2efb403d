"""What lies where in a store, and how it is read back with every hash checked.

    BUNDLE/<file's SHA-256>/<file's name>          a bundle's files
    indexes/INDEX/<file's SHA-256>/<file's name>   an index's
    indexes/INDEX/index.json
    ID/manifest.json                               the bundle's manifest; ID is BUNDLE or BUNDLE+INDEX

A manifest is written after its files and only once, and an id exists when its manifest does. Two machines can
write one id with other bytes; their files get other keys, so even pushes at the same moment cannot mix.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from build_engines.store.backend import Backend
from build_engines.store.ids import split_id
from rag_documents import manifest as index_files
from rag_generator.bundle.manifest import MANIFEST, REMEDY, Manifest, Sha256, check_seal, parse_manifest
from rag_generator.errors import BundleError


@dataclass(frozen=True, slots=True)
class Part:
    """A bundle or an index: files under their hashes, and the manifest that lists them."""

    folder: str  # of the files
    files: dict[str, str]  # name -> SHA-256
    manifest_key: str
    manifest: bytes

    def key(self, name: str) -> str:
        return f"{self.folder}/{self.files[name]}/{name}"


class IndexSummary(BaseModel):
    """What a store needs of index.json. The rest is checked when the index is opened."""

    index_id: Sha256
    database_sha256: Sha256
    files: dict[str, str]


def bundle_key(whole_id: str) -> str:
    return f"{whole_id}/{MANIFEST}"


def index_key(index_id: str) -> str:
    return f"indexes/{index_id}/{index_files.MANIFEST}"


def bundle_part(whole_id: str, manifest: Manifest, data: bytes) -> Part:
    return Part(manifest.bundle_id, manifest.files, bundle_key(whole_id), data)


def index_part(index_id: str, database_sha256: str, data: bytes) -> Part:
    return Part(f"indexes/{index_id}", {index_files.DATABASE: database_sha256}, index_key(index_id), data)


def stored_bundle(backend: Backend, whole_id: str) -> tuple[Part, Manifest] | None:
    origin = f"{backend.url}/{bundle_key(whole_id)}"
    try:
        data = backend.read(bundle_key(whole_id))
        manifest = parse_manifest(data, origin)
        check_seal(data, origin)
    except FileNotFoundError:
        return None
    except BundleError as error:
        raise BundleError(str(error).replace(REMEDY, remedy(whole_id))) from None
    if manifest.bundle_id != split_id(whole_id)[0]:
        raise BundleError(
            f"{origin} is the manifest of another bundle, {manifest.bundle_id}. {remedy(whole_id)}"
        )
    return bundle_part(whole_id, manifest, data), manifest


def stored_index(backend: Backend, index_id: str) -> tuple[Part, IndexSummary] | None:
    try:
        summary = IndexSummary.model_validate_json(data := backend.read(index_key(index_id)))
    except FileNotFoundError:
        return None
    except ValidationError:
        raise damaged_index(backend, index_id, "is damaged, or of a later release") from None
    if summary.index_id != index_id:
        raise damaged_index(backend, index_id, f"is the manifest of another index, {summary.index_id}")
    return index_part(index_id, summary.database_sha256, data), summary


def sizes(backend: Backend, part: Part) -> dict[str, int]:
    found = {}
    for name in part.files:
        try:
            found[name] = backend.size(part.key(name))
        except FileNotFoundError:
            raise _damaged(backend, part, name, "is missing") from None
    return found


def download(
    backend: Backend, part: Part, name: str, size: int, folder: Path, advance: Callable[[int], None]
) -> None:
    """`advance` counts kB."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with (folder / name).open("xb") as file:
        try:
            for piece in backend.parts(part.key(name), size):
                digest.update(piece)
                advance(file.write(piece) // 1000)
        except FileNotFoundError:
            raise _damaged(backend, part, name, "is missing") from None
    if digest.hexdigest() != part.files[name]:
        raise _damaged(backend, part, name, f"is corrupt: its SHA-256 is {digest.hexdigest()}")


def damaged_index(backend: Backend, index_id: str, fault: str) -> BundleError:
    return BundleError(f"{backend.url}/{index_key(index_id)} {fault}. {remedy(f'indexes/{index_id}')}")


def _damaged(backend: Backend, part: Part, name: str, fault: str) -> BundleError:
    folders = dict.fromkeys((part.folder, part.manifest_key.rpartition("/")[0]))
    return BundleError(f"{backend.url}/{part.key(name)} {fault}. {remedy(*folders)}")


def remedy(*folders: str) -> str:
    return (
        f"Nothing was replaced. Delete {'/ and '.join(folders)}/ from the store, and push a good copy again."
    )
