"""A line for each stored bundle, by which a person can tell it from the others."""

from collections.abc import Sequence
from datetime import UTC
from typing import Any

from build_engines.recording.confidence_fit import as_built
from build_engines.store.transfer import StoredBundle
from rag_generator.bundle.contract import PRESETS, BundleContract, load_preset, parse_stored_contract
from rag_generator.bundle.manifest import CONTRACT, Manifest
from rag_generator.errors import BadInputError

_KEYS_NAMED = 3


def lines(bundles: Sequence[StoredBundle]) -> list[str]:
    rows = [
        (
            bundle.manifest.bundle_id,
            f"{bundle.pushed.astimezone(UTC):%Y-%m-%dT%H:%MZ}",
            bundle.manifest.source.model or f"folder:{bundle.manifest.source.weights_sha256[:12]}",
            f"{bundle.manifest.target}/{bundle.manifest.precision}",
            _contract(bundle),
            _gate(bundle.manifest),
        )
        for bundle in bundles
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _flat(contract: BundleContract) -> dict[str, Any]:
    return {f"{name}.{key}": v for name, keys in contract.all_keys().items() for key, v in keys.items()}


def _contract(bundle: StoredBundle) -> str:
    """A bundle keeps no name for its contract, so this is the nearest preset and the keys that differ."""
    digest = bundle.manifest.files[CONTRACT][:8]
    try:
        built = parse_stored_contract(bundle.contract, CONTRACT)
    except BadInputError:
        return "unreadable"
    stored = _flat(built)
    changes = {
        name: [
            key for key, value in _flat(as_built(load_preset(name), built)).items() if value != stored[key]
        ]
        for name in PRESETS
    }
    name, keys = min(changes.items(), key=lambda item: len(item[1]))
    named = ",".join(key.partition(".")[2] for key in keys[:_KEYS_NAMED]) + ",..." * (len(keys) > _KEYS_NAMED)
    return f"{name}+{named}:{digest}" if keys else name


def _gate(manifest: Manifest) -> str:
    if (result := manifest.accuracy) is None:
        return "no gate"
    return (
        f"gate passed: F1 {result.int8_f1:.1f} against FP32's {result.fp32_f1:.1f}, "
        f"loss limit {result.max_loss:.1f}, {result.questions} questions"
    )
