"""An index is a folder of two files: a SQLite database, and `index.json`, which names what it holds."""

import dataclasses
import hashlib
import json
from pathlib import Path, PurePath
from typing import Self

from rag_documents.errors import BadIndexError

INDEX_PATH = PurePath("rag_t5", "1", "index")  # in a repository
MANIFEST, DATABASE = "index.json", "passages.sqlite"
# Stands for the files' layout and for the ranking, so an id gives the same results for ever.
FORMAT_VERSION = 1
REMEDY = "Run `rag-pipeline index` again, or pull it again."


@dataclasses.dataclass(frozen=True, slots=True)
class IndexManifest:
    files: dict[str, str]  # relative path -> SHA-256 of the file
    passages: dict[str, str]  # relative path -> SHA-256 of the passages that were cut from it
    passage_count: int
    # The rest is not in the id. The database's bytes depend on SQLite's version and on earlier runs.
    database_sha256: str
    read_with: str  # a hash of the code, the libraries and the options that turned files into passages
    unread: dict[str, str] = dataclasses.field(default_factory=dict)  # relative path -> its pages left out

    @property
    def index_id(self) -> str:
        content = json.dumps([FORMAT_VERSION, self.files, self.passages, self.passage_count], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def files_without_text(self) -> list[str]:
        nothing = hashlib.sha256().hexdigest()
        return [name for name, passages_hash in self.passages.items() if passages_hash == nothing]

    def write(self, folder: Path) -> None:
        fields = {
            "format_version": FORMAT_VERSION,
            "index_id": self.index_id,
        }
        fields |= {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        (folder / MANIFEST).write_bytes(json.dumps(fields).encode() + b"\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Raises `BadIndexError`. It does not look at the database; `check_database` does."""
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if (version := fields["format_version"]) != FORMAT_VERSION:
                raise BadIndexError(
                    f"The index in {folder} has format version {version}, and this release reads version "
                    f"{FORMAT_VERSION}. Upgrade rag-pipeline, or run `rag-pipeline index` again."
                )
            manifest = cls(**{field.name: fields[field.name] for field in dataclasses.fields(cls)})
            if manifest.index_id == fields["index_id"]:
                return manifest
            cause = "does not match its id"
        except OSError as error:
            cause = f"cannot be read ({error.strerror})"
        except (ValueError, KeyError, TypeError, RecursionError):
            cause = "is not an index's manifest"
        raise damaged(folder, f"{MANIFEST} {cause}")

    def check_database(self, folder: Path) -> None:
        try:
            found = hash_database(folder)
        except OSError as error:
            raise damaged(folder, f"{DATABASE} cannot be read ({error.strerror})") from None
        if found != self.database_sha256:
            raise damaged(folder, f"{DATABASE} does not have the SHA-256 that {MANIFEST} gives")


def hash_database(folder: Path) -> str:
    with (folder / DATABASE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def damaged(folder: Path, cause: str) -> BadIndexError:
    return BadIndexError(f"The index in {folder} is damaged: {cause}. {REMEDY}")
