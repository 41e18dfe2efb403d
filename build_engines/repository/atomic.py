"""The file system's side of replacing a repository: one writer at a time, and nothing seen half written."""

import ctypes
import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path

from rag_generator.hashing import hash_bytes

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_IS_POSIX = find_spec("fcntl") is not None  # Windows can neither open, lock, sync nor exchange a folder
# Each retry needs another writer to have failed. Bounded, since /proc refuses a folder with the same error.
_CREATION_RETRIES = 100


@contextmanager
def made(folder: Path) -> Iterator[None]:
    """Create `folder` and its parents, and afterwards remove those of them that were left empty.

    Only for use inside a folder that is `locked`.
    """
    missing = _missing(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        _remove_empty(missing)


@contextmanager
def locked(folder: Path, on_wait: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """Lock the folder itself: that leaves no file behind, and the kernel lets go when a holder is killed.

    A writer creates the folder where there is none, and removes it again if it stays empty. Only the holder
    of the lock may do that, whoever created it: a new folder of the same name would have a second lock.
    """
    if not _IS_POSIX:
        with _locked_by_name(folder, on_wait), nullcontext() if shared else made(folder):
            yield
        return
    created: set[Path] = set()
    try:
        while True:
            descriptor = _open_folder(folder) if shared else _create_and_open(folder, created)
            try:
                _lock(descriptor, shared, on_wait)
                if not _is_still_named(descriptor, folder):  # the holder before us failed and removed it
                    continue
                try:
                    yield
                finally:
                    _remove_empty(created & {folder})
                return
            finally:
                os.close(descriptor)
    finally:
        _remove_empty(created - {folder})


def _create_and_open(folder: Path, created: set[Path]) -> int:
    """Adds what was missing to `created`. A writer that failed may remove any of it between two steps."""

    def attempt() -> int:
        created.update(_missing(folder))
        folder.mkdir(parents=True, exist_ok=True)
        return _open_folder(folder)

    for _ in range(_CREATION_RETRIES):
        with suppress(FileNotFoundError, FileExistsError):
            return attempt()
    return attempt()


def _open_folder(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


@contextmanager
def _locked_by_name(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Through a file in the user's temporary folder. Readers take turns too."""
    from filelock import FileLock, Timeout

    name = hash_bytes(os.fsencode(os.path.normcase(folder.resolve())))[:16]
    lock = FileLock(Path(tempfile.gettempdir(), f"rag-pipeline-{name}.lock"))
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        yield


def _lock(descriptor: int, shared: bool, on_wait: Callable[[], None]) -> None:
    import fcntl

    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(descriptor, mode)


def _is_still_named(descriptor: int, folder: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), folder.stat())
    except FileNotFoundError:
        return False


def _missing(folder: Path) -> set[Path]:
    return {path for path in (folder, *folder.parents) if not path.exists()}


def _remove_empty(folders: set[Path]) -> None:
    for folder in sorted(folders, key=lambda path: len(path.parts), reverse=True):
        with suppress(OSError):
            folder.rmdir()


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the file system cannot, as on NFS."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None) if _IS_POSIX else None
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE) == 0:
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        return False
    raise OSError(code, os.strerror(code), str(second))


def move_into(source: Path, destination: Path) -> None:
    """Rename each file, or each whole folder that is new, so that no empty model folder ever appears."""
    for entry in sorted(source.iterdir()):
        if entry.is_dir() and (destination / entry.name).is_dir():
            move_into(entry, destination / entry.name)
        else:
            entry.replace(destination / entry.name)
    sync(destination)


def link_or_copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, destination, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, destination, follow_symlinks=False)


def files_under(folder: Path) -> list[str]:
    """Relative paths, in order. A link counts as a file."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def sync_tree(folder: Path) -> None:
    """Or a power cut could keep a rename and lose the data. Some disks report being full only here."""
    for path in (*folder.rglob("*"), folder):
        if not path.is_symlink():
            sync(path)


def sync(path: Path) -> None:
    if not _IS_POSIX and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK if _IS_POSIX else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
