"""Holds an engine to the logits that it gave when its bundle was built."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from generator.bundle.golden_results import LogitsCase
from generator.bundle.loading import Bundle
from generator.bundle.manifest import GOLDEN_LOGITS, REMEDY
from generator.engines.interface import Engine, Logits, Step
from generator.engines.runtimes import RUNTIMES
from generator.errors import BundleError, EngineError
from generator.hashing import hash_bytes

# The largest `deviation` that another platform may show. INT8 needs more room, because a last bit that
# moves an activation across a rounding boundary becomes a whole quantization step.
TOLERANCE = {"fp32": 0.001, "int8": 0.15}


@dataclass(frozen=True, slots=True)
class GoldenVerdict:
    digest: str  # of the logits that this machine gave
    warning: str | None  # set when they are near the recorded ones, but not the same bits


def check_golden_logits(bundle: Bundle, engine: Engine, require_same_bits: bool) -> GoldenVerdict:
    """Raises BundleError unless the bits are the same or, on another platform, within the tolerance."""
    failed = f"The golden logits in {bundle.folder / GOLDEN_LOGITS} fail"
    try:
        logits = run_cases(engine, bundle.golden.logits.cases)
    except EngineError as error:
        raise BundleError(f"{failed}: the engines did not run ({error}). {REMEDY}") from None
    digest = hash_bytes(logits_bytes(logits))
    if digest == bundle.golden.logits.digest:
        return GoldenVerdict(digest, None)

    apart, tolerance = deviation(logits, bundle.golden_logits), TOLERANCE[bundle.manifest.precision]
    changes = _platform_changes(bundle.golden.platform, RUNTIMES[bundle.manifest.target].platform_facts())
    if not changes:
        raise BundleError(
            f"{failed}: on the platform that recorded them the engines give other bits "
            f"(deviation {apart:.2g}). Serve with triton-rag-pipeline {bundle.golden.product_version}, which "
            "built the bundle, or write a new one with `rag-pipeline build --force`."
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
        f"This platform gives other bits than the one that recorded the golden logits ({changes}). They "
        f"deviate by {apart:.2g}, within the {tolerance} allowed, but a few answers may differ. {remedy}",
    )


def run_cases(engine: Engine, cases: Sequence[LogitsCase]) -> Logits:
    """[steps of all cases, vocab]. Uses no search, so that a better one never stops an old bundle."""
    rows = []
    for case in cases:
        (encoded,) = engine.encode([np.array(case.input_ids, np.int32)])
        if isinstance(encoded, EngineError):
            raise encoded
        cache = None
        for token in [engine.shape.start_token_id, *case.output_ids[:-1]]:
            (decoded,) = engine.step(
                [Step(encoded, cache, np.array([token], np.int32), np.zeros(1, np.int32))]
            )
            if isinstance(decoded, EngineError):
                raise decoded
            cache = decoded.cache
            rows.append(decoded.logits[0])
    return np.stack(rows)


def logits_bytes(logits: Logits) -> bytes:
    return logits.astype("<f4").tobytes()


def deviation(logits: Logits, recorded: Logits) -> float:
    """The worst step's root-mean-square difference, as a share of the spread of its recorded logits."""
    with np.errstate(all="ignore"):
        difference = np.sqrt(np.mean(np.square(logits.astype(np.float64) - recorded), axis=1))
        return float(np.max(difference / recorded.std(axis=1)))


def _platform_changes(recorded: dict[str, str], here: dict[str, str]) -> str:
    return "; ".join(
        f"{key} was {value!r} and is {here.get(key)!r}"
        for key, value in recorded.items()
        if here.get(key) != value
    )
