"""How any command ends when it fails: one message that is safe on a terminal, and an exit status."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import NoReturn

from rag_generator.errors import BadInputError, PipelineError, UnavailableError

# Control characters but for tab and newline, surrogates, and the marks that reorder a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with whatever would act on a terminal written as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


@contextlib.contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()  # here, and not at exit, where a failure could not be explained
    except PipelineError as error:
        _fail(str(error), error.exit_status)
    except MemoryError:
        message = "There is not enough memory. Raise the limit, or give a smaller file or model."
        _fail(message, UnavailableError.exit_status)
    except OSError as error:
        _discard_stdout()
        if isinstance(error, BrokenPipeError):  # its reader has had enough, as `head` does
            sys.exit(1)
        what = f"use {error.filename}" if error.filename else "finish reading or writing"
        _fail(f"Cannot {what}: {error.strerror or error}. Put that right, and run this again.")


def _fail(message: str, status: int = BadInputError.exit_status) -> NoReturn:
    with contextlib.suppress(OSError):
        print(f"rag-pipeline: {printable(message)}", file=sys.stderr)
    sys.exit(status)


def _discard_stdout() -> None:
    """Python would try its buffer again at exit, and complain."""
    with contextlib.suppress(OSError, AttributeError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
