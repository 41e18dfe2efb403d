"""Opens a bundle, or says which file is wrong. Nothing here repairs, rebuilds or falls back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from rag_generator.bundle.components import StoredComponent, StoredReranker, StoredT5
from rag_generator.bundle.contract import BundleContract, parse_stored_contract
from rag_generator.bundle.golden_results import Golden, TokenizedText
from rag_generator.bundle.manifest import (
    CONTRACT,
    GOLDEN,
    GOLDEN_LOGITS,
    MANIFEST,
    REMEDY,
    RERANKER,
    RERANKER_TOKENIZER,
    TOKENIZER,
    Manifest,
    check_seal,
    first_problem,
    parse_manifest,
)
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.engines.interface import Logits
from rag_generator.errors import BadInputError, BundleError
from rag_generator.hashing import hash_bytes, hash_file

BUNDLE_PATH = Path("rag_t5/1/bundle")  # within a repository


Parsed = TypeVar("Parsed", Tokenizer, PairTokenizer)


@dataclass(frozen=True, slots=True)
class Bundle:
    folder: Path
    manifest: Manifest
    contract: BundleContract
    golden: Golden
    t5: StoredT5
    reranker: StoredReranker | None

    @property
    def components(self) -> list[StoredComponent]:
        return [part for part in (self.t5, self.reranker) if part]

    @property
    def tokenizer(self) -> Tokenizer:
        return self.t5.tokenizer


def open_bundle(folder: Path | str) -> Bundle:
    """Check all that can be checked without running the engines; golden_check.py does the rest."""
    folder = Path(folder)
    data, manifest = _read_manifest(folder)
    # What is parsed is the very bytes that were hashed, even if a build replaces the folder meanwhile.
    parsed = (CONTRACT, TOKENIZER, GOLDEN, GOLDEN_LOGITS, RERANKER_TOKENIZER)
    held = {name: _read(folder / name) for name in parsed if name in manifest.files}
    _check_hashes(folder, manifest, held)
    golden = _parse_golden(held[GOLDEN], folder / GOLDEN)
    contract = _parse_contract(held[CONTRACT], folder / CONTRACT, manifest)
    t5 = _parse_t5(held, folder, manifest, golden)
    reranker = _parse_reranker(held, folder, manifest, contract, golden)
    check_seal(data, str(folder / MANIFEST))
    return Bundle(folder, manifest, contract, golden, t5, reranker)


def read_manifest(folder: Path) -> Manifest:
    """The manifest as it stands, with no file checked against it."""
    return _read_manifest(folder)[1]


def check_files(folder: Path) -> Manifest:
    """Check that every byte is as it was built, whether or not this machine could serve it."""
    data, manifest = _read_manifest(folder)
    _check_hashes(folder, manifest, {})
    check_seal(data, str(folder / MANIFEST))
    return manifest


def check_capacity(contract: BundleContract, manifest: Manifest, origin: str) -> None:
    for key, held in manifest.capacity.model_dump().items():
        if (asked := getattr(contract.limits, key)) > held:
            raise BundleError(
                f"{origin} asks for limits.{key} = {asked}, but the engines hold {held}. "
                "Build engines for it with `rag-pipeline build --contract FILE`."
            )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise BundleError(f"{path} is missing. {REMEDY}") from None
    except PermissionError:
        raise BundleError(f"{path} may not be read. Let the server's user read the repository.") from None
    except OSError as error:
        raise BundleError(f"{path} cannot be read ({error.strerror}). {REMEDY}") from None


def _read(path: Path) -> bytes:
    with _reading(path):
        return path.read_bytes()


def _read_manifest(folder: Path) -> tuple[bytes, Manifest]:
    data = _read(folder / MANIFEST)
    return data, parse_manifest(data, str(folder / MANIFEST))


def _check_hashes(folder: Path, manifest: Manifest, held: dict[str, bytes]) -> None:
    for name, expected in manifest.files.items():
        with _reading(folder / name):
            actual = hash_bytes(held[name]) if name in held else hash_file(folder / name)
        if actual != expected:
            edit = " To change the contract, build with `--contract FILE`." if name == CONTRACT else ""
            raise BundleError(
                f"{folder / name} has the SHA-256 {actual}, but the manifest records {expected}. "
                f"{REMEDY}{edit}"
            )


def _parse_golden(data: bytes, path: Path) -> Golden:
    try:
        return Golden.model_validate_json(data)
    except ValidationError as error:
        raise BundleError(f"{path} is damaged ({first_problem(error)}). {REMEDY}") from None


def _parse_logits(data: bytes, path: Path, manifest: Manifest, golden: Golden) -> Logits:
    shape = sum(len(case.output_ids) for case in golden.logits.cases), manifest.shape.vocab_size
    if len(data) != 4 * shape[0] * shape[1] or not data or hash_bytes(data) != golden.logits.digest:
        raise BundleError(f"{path} does not hold the golden logits that {GOLDEN} describes. {REMEDY}")
    return np.frombuffer(data, dtype="<f4").reshape(shape)


def _parse_contract(data: bytes, path: Path, manifest: Manifest) -> BundleContract:
    try:
        contract = parse_stored_contract(data.decode(errors="replace"), origin=str(path))
    except BadInputError as error:
        raise BundleError(
            f"{error} If a later release built this bundle, upgrade triton-rag-pipeline. Otherwise: {REMEDY}"
        ) from None
    check_capacity(contract, manifest, str(path))
    return contract


def _parse_t5(held: dict[str, bytes], folder: Path, manifest: Manifest, golden: Golden) -> StoredT5:
    shape, cases = manifest.shape, golden.logits.cases
    tokenizer = _parse_tokenizer(
        lambda: Tokenizer(held[TOKENIZER].decode(), shape.end_token_id),
        folder / TOKENIZER,
        manifest,
        golden.probes,
    )
    logits = _parse_logits(held[GOLDEN_LOGITS], folder / GOLDEN_LOGITS, manifest, golden)
    return StoredT5(
        folder, manifest.target, golden.platform, logits, shape, tokenizer, cases, manifest.platform
    )


def _parse_reranker(
    held: dict[str, bytes], folder: Path, manifest: Manifest, contract: BundleContract, golden: Golden
) -> StoredReranker | None:
    parts = {CONTRACT: contract.reading.reranker, MANIFEST: manifest.reranker, GOLDEN: golden.reranker}
    if not any(parts.values()):
        return None
    if not (contract.reading.reranker and manifest.reranker and golden.reranker and golden.reranker.scores):
        lacking = next((name for name, part in parts.items() if not part), GOLDEN)
        raise BundleError(f"{folder / lacking} lacks the reranker that the rest of the bundle has. {REMEDY}")
    shape = manifest.reranker.shape
    tokenizer = _parse_tokenizer(
        lambda: PairTokenizer(held[RERANKER_TOKENIZER].decode(), shape),
        folder / RERANKER_TOKENIZER,
        manifest,
        golden.reranker.probes,
    )
    scores = np.array([[case.score for case in golden.reranker.scores]], np.float32)
    return StoredReranker(
        folder / RERANKER, "cpu", golden.reranker.platform, scores, shape, tokenizer, golden.reranker
    )


def _parse_tokenizer(
    parse: Callable[[], Parsed], path: Path, manifest: Manifest, probes: list[TokenizedText]
) -> Parsed:
    built_with = manifest.libraries.get("tokenizers")
    remedy = (
        f"Install tokenizers=={built_with}, which the bundle was built with. If it is installed: {REMEDY}"
    )
    try:
        tokenizer = parse()
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise BundleError(f"{path} does not load ({error}). {remedy}") from None
    for probe in probes:
        if (ids := tokenizer.encode(probe.text)) != probe.ids:
            raise BundleError(
                f"{path} gives the ids {ids} for the probe text {probe.text!r}, "
                f"but gave {probe.ids} at the build. {remedy}"
            )
    return tokenizer
