"""A file, a pipe or standard input as bytes that can be read again, with gzip undone."""

import contextlib
import gzip
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from rag_generator.errors import BadInputError


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextlib.contextmanager
def open_bytes(path: str | Path, limit: int | None = None) -> Iterator[IO[bytes]]:
    """A file of more than `limit` bytes is refused unread, and a pipe as soon as it passes that."""
    name = name_of(path)
    with contextlib.ExitStack() as stack:

        def spooled(source: IO[bytes]) -> IO[bytes]:
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(max_size=8 << 20))
            while block := source.read(1 << 20):
                copy.write(block)
                if limit is not None and copy.tell() > limit:
                    raise _too_large(name, "more", limit)
            copy.seek(0)
            return copy

        try:
            if str(path) == "-" and sys.stdin is None:
                raise BadInputError("Standard input is closed; name a file.")
            file = spooled(sys.stdin.buffer) if str(path) == "-" else _checked(path, limit, stack)
            if not file.seekable():
                file = spooled(file)
            is_packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            if is_packed:
                file = spooled(cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadInputError(f"{name} is a damaged gzip file ({error}). Fetch it again.") from None
        except OSError as error:
            raise BadInputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
        yield file


def _checked(path: str | Path, limit: int | None, stack: contextlib.ExitStack) -> IO[bytes]:
    file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115 (the stack closes it)
    facts = os.fstat(file.fileno())
    if limit is not None and facts.st_size > limit:
        raise _too_large(str(path), f"{facts.st_size:,}", limit)
    if stat.S_ISCHR(facts.st_mode) and file.seekable() and file.read(1):
        raise BadInputError(f"{path} is a device that never ends; name a file.")
    return file


def _too_large(name: str, size: str, limit: int) -> BadInputError:
    return BadInputError(
        f"{name} is too large: there is room for {limit:,} bytes, and it holds {size}. Give a part of it."
    )
