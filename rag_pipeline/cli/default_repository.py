"""The repository that `serve` and `ask` use when none is named: built once, and kept in the user's cache."""

import contextlib
import os
import tempfile
from pathlib import Path

from rag_generator.bundle.loading import BUNDLE_PATH, check_files
from rag_generator.errors import BadInputError, BundleError
from rag_generator.version import PRODUCT_VERSION
from rag_pipeline.cli import progress


def default_repository() -> Path:
    # A folder for each release, so that an upgrade never changes the files under a running server.
    folder = _cache_folder() / f"default-{PRODUCT_VERSION}"
    with contextlib.suppress(BundleError):
        check_files(folder / BUNDLE_PATH)
        return folder
    progress.note(f"Building the default model in {folder}. This happens once.")
    from build_engines.build import BuildOptions, build  # after _cache_folder, which may set HF_HOME

    build(BuildOptions(out=folder), reporter=progress)  # a second first run waits here for the first
    return folder


def _cache_folder() -> Path:
    if os.path.isabs(chosen := os.environ.get("XDG_CACHE_HOME", "")):
        return Path(chosen, "rag-pipeline")
    if os.path.isdir(home := os.path.expanduser("~")):
        with contextlib.suppress(OSError):
            (folder := Path(home, ".cache", "rag-pipeline")).mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK) or any(folder.iterdir()):
                return folder
    folder = _private_temporary_folder()
    progress.note(
        f"There is no writable home folder, so {folder} is the cache; XDG_CACHE_HOME names another."
    )
    os.environ.setdefault("HF_HOME", str(folder / "huggingface"))
    return folder


def _private_temporary_folder() -> Path:
    """It will hold code that the server runs, so nobody else may have made it or be able to write in it."""
    with contextlib.suppress(OSError, AttributeError):  # Windows has no getuid
        (folder := Path(tempfile.gettempdir(), f"rag-pipeline-cache-{os.getuid()}")).mkdir(
            0o700, exist_ok=True
        )
        if (status := folder.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            return folder
    raise BadInputError("There is no folder to build in; set XDG_CACHE_HOME to one, or name a --repository.")
