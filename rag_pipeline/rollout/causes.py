"""Names why two servers differ, from what each says of itself.

A cause is named only where it is not a mere consequence of another: new weights bring new calibration
statistics with them, and the cause is still `weights` alone.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from rag_generator.bundle.manifest import (
    CALIBRATION_CACHE,
    CONTRACT,
    GOLDEN,
    GOLDEN_LOGITS,
    RERANKER,
    RERANKER_TOKENIZER,
    TIMING_CACHE,
    TOKENIZER,
)
from rag_generator.version import DISTRIBUTION
from rag_pipeline.rollout.description import Description, Manifest

# Each cause, and how to undo it where it was not meant.
CAUSES = {
    "weights": "Build from blue's checkpoint, with --model and --revision.",
    "reranker": "Build with the reranker of blue's contract, or with none if blue has none.",
    "precision": "Build with blue's --precision, and with the release that built blue.",
    "calibration": "Build with --calibration-cache and the calibration.cache of blue's bundle.",
    "timing_cache": "Build with --timing-cache and the timing.cache of blue's bundle.",
    "tokenizer": "Put the tokenizer.json of blue's bundle beside the weights, and build again.",
    "contract": "Build with --contract and the contract.toml of blue's bundle.",
    "versions": "Build and serve with blue's image or lock file.",
    "platform": "Serve on the same target, and the same class of CPU or GPU, as blue.",
    "environment": "Give these variables the same values in both slots.",
}
_HARDWARE = ("cpu_class", "gpu", "compute_capability")  # the other platform facts are versions
_NOT_ENGINES = (CALIBRATION_CACHE, CONTRACT, GOLDEN, GOLDEN_LOGITS, TIMING_CACHE, TOKENIZER)


@dataclass(frozen=True, slots=True)
class Fact:
    topic: str  # one of CAUSES, or "bundle" or "settings"
    name: str
    blue: str | None  # None: not set, or not reported
    green: str | None
    is_cause: bool = False


def compare_facts(blue: Description, green: Description) -> list[Fact]:
    """Every fact of both slots, side by side."""
    facts = [*_model_facts(blue.manifest, green.manifest), *_reranker_facts(blue.manifest, green.manifest)]
    facts += _contract_facts(blue, green, facts)
    facts += _calibration_facts(blue.manifest, green.manifest, facts)
    facts += _build_facts(blue.manifest, green.manifest, facts)
    facts += _runtime_facts(blue, green)
    order = ["bundle", *CAUSES, "settings"]
    return sorted(facts, key=lambda fact: order.index(fact.topic))


def causes_of(facts: Sequence[Fact]) -> list[str]:
    return [cause for cause in CAUSES if any(fact.is_cause and fact.topic == cause for fact in facts)]


def _model_facts(blue: Manifest, green: Manifest) -> Iterator[Fact]:
    yield _fact("bundle", "id", blue.bundle_id, green.bundle_id, counts=False)
    # The same weights may come from the hub or from a folder.
    yield _fact("weights", "model", blue.source.model, green.source.model, counts=False)
    yield _fact("weights", "revision", blue.source.revision, green.source.revision, counts=False)
    yield _fact("weights", "SHA-256", blue.source.weights_sha256, green.source.weights_sha256)
    yield _fact("precision", "precision", blue.precision, green.precision)
    yield _fact("platform", "target", blue.target, green.target)
    yield _fact("tokenizer", "SHA-256", blue.files.get(TOKENIZER), green.files.get(TOKENIZER))


def _reranker_facts(blue: Manifest, green: Manifest) -> Iterator[Fact]:
    ours, theirs = (slot.reranker.model_dump() if slot.reranker else {} for slot in (blue, green))
    if not (ours or theirs):
        return
    same = ours.get("weights_sha256") == theirs.get("weights_sha256")
    yield _fact("reranker", "model", ours.get("model"), theirs.get("model"), counts=not same)
    yield _fact("reranker", "revision", ours.get("revision"), theirs.get("revision"), counts=False)
    yield _fact("reranker", "SHA-256", ours.get("weights_sha256"), theirs.get("weights_sha256"))
    tokenizers = blue.files.get(RERANKER_TOKENIZER), green.files.get(RERANKER_TOKENIZER)
    yield _fact("reranker", "tokenizer SHA-256", *tokenizers, counts=same)
    # Its statistics follow from its weights and tokenizer, and from the calibration questions.
    data = {slot.calibration and slot.calibration.data_sha256 for slot in (blue, green)}
    statistics = ours.get("statistics_sha256"), theirs.get("statistics_sha256")
    unexplained = same and len(set(tokenizers)) == 1 and len(data) == 1
    yield _fact("calibration", "reranker's statistics SHA-256", *statistics, counts=unexplained)


def _contract_facts(blue: Description, green: Description, known: Sequence[Fact]) -> Iterator[Fact]:
    ours, theirs = (
        {name: json.dumps(value, ensure_ascii=False) for name, value in slot.contract_values.items()}
        for slot in (blue, green)
    )
    for fact in _facts("contract", ours, theirs):
        follows = fact.name == "reading.reranker" and "reranker" in causes_of(known)
        yield replace(fact, is_cause=False) if follows else fact


def _calibration_facts(blue: Manifest, green: Manifest, known: Sequence[Fact]) -> Iterator[Fact]:
    ours, theirs = (slot.calibration.model_dump() if slot.calibration else {} for slot in (blue, green))
    moved = bool(ours and theirs) and ours["statistics_sha256"] != theirs["statistics_sha256"]
    other_data = moved and ours["data_sha256"] != theirs["data_sha256"]
    # Statistics also follow from the weights, and from the prompts and lengths that these two give.
    explained = bool({"weights", "tokenizer", "contract"}.intersection(causes_of(known)))
    for key, name, counts in (
        ("questions", "questions", other_data),
        ("data_sha256", "data SHA-256", other_data),
        ("statistics_sha256", "statistics SHA-256", moved and not explained and not other_data),
    ):
        yield _fact("calibration", name, ours.get(key), theirs.get(key), counts)


def _build_facts(blue: Manifest, green: Manifest, known: Sequence[Fact]) -> Iterator[Fact]:
    """How the engines were made, which matters only if their bytes differ and nothing else says why."""
    same_kind = (blue.target, blue.precision) == (green.target, green.precision)
    rebuilt = same_kind and _engines(blue) != _engines(green)
    same_inputs = not any(
        fact.blue != fact.green
        and (
            fact.topic == "calibration" or (fact.is_cause and fact.topic == "weights") or _sizes_engines(fact)
        )
        for fact in known
    )
    unexplained = rebuilt and same_inputs
    timing = blue.files.get(TIMING_CACHE), green.files.get(TIMING_CACHE)
    yield _fact("timing_cache", "SHA-256", *timing, counts=unexplained)
    yield from _facts("precision", blue.recipe, green.recipe, "recipe: {}", counts=rebuilt)
    builders = ({DISTRIBUTION: slot.product_version, **slot.libraries} for slot in (blue, green))
    yield from _facts("versions", next(builders), next(builders), "{} at the build", counts=unexplained)


def _sizes_engines(fact: Fact) -> bool:
    return fact.name in ("limits.max_input_tokens", "limits.max_output_tokens", "limits.max_beam_width")


def _engines(manifest: Manifest) -> dict[str, str]:
    """The T5's."""
    return {
        name: digest
        for name, digest in manifest.files.items()
        if name not in _NOT_ENGINES and not name.startswith(f"{RERANKER}/")
    }


