"""Who may call: the key, and the guard on an index."""

import contextlib
import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from rag_generator.errors import BadInputError
from rag_pipeline.api_key import KEY_VARIABLE

NO_KEY = f"The key is missing or wrong; send the server's {KEY_VARIABLE} as 'Authorization: Bearer KEY'."
_REMEDY = f"Set {KEY_VARIABLE}, or pass --guarded-elsewhere if a proxy or a firewall keeps others out."
OTHER_SITE = f"This server has an index and no key, so it answers only pages of this machine. {_REMEDY}"
# With these, Triton itself listens beyond loopback, where the front guards nothing.
_PAST_THE_FRONT = ("--http-address", "--grpc-address", "--allow-sagemaker", "--allow-vertex-ai")


@dataclass(frozen=True, slots=True)
class Access:
    key: str | None = field(default=None, repr=False)
    is_local_only: bool = False  # nothing but loopback guards an index

    def admits(self, authorization: str) -> bool:
        if self.key is None:
            return True
        scheme, _, given = authorization.partition(" ")
        # Digests are compared, so that the time tells nothing of the key's length either.
        return hmac.compare_digest(_digest(given.strip()), _digest(self.key)) and scheme.lower() == "bearer"

    def admits_page(self, origin: str | None) -> bool:
        """Any site can point its own name at 127.0.0.1, and have a visitor's browser read the replies."""
        if origin is None or not self.is_local_only:
            return True
        with contextlib.suppress(ValueError):
            return is_loopback(urlsplit(origin).hostname or "")
        return False


def choose_access(key: str | None, repository: Path, address: str, is_guarded_elsewhere: bool) -> Access:
    """Refuses to offer an index beyond loopback with no guard. `address` is the one that was bound."""
    is_local_only = has_index(repository) and key is None and not is_guarded_elsewhere
    if is_local_only and not is_loopback(address):
        raise BadInputError(
            f"{repository} has an index, so whoever can reach {address} could read its documents. {_REMEDY}"
        )
    return Access(key, is_local_only)


def check_triton_arguments(access: Access, arguments: Sequence[str]) -> None:
    for argument in arguments:
        if (access.key or access.is_local_only) and argument.startswith(_PAST_THE_FRONT):
            raise BadInputError(
                f"--triton-arg={argument} would let callers reach Triton with no key; "
                "leave it out, and choose the address with --host."
            )


def has_index(repository: Path) -> bool:
    return any(repository.glob("rag_t5/*/index"))


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()
