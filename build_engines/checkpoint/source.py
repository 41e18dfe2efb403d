"""Where a checkpoint's files come from: a folder, or one commit on the Hugging Face hub."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rag_generator.errors import BadInputError, PipelineError, UnavailableError

DEFAULT_MODEL = "google/flan-t5-base"
# The commits that the shipped confidence weights and the manual's figures are for.
PINNED_REVISIONS = {
    DEFAULT_MODEL: "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "google/flan-t5-large": "0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
}
_COMMIT = re.compile(r"[0-9a-f]{40}")
_HUB_NAME = re.compile(r"(?!.*(--|\.\.))(\w([\w.-]*\w)?/)?\w([\w.-]{0,94}\w)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class FolderSource:
    folder: Path
    name = None  # a bundle holds no path
    revision = None
    unchecked = ()

    def is_at_hand(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def has(self, name: str) -> bool:
        return self.is_at_hand(name)

    def file(self, name: str) -> Path | None:
        return self.folder / name if self.has(name) else None

    def optional_file(self, name: str) -> Path | None:
        return self.file(name)


@dataclass(frozen=True, slots=True)
class HubSource:
    """Files are asked for one at a time, by name. At a commit, those in the cache need no network."""

    name: str
    revision: str
    unchecked: list[str] = field(default_factory=list, compare=False)  # see `optional_file`

    def is_at_hand(self, name: str) -> bool:
        from huggingface_hub import try_to_load_from_cache

        return isinstance(try_to_load_from_cache(self.name, name, revision=self.revision), str)

    def has(self, name: str) -> bool:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, name, revision=self.revision)
        if isinstance(cached, str):
            return True
        if cached is not None and _COMMIT.fullmatch(self.revision):  # known to be absent, for ever
            return False
        # Unlike a download this does not retry, so a machine with no network hears so at once.
        with self._explaining():
            try:
                get_hf_file_metadata(hf_hub_url(self.name, name, revision=self.revision))
            except Exception as error:
                if _status(error) != 404:
                    raise
                with suppress(Exception):  # a download that fails makes the cache remember the absence
                    hf_hub_download(self.name, name, revision=self.revision)
                return False
        return True

    def file(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download

        if not self.has(name):
            return None
        with self._explaining():
            return Path(hf_hub_download(self.name, name, revision=self.revision))

    def bytes_to_download(self, name: str) -> int:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        if self.is_at_hand(name):
            return 0
        with self._explaining():
            return get_hf_file_metadata(hf_hub_url(self.name, name, revision=self.revision)).size or 0

    def optional_file(self, name: str) -> Path | None:
        """A file that a build can do without. If the hub cannot be asked, its name joins `unchecked`."""
        try:
            exists = self.has(name)
        except PipelineError:
            self.unchecked.append(name)
            return None
        return self.file(name) if exists else None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each release of huggingface_hub lets another HTTP library's through
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> PipelineError:
        from huggingface_hub import constants
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            return BadInputError(
                f"{self.name} is gated; request access at {constants.ENDPOINT}/{self.name}, and set HF_TOKEN "
                "to a token of the account that was granted it."
            )
        if _status(error) == 403:
            return BadInputError(
                f"The hub refuses {self.name} with HTTP 403; check the name, request access at "
                f"{constants.ENDPOINT}/{self.name} if it is gated, and set HF_TOKEN to a token "
                "that may read it."
            )
        if _status(error) == 401:
            return BadInputError(
                f"{self.name} is no folder here, and the hub has no such model or keeps it private; "
                "check the name, or set HF_TOKEN."
            )
        if isinstance(error, OSError) and error.errno in (
            errno.ENOSPC,
            errno.EFBIG,
            errno.EACCES,
            errno.EROFS,
        ):
            return UnavailableError(
                f"Cannot download {self.name} into {constants.HF_HUB_CACHE} ({error.strerror}); "
                "make room there, or set HF_HOME to another folder."
            )
        if constants.HF_HUB_OFFLINE:
            obstacle, remedy = "HF_HUB_OFFLINE is set", "unset it"
        elif status := _status(error):
            obstacle, remedy = f"the Hugging Face hub answers with HTTP {status}", "try again later"
        else:
            obstacle = f"the Hugging Face hub cannot be reached ({type(error).__name__})"
            remedy = "connect to the network"
        return UnavailableError(
            f"{self.name} is not downloaded yet and {obstacle}; {remedy}, "
            "or give --model a folder that holds it."
        )


ModelSource = FolderSource | HubSource


def find_model(model: str, revision: str | None) -> ModelSource:
    """A branch or tag becomes the commit that it names now, so that all files come from one commit."""
    path = Path(model).expanduser()
    if model and path.is_dir():
        if revision:
            raise BadInputError(f"{model} is a folder, which has no revisions. Leave out --revision.")
        return FolderSource(path)
    if path.is_file():
        raise BadInputError(f"{model} is a file. Name the folder that holds config.json and the weights.")
    if not _HUB_NAME.fullmatch(model):
        raise BadInputError(f"{model!r} is neither a folder nor a hub name such as {DEFAULT_MODEL}.")
    source = HubSource(model, revision or PINNED_REVISIONS.get(model, "main"))
    if config := source.file("config.json"):
        return HubSource(model, config.parent.name)  # the cache keeps files under snapshots/<commit>/
    if source.has("adapter_config.json"):
        return source
    raise BadInputError(
        f"{model} is no folder here, and the hub has no such model at the revision {source.revision}; "
        "check the name and --revision."
    )


def _status(error: BaseException) -> int | None:
    responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
    return next((response.status_code for response in responses if response is not None), None)
