"""Brings a reranker's logits to the default one's scale, which the selection and the confidence assume."""

import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from build_engines.calibration.bert import sample_pairs
from build_engines.checkpoint.bert import RerankerCheckpoint
from build_engines.graphs.bert import write_graph
from build_engines.graphs.exact import ExactBert
from build_engines.reporter import Reporter, counted
from build_engines.target import build_threads
from rag_evaluation.question_sets import default_questions
from rag_generator.bundle.manifest import ScoreScale
from rag_generator.engines.onnx.reranker import GraphReranker
from rag_generator.errors import BadInputError

# The default reranker's weights, and the mean and standard deviation of its `sample_scores`.
DEFAULT_WEIGHTS = "abd770c60458215d408aee426b339ec10eabd32b20622ab4f4c198dd138172b8"
DEFAULT_MEAN, DEFAULT_SPREAD = -5.25, 7.13
_CLEAR = 0.8  # by chance, fewer than one model in a thousand is right, or wrong, on this share of questions


def sample_scores(checkpoint: RerankerCheckpoint, reporter: Reporter) -> list[list[float]]:
    """Of the built-in questions, beside their own passages and last another's. The same on every CPU."""
    pairs = sample_pairs(default_questions("calibration"), checkpoint.tokenizer, "--calibration")
    with (
        reporter.bar("Measuring the reranker's scale", len(pairs)) as advance,
        tempfile.TemporaryDirectory(prefix="rag-pipeline-calibration-") as scratch,
    ):
        write_graph(checkpoint, Path(scratch), "fp32", ExactBert)
        with closing(GraphReranker(Path(scratch), build_threads())) as reranker:
            return [reranker.score(some) for some in counted(pairs, advance)]


def scale_of(checkpoint: RerankerCheckpoint, weights_sha256: str, reporter: Reporter) -> ScoreScale:
    if weights_sha256 == DEFAULT_WEIGHTS:
        return ScoreScale()
    scores = sample_scores(checkpoint, reporter)
    wrong = sum(statistics.fmean(own) < other for *own, other in scores)
    if wrong > _CLEAR * len(scores):
        raise BadInputError(
            f"The reranker ranks backwards: on {wrong} of {len(scores)} questions it prefers an unrelated "
            "passage to the one with the answer. If it has two labels, correct config.json's id2label; "
            "otherwise name a cross-encoder whose higher score means more relevant."
        )
    if (right := sum(statistics.fmean(own) > other for *own, other in scores)) <= _CLEAR * len(scores):
        reporter.note(
            f"Warning: the reranker finds the passage with the answer for only {right} of {len(scores)} easy "
            "English questions, so its scale cannot be measured. Its logits are used as they are."
        )
        return ScoreScale()
    every = [score for some in scores for score in some]
    gain = DEFAULT_SPREAD / statistics.pstdev(every)
    shift = DEFAULT_MEAN - gain * statistics.fmean(every)
    reporter.note(f"On the default reranker's scale, this one's score is {gain:.3g} × logit {shift:+.3g}.")
    return ScoreScale(gain=gain, shift=shift)
