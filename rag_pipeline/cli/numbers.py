"""Options that are numbers within a range, which NaN is not."""

from contextlib import suppress

from rag_generator.errors import BadInputError


def parse_share(text: str, option: str) -> float:
    return _parse_number(text, 1, f"{option} is {text!r}; give a share from 0 to 1, such as 0.95.")


def parse_points(text: str, option: str) -> float:
    return _parse_number(text, 100, f"{option} is {text!r}; give points from 0 to 100, such as 2.")


def _parse_number(text: str, most: float, complaint: str) -> float:
    with suppress(ValueError):
        if 0 <= (number := float(text)) <= most:
            return number
    raise BadInputError(complaint)
