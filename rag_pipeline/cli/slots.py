"""What `check`, `compare` and `eval` share: their connection to a server, and their options."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

import typer

from rag_pipeline.api_key import read_key
from rag_pipeline.cli.connection import connect, parse_headers
from rag_pipeline.rollout.slot import Slot

DEFAULT_TIMEOUT = 60.0

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")]


@contextmanager
def open_slot(
    name: str, url: str, headers: list[str] | None, cacert: Path | None, timeout: float
) -> Iterator[Slot]:
    with connect(url, headers, cacert, timeout) as client:
        yield Slot(name, client.transport, secrets_in(url, headers))


def secrets_in(url: str, headers: list[str] | None) -> list[str]:
    """Each credential, in the forms in which a server might quote it."""
    values = list(parse_headers(headers).values())
    without_scheme = [value.rpartition(" ")[2] for value in values]  # such as "Bearer"
    secrets = [read_key() or "", *values, *without_scheme]
    address = urlsplit(url if "://" in url else f"http://{url}")
    if address.password:
        pair = unquote(f"{address.username}:{address.password}")
        secrets += [unquote(address.password), base64.b64encode(pair.encode()).decode()]
    return [secret for secret in secrets if len(secret) >= 4]  # hiding a "1" would only garble the message
