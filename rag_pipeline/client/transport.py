"""Opens the transport that a URL names. Code outside the client takes a transport's names from here."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from rag_generator.errors import BadInputError
from rag_pipeline.api_key import read_key
from rag_pipeline.client.base_transport import Tensors, Transport
from rag_pipeline.client.failures import DeadlineError, DeadModelError, ServerFullError

__all__ = ["DeadModelError", "DeadlineError", "ServerFullError", "Tensors", "Transport", "open_transport"]


def open_transport(
    url: str, headers: Mapping[str, str], cacert: str | Path | None, timeout: float, retries: int
) -> Transport:
    address = _parse_url(url)
    if not 0 < timeout <= 1e6:
        raise BadInputError(f"The timeout is {timeout}; give a number of seconds above 0, up to a million.")
    has_credentials = address.username is not None or "authorization" in map(str.lower, headers)
    if not has_credentials and (key := read_key()):
        headers = {**headers, "Authorization": f"Bearer {key}"}
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
            raise BadInputError("A header must be 'Name: value', in printable ASCII on one line.")
    roots = None if cacert is None else _read_certificates(Path(cacert))
    # Each protocol's library takes a good part of a second to import.
    if address.scheme.startswith("grpc"):
        from rag_pipeline.client.grpc_transport import GrpcTransport

        return GrpcTransport(address, headers, roots, timeout, retries)
    from rag_pipeline.client.http_transport import HttpTransport

    return HttpTransport(address, headers, roots, timeout, retries)


def _parse_url(url: str) -> SplitResult:
    try:
        address = urlsplit(url if "://" in url else f"http://{url}")
        if address.scheme in ("http", "https", "grpc", "grpcs") and address.hostname and address.port != 0:
            return address
    except ValueError:
        pass
    shown = re.sub(r"[^/]*@", "", url)
    raise BadInputError(f"{shown!r} is not a server's URL; write http(s)://HOST:PORT or grpc(s)://HOST:PORT.")


def _read_certificates(path: Path) -> str:
    try:
        roots = path.read_text(encoding="ascii", errors="ignore")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=roots)
    except (OSError, ValueError) as error:
        raise BadInputError(f"Cannot read certificates from {path} ({error}); name a PEM file.") from None
    return roots
