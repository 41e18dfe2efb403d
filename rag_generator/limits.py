"""Holds a request's size to the contract's limits, before any of its text is read."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from rag_generator.errors import BadInputError
from rag_generator.request import Request

if TYPE_CHECKING:  # the small Triton models import this module, and have no use for pydantic
    from rag_generator.bundle.contract import Limits


class RowSize(NamedTuple):
    text_bytes: int  # of the question, its passages and their titles
    stop_bytes: int
    passages: int
    stop_words: int
    stop_token_ids: int

    @classmethod
    def of(cls, request: Request) -> Self:
        context, stops = request.context or (), request.stop_words
        text_bytes, stop_bytes = (
            sum(len(t.encode()) for t in ts) for ts in ((request.question, *context, *request.titles), stops)
        )
        return cls(text_bytes, stop_bytes, len(context), len(stops), len(request.stop_token_ids))


def check_sizes(rows: Sequence[RowSize], limits: "Limits") -> int:
    """Returns the request's bytes of text."""
    if not rows:
        raise BadInputError("text_input is missing; send a question.")
    check_limit("text_input has {} rows", len(rows), limits, "max_rows", "split the request")
    for name, entries, limit in (
        ("context", max(row.passages for row in rows), "max_passages"),
        ("stop_words", max(row.stop_words for row in rows), "max_stops"),
        ("stop_token_ids", max(row.stop_token_ids for row in rows), "max_stops"),
    ):
        check_limit(name + " has {} entries a row", entries, limits, limit, "send fewer")
    for at, row in enumerate(rows):
        with naming_row(at, len(rows)):
            what = "text_input and context hold {} bytes"
            check_limit(what, row.text_bytes, limits, "max_text_bytes", "send less text")
    total = sum(row.text_bytes + row.stop_bytes for row in rows)
    check_limit("The rows hold {} bytes of text", total, limits, "max_request_bytes", "split the request")
    return total


def check_limit(what: str, value: int, limits: "Limits", name: str, remedy: str) -> None:
    """`what` has one `{}`, for the value."""
    if value > (most := getattr(limits, name)):
        raise BadInputError(f"{what.format(f'{value:,}')}, and limits.{name} is {most:,}; {remedy}.")


@contextlib.contextmanager
def naming_row(row: int, rows: int) -> Iterator[None]:
    try:
        yield
    except BadInputError as error:
        raise (BadInputError(f"Row {row}: {error}") if rows > 1 else error) from None
