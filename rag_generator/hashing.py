"""SHA-256, of the three kinds of thing that bundles name by it."""

import hashlib
import json
from pathlib import Path


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: object) -> str:
    """Independent of key order and layout. Bundle ids rest on this form, so it never changes."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())
