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
    TIMING_CACHE,
    TOKENIZER,
)
from rag_generator.version import DISTRIBUTION
from rag_pipeline.rollout.description import Description, ReportedComponent

# Each cause, and how to undo it where it was not meant.
CAUSES = {
    "weights": "Build from blue's checkpoint, with --model and --revision.",
    "reranker": "Build with the reranker of blue's contract, or with none if blue has none.",
    "precision": "Build with blue's --precision, and with the release that built blue.",
    "calibration": "Build with --calibration-cache and the calibration.cache of blue's bundle.",
    "timing_cache": "Build with --timing-cache and the timing.cache of blue's bundle.",
    "tokenizer": "Put the tokenizer.json of blue's bundle beside the weights, and build again.",
    "contract": "Build with --contract and the contract.toml of blue's bundle.",
    "documents": "Pull blue's id, or index blue's files again.",
    "versions": "Build and serve with blue's image or lock file.",
    "platform": "Serve on the same target, and the same class of CPU or GPU, as blue.",
    "environment": "Give these variables the same values in both slots.",
}
_MAIN = "weights"  # the component that every bundle has, whose facts need no owner in their names
_HARDWARE = ("cpu_class", "gpu", "compute_capability")  # the other platform facts are versions
_ENGINE_SIZES = ("limits.max_input_tokens", "limits.max_output_tokens", "limits.max_beam_width")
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
    facts = [*_identity_facts(blue, green), *_component_facts(blue, green)]
    facts += _contract_facts(blue, green, facts)
    facts += _calibration_facts(blue, green, facts)
    facts += _build_facts(blue, green, facts)
    facts += _runtime_facts(blue, green)
    order = ["bundle", *CAUSES, "settings"]
    return sorted(facts, key=lambda fact: order.index(fact.topic))


def interface_fact(blue_lacks: Sequence[str], green_lacks: Sequence[str]) -> Fact:
    """Callers lose nothing by a tensor that is new, so only one that green has lost is a cause."""
    shown = (", ".join(names) or None for names in (blue_lacks, green_lacks))
    return _fact(
        "versions",
        "tensors that it lacks",
        next(shown),
        next(shown),
        counts=not set(green_lacks) <= set(blue_lacks),
    )


def causes_of(facts: Sequence[Fact]) -> list[str]:
    return [cause for cause in CAUSES if any(fact.is_cause and fact.topic == cause for fact in facts)]


def _identity_facts(blue: Description, green: Description) -> Iterator[Fact]:
    ours, theirs = blue.manifest, green.manifest
    yield _fact("bundle", "id", ours.bundle_id, theirs.bundle_id, counts=False)
    yield _fact("precision", "precision", ours.precision, theirs.precision)
    yield _fact("platform", "target", ours.target, theirs.target)
    if blue.index or green.index:
        yield _fact("documents", "index id", blue.index_id, green.index_id)


def _component_facts(blue: Description, green: Description) -> Iterator[Fact]:
    for cause in blue.components | green.components:
        ours, theirs = (
            slot.components[cause].origin.model_dump() if cause in slot.components else {}
            for slot in (blue, green)
        )
        weights = _fact(cause, "SHA-256", ours.get("weights_sha256"), theirs.get("weights_sha256"))
        # The same weights may come from the hub or from a folder.
        yield _fact(cause, "model", ours.get("model"), theirs.get("model"), counts=weights.is_cause)
        yield _fact(cause, "revision", ours.get("revision"), theirs.get("revision"), counts=False)
        yield weights
    for cause, one, other in _in_both(blue, green):
        topic, name = ("tokenizer", "SHA-256") if cause == _MAIN else (cause, "tokenizer SHA-256")
        yield _fact(topic, name, one.files.get(TOKENIZER), other.files.get(TOKENIZER))


def _in_both(blue: Description, green: Description) -> list[tuple[str, ReportedComponent, ReportedComponent]]:
    theirs = green.components
    return [(cause, ours, theirs[cause]) for cause, ours in blue.components.items() if cause in theirs]


def _of(cause: str, name: str) -> str:
    return name if cause == _MAIN else f"{cause}'s {name}"


def _contract_facts(blue: Description, green: Description, known: Sequence[Fact]) -> Iterator[Fact]:
    ours, theirs = (
        {name: json.dumps(value, ensure_ascii=False) for name, value in slot.contract_values.items()}
        for slot in (blue, green)
    )
    for fact in _facts("contract", ours, theirs):
        names_a_changed_component = fact.name.removeprefix("reading.") in causes_of(known)
        yield replace(fact, is_cause=False) if names_a_changed_component else fact


def _calibration_facts(blue: Description, green: Description, known: Sequence[Fact]) -> Iterator[Fact]:
    ours, theirs = (
        slot.manifest.calibration.model_dump() if slot.manifest.calibration else {} for slot in (blue, green)
    )
    statistics = [
        _fact("calibration", _of(cause, "statistics SHA-256"), one.statistics_sha256, other.statistics_sha256)
        for cause, one, other in _in_both(blue, green)
    ]
    moved = bool(ours and theirs) and any(fact.is_cause for fact in statistics)
    other_data = moved and ours["data_sha256"] != theirs["data_sha256"]
    for key, name in (("questions", "questions"), ("data_sha256", "data SHA-256")):
        yield _fact("calibration", name, ours.get(key), theirs.get(key), counts=other_data)
    # Statistics also follow from the weights, and from the prompts and lengths that the rest give.
    explained = {*blue.components, *green.components, "tokenizer", "contract"}.intersection(causes_of(known))
    for fact in statistics:
        yield fact if moved and not explained and not other_data else replace(fact, is_cause=False)


def _build_facts(blue: Description, green: Description, known: Sequence[Fact]) -> Iterator[Fact]:
    """How the engines were made, which matters only if their bytes differ and nothing else says why."""
    ours, theirs = blue.manifest, green.manifest
    same_kind = (ours.target, ours.precision) == (theirs.target, theirs.precision)
    other_inputs = any(
        fact.blue != fact.green and (fact.topic == "calibration" or fact.name in _ENGINE_SIZES)
        for fact in known
    )
    unexplained = False
    for cause, one, other in _in_both(blue, green):
        rebuilt = same_kind and _engines(one) != _engines(other)
        unexplained |= rebuilt and not other_inputs and cause not in causes_of(known)
        yield from _facts("precision", one.recipe, other.recipe, _of(cause, "recipe: {}"), counts=rebuilt)
    timing = ours.files.get(TIMING_CACHE), theirs.files.get(TIMING_CACHE)
    yield _fact("timing_cache", "SHA-256", *timing, counts=unexplained)
    builders = ({DISTRIBUTION: slot.product_version, **slot.libraries} for slot in (ours, theirs))
    yield from _facts("versions", next(builders), next(builders), "{} at the build", counts=unexplained)


def _engines(component: ReportedComponent) -> dict[str, str]:
    return {name: digest for name, digest in component.files.items() if name not in _NOT_ENGINES}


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
