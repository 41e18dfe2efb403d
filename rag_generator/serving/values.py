"""A caller's values -> requests. `Reader`, the clients and the server all make their rows here.

A row holds only what a tensor could, so no way in accepts what another refuses.
"""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rag_generator.errors import BadInputError
from rag_generator.limits import naming_row
from rag_generator.request import OPTIONS, Request

Texts = str | Sequence[str] | None  # one, several, or none given


def checked_request(question: str, context: Texts, titles: Texts, options: Mapping[str, Any]) -> Request:
    fields: dict[str, Any] = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise BadInputError(f"There is no option {name}; choose from {', '.join(OPTIONS)}.")
        if value is None:
            continue
        tensor = OPTIONS[name]
        check = _text if tensor.dtype == "object" else _number
        if tensor.width == 1:
            fields[name] = check(name, value)
        else:
            entries = (check(name, entry) for entry in _listed(value))
            fields[name] = tuple(entry for entry in entries if entry != tensor.padding)
    passages = None if context is None else tuple(_text("context", one) for one in _listed(context))
    headings = [_text("titles", "" if one is None else one) for one in _listed(titles)]
    while headings and not headings[-1]:  # padding
        headings.pop()
    return Request(_text("text_input", question), passages, titles=tuple(headings), **fields)


def checked_requests(
    questions: Sequence[str],
    contexts: Sequence[Texts] | None,
    titles: Sequence[Texts] | None,
    options: Mapping[str, Any],
) -> list[Request]:
    """The rows of `ask_many`, which share their options."""
    if any(isinstance(column, str) for column in (questions, contexts, titles)):
        raise BadInputError("ask_many takes lists, with an entry for each question; for one, use ask.")
    rows = len(questions)
    if contexts is not None and len(contexts) != rows:
        raise BadInputError(f"There are {rows} questions and {len(contexts)} contexts; give one each.")
    if contexts is not None and (lacking := [row for row, one in enumerate(contexts) if one is None]):
        raise BadInputError(
            f"contexts[{lacking[0]}] is None; give each question its passages, or [] if it has none. "
            "To ask an index, leave contexts out."
        )
    if titles is not None and len(titles) != rows:
        raise BadInputError(f"There are {rows} questions and {len(titles)} lists of titles; give one each.")
    columns = ([None] * rows if column is None else column for column in (contexts, titles))
    requests = []
    for row, (question, context, headings) in enumerate(zip(questions, *columns, strict=True)):
        with naming_row(row, rows):
            requests.append(checked_request(question, context, headings, options))
    return requests


def _listed(value: Any) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's and pandas' own
    if value is None:
        return ()
    return value if isinstance(value, Sequence) and not isinstance(value, str | bytes) else [value]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise BadInputError(f"{name} holds a {type(value).__name__}; send text.")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise BadInputError(
                f"{name} is not valid UTF-8 at character {error.start}; correct it."
            ) from None
    return str(value)


def _number(name: str, value: Any) -> Any:
    """NumPy would wrap or round a number that does not fit its type."""
    dtype: Any = np.dtype(OPTIONS[name].dtype)
    is_whole = dtype.kind != "f"
    most = int(np.iinfo(dtype).max) if is_whole else float(np.finfo(dtype).max)
    least = int(np.iinfo(dtype).min) if is_whole else -most
    is_number = isinstance(value, numbers.Integral if is_whole else numbers.Real)
    if not is_number or isinstance(value, bool) or not least <= value <= most:
        kind = "a whole number" if is_whole else "a finite number"
        raise BadInputError(f"{name} is {value!r:.60}; send {kind} that fits {dtype.name}.")
    return dtype.type(value).item()