def _runtime_facts(blue: Description, green: Description) -> Iterator[Fact]:
    ours, theirs = blue.runtime, green.runtime
    yield _fact("bundle", "golden logits at load", ours.golden_digest, theirs.golden_digest, counts=False)
    yield _fact("versions", DISTRIBUTION, ours.product_version, theirs.product_version)
    for name in ours.platform | theirs.platform:
        topic = "platform" if name in _HARDWARE else "versions"
        shared = name in ours.platform and name in theirs.platform
        yield _fact(topic, name, ours.platform.get(name), theirs.platform.get(name), counts=shared)
    yield from _facts("versions", ours.libraries, theirs.libraries)
    yield from _facts("environment", ours.environment, theirs.environment)
    yield from _facts("settings", ours.settings, theirs.settings, counts=False)


def _facts(
    topic: str,
    blue: Mapping[str, object],
    green: Mapping[str, object],
    label: str = "{}",
    counts: bool = True,
) -> Iterator[Fact]:
    for key in {**blue, **green}:
        # A key that only one release knows is a difference of versions, which is named already.
        shared = key in blue and key in green
        yield _fact(topic, label.format(key), blue.get(key), green.get(key), counts and shared)


def _fact(topic: str, name: str, blue: object, green: object, counts: bool = True) -> Fact:
    ours, theirs = (None if value is None else str(value) for value in (blue, green))
    return Fact(topic, name, ours, theirs, counts and ours != theirs)
