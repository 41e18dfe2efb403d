"""The key that `serve` asks for and that clients send. No message holds it."""

import os
import re
from pathlib import Path

from rag_generator.errors import BadInputError

KEY_VARIABLE = "RAG_PIPELINE_API_KEY"
FILE_VARIABLE = "RAG_PIPELINE_API_KEY_FILE"  # for secrets that are mounted, as Compose's are


def read_key() -> str | None:
    """None where neither variable is set. It may be empty."""
    key = os.environ.get(KEY_VARIABLE)
    if path := os.environ.get(FILE_VARIABLE):
        if key:
            raise BadInputError(f"Both {KEY_VARIABLE} and {FILE_VARIABLE} are set; unset one.")
        try:
            key = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise BadInputError(
                f"Cannot read the file that {FILE_VARIABLE} names ({error.strerror}); let this user read it."
            ) from None
    if key is not None and not re.fullmatch(r"[ -~]*", key := key.strip()):
        source = FILE_VARIABLE if path else KEY_VARIABLE
        raise BadInputError(f"The key in {source} cannot go in a header; use printable ASCII on one line.")
    return key


def take_server_key() -> str | None:
    """Also removes it from the environment, so that neither Triton nor its models are handed it."""
    if (key := read_key()) == "":  # most likely a secret that failed to load
        raise BadInputError(
            f"The key is empty; put one in {KEY_VARIABLE} or its file, or unset that to serve with none."
        )
    for variable in (KEY_VARIABLE, FILE_VARIABLE):
        os.environ.pop(variable, None)
    return key
