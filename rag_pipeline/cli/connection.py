"""The options of every command that takes a server's URL."""

from pathlib import Path
from typing import Annotated

import typer

from rag_generator.errors import BadInputError
from rag_pipeline.client import Client
from rag_pipeline.client.client import DEFAULT_TIMEOUT

HeaderOption = Annotated[
    list[str] | None,
    typer.Option(
        "--header",
        metavar="'NAME: VALUE'",
        help="Sent with every request, such as 'Authorization: Bearer TOKEN'. May be repeated.",
    ),
]
CacertOption = Annotated[
    Path | None,
    typer.Option("--cacert", metavar="FILE", help="PEM certificates to trust for https:// and grpcs://."),
]


def parse_headers(headers: list[str] | None) -> dict[str, str]:
    parsed = {}
    for number, header in enumerate(headers or (), start=1):
        name, colon, value = header.partition(":")
        if not colon:  # never quoted, since it may be a secret
            raise BadInputError(f"--header number {number} has no colon; write it as 'Name: value'.")
        parsed[name.strip()] = value.strip()
    return parsed


def connect(
    url: str, headers: list[str] | None, cacert: Path | None, timeout: float = DEFAULT_TIMEOUT
) -> Client:
    return Client(url, headers=parse_headers(headers), cacert=cacert, timeout=timeout)
