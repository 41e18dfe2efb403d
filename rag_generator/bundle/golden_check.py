"""Holds the engines to the logits and scores that they gave when their bundle was built."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rag_generator.bundle.components import StoredComponent
from rag_generator.bundle.golden_results import logits_bytes
from rag_generator.bundle.loading import Bundle
from rag_generator.bundle.manifest import REMEDY
from rag_generator.engines.interface import Logits
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BundleError, EngineError
from rag_generator.hashing import hash_bytes

# The largest `deviation` that another platform may show, by target and precision. INT8 on a CPU is exact, so
# it has none. In TensorRT, a last bit can move an activation by a whole quantization step.
TOLERANCE = {("cpu", "fp32"): 0.001, ("tensorrt", "fp32"): 0.001, ("tensorrt", "int8"): 0.15}


@dataclass(frozen=True, slots=True)
class GoldenVerdict:
    digest: str  # of the logits or scores that this machine gave
    warning: str | None  # set when they are near the recorded ones, but not the same bits


def check_golden(
    bundle: Bundle, component: StoredComponent, engine: Any, require_same_bits: bool
) -> GoldenVerdict:
    """Raises BundleError unless the bits are the same or, on another platform, within a tolerance."""
    failed = f"The {component.results} in {bundle.folder / component.golden_file} fail"
    try:
        found = component.run_golden(engine)
    except EngineError as error:
        raise BundleError(f"{failed}: the engines did not run ({error}). {REMEDY}") from None
    digest = hash_bytes(logits_bytes(found))
    if digest == hash_bytes(logits_bytes(component.golden)):
        return GoldenVerdict(digest, None)

    apart = deviation(found, component.golden, component.least_spread)
    changes = _platform_changes(component.platform, RUNTIMES[component.target].platform_facts())
    if not changes:
        raise BundleError(
            f"{failed}: on the platform that recorded them the engines give other bits "
            f"(deviation {apart:.2g}). Serve with triton-rag-pipeline {bundle.golden.product_version}, which "
            "built the bundle, or write a new one with `rag-pipeline build --force`."
        )
    if (tolerance := TOLERANCE.get((component.target, bundle.manifest.precision))) is None:
        raise BundleError(
            f"{failed}: INT8 gives the same bits on every CPU, and this platform gives other bits "
            f"(deviation {apart:.2g}; {changes}). Its processor or a library computes wrongly. Serve on "
            "another machine, or install the recorded versions."
        )
    remedy = "Serve on the recorded platform, or run `rag-pipeline build --force` on this one."
    if not apart <= tolerance:  # true for NaN too
        raise BundleError(
            f"{failed}: they deviate by {apart:.2g}, past the {tolerance} allowed on another platform "
            f"({changes}). {remedy}"
        )
    if require_same_bits:
        raise BundleError(
            f"{failed}: require_same_bits is set, and this platform gives other bits ({changes}). {remedy}"
        )
    return GoldenVerdict(
        digest,
        f"This platform gives other bits than the one that recorded the {component.results} ({changes}). "
        f"They deviate by {apart:.2g}, within the {tolerance} allowed, but a few answers may differ. "
        f"{remedy}",
    )


def deviation(logits: Logits, recorded: Logits, least_spread: float = 0.0) -> float:
    """The worst step's root-mean-square difference, as a share of the spread of its recorded logits."""
    with np.errstate(all="ignore"):
        difference = np.sqrt(np.mean(np.square(logits.astype(np.float64) - recorded), axis=1))
        return float(np.max(difference / np.maximum(recorded.std(axis=1), least_spread)))


def _platform_changes(recorded: dict[str, str], here: dict[str, str]) -> str:
    return "; ".join(
        f"{key} was {value!r} and is {here.get(key)!r}"
        for key, value in recorded.items()
        if here.get(key) != value
    )
