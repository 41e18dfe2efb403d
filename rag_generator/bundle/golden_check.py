"""Holds the engines to the logits and scores that they gave when their bundle was built."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rag_generator.bundle.golden_results import LogitsCase
from rag_generator.bundle.loading import Bundle
from rag_generator.bundle.manifest import GOLDEN, GOLDEN_LOGITS, REMEDY
from rag_generator.engines.interface import Engine, Logits, Pair, Reranker, Step
from rag_generator.engines.runtimes import RUNTIMES
from rag_generator.errors import BundleError, EngineError
from rag_generator.hashing import hash_bytes

# The largest `deviation` that another platform may show. INT8 needs more room, because a last bit that
# moves an activation across a rounding boundary becomes a whole quantization step.
TOLERANCE = {"fp32": 0.001, "int8": 0.15}


@dataclass(frozen=True, slots=True)
class GoldenVerdict:
    digest: str  # of the logits or scores that this machine gave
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

    changes = _platform_changes(bundle.golden.platform, RUNTIMES[bundle.manifest.target].platform_facts())
    apart = deviation(logits, bundle.golden_logits)
    return GoldenVerdict(digest, _other_bits(bundle, "logits", failed, apart, changes, require_same_bits))


def check_golden_scores(
    bundle: Bundle, reranker: Reranker | None, require_same_bits: bool
) -> GoldenVerdict | None:
    """As `check_golden_logits`, for what `open_reranker` gave. None for a bundle with no reranker."""
    if bundle.reranker is None or reranker is None:
        return None
    golden, failed = bundle.reranker.golden, f"The reranker's golden scores in {bundle.folder / GOLDEN} fail"
    pairs = [Pair(np.array(case.token_ids, np.int32), case.question_length) for case in golden.scores]
    try:
        scores = np.array([reranker.score(pairs)], np.float32)
    except EngineError as error:
        raise BundleError(f"{failed}: the reranker did not run ({error}). {REMEDY}") from None
    recorded = np.array([[case.score for case in golden.scores]], np.float32)
    digest = hash_bytes(logits_bytes(scores))
    if digest == hash_bytes(logits_bytes(recorded)):
        return GoldenVerdict(digest, None)
    changes = _platform_changes(golden.platform, RUNTIMES["cpu"].platform_facts())
    apart = deviation(scores, recorded, least_spread=1.0)
    return GoldenVerdict(digest, _other_bits(bundle, "scores", failed, apart, changes, require_same_bits))


def _other_bits(
    bundle: Bundle, results: str, failed: str, apart: float, changes: str, require_same_bits: bool
) -> str:
    """The warning for results that are not the recorded bits, unless they must not be served at all."""
    tolerance = TOLERANCE[bundle.manifest.precision]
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
    return (
        f"This platform gives other bits than the one that recorded the golden {results} ({changes}). They "
        f"deviate by {apart:.2g}, within the {tolerance} allowed, but a few answers may differ. {remedy}"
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
