"""Where a checkpoint's files come from: a folder, or one commit on the Hugging Face hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from generator.errors import BadInputError, UnavailableError

DEFAULT_MODEL = "google/flan-t5-small"
_PINNED: dict[str, str] = {}
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True, slots=True)
class FolderSource:
    folder: Path
    name = None  # a bundle holds no path
    revision = None
    is_folder = True

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def file(self, name: str) -> Path | None:
        return self.folder / name if self.has(name) else None


@dataclass(frozen=True, slots=True)
class HubSource:
    name: str
    revision: str
    is_folder = False

    def has(self, name: str) -> bool:
        from huggingface_hub import file_exists

        with _explaining(self.name, self.revision):
            return file_exists(self.name, name, revision=self.revision)

    def file(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        with _explaining(self.name, self.revision):
            try:
                return Path(hf_hub_download(self.name, name, revision=self.revision))
            except LocalEntryNotFoundError:
                raise
            except EntryNotFoundError:
                return None


ModelSource = FolderSource | HubSource


def find_model(model: str, revision: str | None) -> ModelSource:
    if Path(model).is_dir():
        return FolderSource(Path(model))
    if not _HUB_NAME.fullmatch(model):
        raise BadInputError(f"{model} is neither a folder nor a hub name such as {DEFAULT_MODEL}.")
    source = HubSource(model, revision or "main")
    config = source.file("config.json")
    return HubSource(model, config.parent.name) if config else source


@contextmanager
def _explaining(model: str, revision: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"{model} at {revision}: {error}") from None
