"""A folder or an S3 prefix, reduced to the few calls that a bundle store needs, with errors that teach."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from obstore import exceptions
from obstore.store import LocalStore, S3Store

from rag_generator.errors import BadInputError, UnavailableError

_PART = 16 << 20  # bytes; no request carries more, so one time limit suits files of any size
_PARTS_AT_ONCE = 4
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_GET, _PUT, _LIST = "s3:GetObject", "s3:PutObject", "s3:ListBucket"
_DENIALS = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)
_SET_KEYS = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class DeniedError(BadInputError):
    """HTTP 401 or 403. Amazon answers so for an absent key too, unless the caller may list the bucket."""


class Backend:
    """An object appears whole or not at all. Reading one that is absent raises FileNotFoundError."""

    def __init__(self, url: str, create: bool) -> None:
        self.url = url.rstrip("/") or url
        self._remedy = "Check the folder and its free space"
        if url.startswith("s3://"):
            self._remedy = "Check the bucket, AWS_REGION, AWS_ENDPOINT_URL and the network"
            self._store: LocalStore | S3Store = _open_s3(url)
        else:
            self._store = _open_folder(url, create)

    def size(self, key: str) -> int:
        with self._explaining():
            return self._store.head(key)["size"]

    def has(self, key: str) -> bool:
        try:
            self.size(key)
        except FileNotFoundError:
            return False
        return True

    def written(self, key: str) -> datetime:
        with self._explaining():
            return self._store.head(key)["last_modified"]

    def read(self, key: str) -> bytes:
        with self._explaining():
            return bytes(self._store.get(key).bytes())

    def parts(self, key: str, size: int) -> Iterator[memoryview]:
        for start in range(0, size, _PART):
            with self._explaining():
                part = self._store.get_range(key, start=start, end=min(start + _PART, size))
            yield memoryview(part)

    def upload(self, key: str, path: Path) -> None:
        with self._explaining(_PUT):
            self._store.put(key, path, chunk_size=_PART, max_concurrency=_PARTS_AT_ONCE)

    def create(self, key: str, data: bytes) -> bool:
        """False, with nothing changed, if the key is taken. The store decides, so a race has one winner."""
        with self._explaining(_PUT):
            try:
                self._store.put(key, data, mode="create")
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def folders(self) -> list[str]:
        with self._explaining(_LIST):
            return sorted(self._store.list_with_delimiter()["common_prefixes"])

    @contextmanager
    def _explaining(self, right: str = _GET) -> Iterator[None]:
        try:
            yield
        except (exceptions.BaseError, OSError) as error:
            # A refused listing comes as a general error.
            if isinstance(error, _DENIALS) or re.search(r"status code: 40[13]\b", str(error)):
                raise DeniedError(self._denial(right)) from None
            if "NoSuchBucket" in str(error):
                raise BadInputError(
                    f"The bucket of {self.url} does not exist. Create it, or check the name."
                ) from None
            if isinstance(error, FileNotFoundError | exceptions.NotFoundError) and right != _PUT:
                raise FileNotFoundError from None
            # After its first line comes a dump of the library's own structures.
            reason = re.sub(r"//[^/\s]*@", "//", str(error).partition("\n")[0])
            raise UnavailableError(
                f"The transfer with {self.url} failed ({reason}). {self._remedy}, and run this again."
            ) from None

    def _denial(self, right: str) -> str:
        if isinstance(self._store, LocalStore):
            return f"{self.url} refuses this user; check the folder's permissions."
        return f"{self.url} refuses these credentials; {_SET_KEYS}, or grant them {right}." + (
            f" Without {_LIST}, Amazon also refuses what does not exist, so check the id too."
            * (right == _GET)
        )


def _open_folder(url: str, create: bool) -> LocalStore:
    scheme = re.match(r"([A-Za-z][\w+.-]*)://", url)
    if not url or (scheme and not url.startswith(("file:///", "file://localhost/"))):
        raise BadInputError(
            f"A store is a folder, file:///folder or s3://bucket/prefix, "
            f"and not {scheme[0] if scheme else 'empty'}. "
            "For an S3 server other than Amazon's, put its address in AWS_ENDPOINT_URL."
        )
    folder = Path(unquote(urlsplit(url).path) if scheme else url).expanduser().absolute()
    try:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        os.scandir(folder).close()
    except OSError as error:
        raise BadInputError(f"Cannot use {folder} as a store ({error.strerror}). Check the path.") from None
    return LocalStore(folder.resolve())


def _open_s3(url: str) -> S3Store:
    bucket, _, prefix = url.removeprefix("s3://").partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise BadInputError(f"Write an S3 store as s3://bucket/prefix, with no keys in it; {_SET_KEYS}.")
    # With none of these the library asks the cloud's metadata service; it ignores AWS's switch for that.
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true" and not any(
        map(os.getenv, _CREDENTIALS)
    ):
        raise BadInputError(f"There are no credentials for {url}; {_SET_KEYS}.")
    plain = any(
        value.startswith("http://") for key, value in os.environ.items() if key.startswith("AWS_ENDPOINT")
    )
    try:
        return S3Store(
            bucket,
            prefix=prefix.strip("/") or None,
            client_options={"allow_http": plain, "timeout": timedelta(minutes=2)},
            retry_config={"max_retries": 5, "retry_timeout": timedelta(minutes=3)},
        )
    except (exceptions.BaseError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise BadInputError(f"Cannot open {url} ({reason}). Check it, and the AWS_* variables.") from None
