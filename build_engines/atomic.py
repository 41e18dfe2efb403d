"""The file system's side of replacing a repository: one writer at a time, and nothing seen half written."""

import ctypes
import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def made(folder: Path) -> Iterator[None]:
    """Create `folder` and its parents, and afterwards remove those of them that were left empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def locked(folder: Path, on_wait: Callable[[], None], *, shared: bool = False) -> Iterator[None]:
    """Lock the folder itself: that leaves no file behind, and the kernel lets go when a holder is killed.

    A writer creates the folder where there is none.
    """
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    while True:
        with ExitStack() as stack:
            # Entered first and filled later, so that an empty folder goes while the lock is still held.
            closing, creating = stack.enter_context(ExitStack()), stack.enter_context(ExitStack())
            if not shared:
                creating.enter_context(made(folder))
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            closing.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                creating.pop_all()  # the folder is the holder's now
                on_wait()
                fcntl.flock(descriptor, mode)
            # A holder that failed may have removed the folder that was waited for.
            if folder.exists() and os.path.samestat(os.fstat(descriptor), folder.stat()):
                yield
                return


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the file system cannot, as on NFS."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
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
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
