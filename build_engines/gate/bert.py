"""The reranker's gate: how far INT8's scores lie from FP32's, and whether that is too far."""

from collections.abc import Sequence

import numpy as np

from rag_generator.bundle.manifest import RerankerAccuracy
from rag_generator.errors import BundleError

# The largest error, in hundredths of the spread of FP32's scores. The default reranker's is under 2.
ALLOWANCE = 10.0
_LEAST_SPREAD = 1.0  # scores are log-odds, so an error far below 1 tells nothing, however alike they are

Scores = Sequence[Sequence[float]]  # of each question's passages


def measure(fp32: Scores, int8: Scores, max_loss: float | None) -> RerankerAccuracy:
    """`max_loss` counts answers, and an error does not, so it may widen the allowance, never narrow it."""
    before, after = np.concatenate(fp32), np.concatenate(int8)
    same_best = [np.argmax(first) == np.argmax(second) for first, second in zip(fp32, int8, strict=True)]
    spread = float(before.std())
    return RerankerAccuracy(
        questions=len(fp32),
        pairs=len(before),
        same_best=round(float(np.mean(same_best)), 4),
        spread=round(spread, 3),
        error=round(float(np.sqrt(np.mean(np.square(after - before)))), 3),
        max_error=round(max(ALLOWANCE, max_loss or 0) / 100 * max(spread, _LEAST_SPREAD), 3),
    )


def summary(accuracy: RerankerAccuracy) -> str:
    return (
        f"The reranker on {accuracy.pairs} pairs: INT8's scores are {accuracy.error:.2f} from FP32's "
        f"(limit {accuracy.max_error:.2f}); the same best passage on {accuracy.same_best:.0%}."
    )


def enforce(accuracy: RerankerAccuracy) -> None:
    if accuracy.error > accuracy.max_error:
        raise BundleError(
            f"The reranker's accuracy gate failed: its INT8 scores are {accuracy.error:g} from FP32's, past "
            f"the limit of {accuracy.max_error:g}, so nothing was replaced. Calibrate on questions like "
            "yours with --calibration, build with --precision fp32, or allow more with a --max-loss above "
            f"{ALLOWANCE:g}."
        )
