"""A line for each id in a store, by which a person can tell it from the others."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from build_engines.recording.confidence_fit import as_built
from build_engines.reporter import Notes, Reporter
from build_engines.store import records
from build_engines.store.backend import Backend
from build_engines.store.finding import pushed_ids
from build_engines.store.ids import split_id
from rag_generator.bundle.contract import PRESETS, BundleContract, load_preset, parse_stored_contract
from rag_generator.bundle.manifest import CONTRACT, Manifest
from rag_generator.errors import BadInputError, BundleError

_READS_AT_ONCE = 8
_KEYS_NAMED = 3
_THRESHOLD = "acceptance.min_confidence"
_BOOKKEEPING = ("confidence.fit", "confidence.keep_right", "confidence.fitted_for")  # of the build's fit


@dataclass(frozen=True, slots=True)
class Pushed:
    id: str
    manifest: Manifest
    contract: str  # as TOML
    documents: int | None  # None with no index
    time: datetime


def pushes(url: str, reporter: Reporter | None = None) -> list[Pushed]:
    """Oldest first. One that cannot be pulled is left out, with a note that says why."""
    reporter, backend = reporter or Notes(), Backend(url, create=False)
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        readings = [pool.submit(_read, backend, whole_id) for whole_id in pushed_ids(backend)]
    found = []
    for reading in readings:
        try:
            found.append(reading.result())
        except BundleError as error:
            reporter.note(str(error))
    return sorted(found, key=lambda pushed: pushed.time)


def _read(backend: Backend, whole_id: str) -> Pushed:
    if (stored := records.stored_bundle(backend, whole_id)) is None:
        raise BundleError(f"The push of {whole_id} did not finish; push it again.")
    part, manifest = stored
    try:
        contract = backend.read(part.key(CONTRACT)).decode(errors="replace")
    except FileNotFoundError:
        raise BundleError(f"{whole_id} has lost its {CONTRACT}. {records.remedy(whole_id)}") from None
    documents = None
    if index_id := split_id(whole_id)[1]:
        if (index := records.stored_index(backend, index_id)) is None:
            raise records.damaged_index(backend, index_id, "is missing")
        documents = len(index[1].files)
    return Pushed(whole_id, manifest, contract, documents, backend.written(part.manifest_key))


def lines(found: Sequence[Pushed]) -> list[str]:
    rows = [
        (
            pushed.id,
            f"{pushed.time.astimezone(UTC):%Y-%m-%dT%H:%MZ}",
            pushed.manifest.source.model or f"folder:{pushed.manifest.source.weights_sha256[:12]}",
            f"{pushed.manifest.target}/{pushed.manifest.precision}",
            _contract(pushed),
            _gate(pushed.manifest),
            "" if pushed.documents is None else f"documents: {pushed.documents}",
        )
        for pushed in found
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _flat(contract: BundleContract) -> dict[str, Any]:
    return {f"{name}.{key}": v for name, keys in contract.all_keys().items() for key, v in keys.items()}


def _contract(pushed: Pushed) -> str:
    """A bundle keeps no name for its contract, so this is the nearest preset and the keys that differ."""
    try:
        built = parse_stored_contract(pushed.contract, CONTRACT)
    except BadInputError:
        return "unreadable"
    stored = _flat(built)

    def differing(other: BundleContract) -> list[str]:
        return [key for key, value in _flat(other).items() if value != stored[key]]

    presets = {name: load_preset(name) for name in PRESETS}
    name = min(presets, key=lambda name: len(differing(as_built(presets[name], built))))
    keys = [key for key in differing(presets[name]) if key not in _BOOKKEEPING]
    # The threshold decides what is answered, so it is never among those left out.
    words = [f"min_confidence={stored[_THRESHOLD]:g}"] if _THRESHOLD in keys else []
    others = [key.partition(".")[2] for key in keys if key != _THRESHOLD]
    words += others[:_KEYS_NAMED] + ["..."] * (len(others) > _KEYS_NAMED)
    return f"{name}+{','.join(words)}:{pushed.manifest.files[CONTRACT][:8]}" if words else name


def _gate(manifest: Manifest) -> str:
    if (result := manifest.accuracy) is None:
        return "no gate"
    return (
        f"gate passed: F1 {result.int8_f1:.1f} against FP32's {result.fp32_f1:.1f}, "
        f"loss limit {result.max_loss:.1f}, {result.questions} questions"
    )
