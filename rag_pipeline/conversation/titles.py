"""A document's title, from the metadata that loaders and retrievers give it."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

# Best first. Loaders that know no title record the file, and "brandt-lease.pdf" tells leases apart too.
_NAME_KEYS = ("title", "document_title", "name", "document_name")
TITLE_KEYS = (*_NAME_KEYS, "file_name", "filename", "file", "file_path", "source", "source_id", "url")
_FILE = re.compile(r"(?:.*[/\\])?([^/\\]+?)\.[A-Za-z]\w{1,4}|\S*[/\\]([^/\\\s]+)/?")
_IDENTIFIER = re.compile(r"[\d\W]*|(?i:(?=\D*\d)[\da-f -]{16,})")
_LONGEST = 300


def title_of(metadata: Mapping[Any, Any]) -> str:
    """Empty where there is none. Of a path or URL, only the words of the file's name are kept."""
    values = {str(key).lower().replace(" ", "_"): value for key, value in metadata.items()}
    for key in TITLE_KEYS:
        if not isinstance(value := values.get(key), str) or not (title := value.strip()[:_LONGEST]):
            continue
        if key.endswith("title"):
            return title
        if file := _FILE.fullmatch(title):
            title = re.sub(r"[-_\s]+", " ", unquote(file[1] or file[2]))
        if not _IDENTIFIER.fullmatch(title):
            return title
    return ""
