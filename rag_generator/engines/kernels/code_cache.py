"""Compiled kernels on disk, so that only the first start pays for compiling. Only speed depends on it."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite

from rag_generator import portable_math
from rag_generator.engines import arithmetic
from rag_generator.hashing import hash_file, hash_json
from rag_generator.version import PRODUCT_VERSION

_SEAL_BYTES = 32


def cached(description: str, compile_code: Callable[[], bytes]) -> bytes:
    """`description` must name all that the code depends on, besides this release and its LLVM."""
    key = hash_json([description, PRODUCT_VERSION, llvmlite.__version__, _sources()])
    root = _cache_root()
    if not root:
        return compile_code()
    path = Path(root, "rag-pipeline", f"kernels-{PRODUCT_VERSION}", f"{key}.bin")
    if (code := _read(path)) is None:
        code = compile_code()
        with contextlib.suppress(OSError):
            _write(path, code)
    return code


def _cache_root() -> str | None:
    choices = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    return next(filter(os.path.isabs, choices), None)


@functools.cache
def _sources() -> list[str]:
    """A checkout changes without a new release number."""
    constants = (Path(arithmetic.__file__), Path(portable_math.__file__))
    return [hash_file(path) for path in (*constants, *sorted(Path(__file__).parent.rglob("*.py")))]


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    """The bytes will be run, so they must be whole, and no other user may have been able to write them."""
    try:
        with path.open("rb") as file:
            status, seal, code = os.fstat(file.fileno()), file.read(_SEAL_BYTES), file.read()
    except OSError:
        return None
    is_trusted = status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022
    return code if is_trusted and seal == _seal(path, code) else None


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        (draft := Path(scratch, path.name)).write_bytes(_seal(path, code) + code)
        draft.chmod(0o644)  # an image's cache is written by root, and read by the server's user
        draft.replace(path)
