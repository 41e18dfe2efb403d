"""Fills in a contract's confidence weights and threshold: the shipped ones, or ones fitted on --eval."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources

from build_engines.reporter import Reporter
from rag_evaluation.fitting import Fit
from rag_evaluation.questions import Question
from rag_evaluation.scoring import RIGHT_F1, token_f1
from rag_generator.answering.answer import finding_of
from rag_generator.answering.confidence import features
from rag_generator.bundle.contract import BundleContract
from rag_generator.decoding.generation import Generation
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_json

_LEAST_LABELLED, _LEAST_OF_A_KIND, _ADVISED = 20, 5, 200
_REMEDY = f"Give --eval {_ADVISED} or more questions with answers, some of them unanswerable (answers = [])"


def fitted_for(contract: BundleContract, t5_sha256: str, reranker_sha256: str | None) -> str:
    """Names all that the features depend on. Precision and target hardly move them, and are left out."""
    prompt = contract.prompt
    settings = [prompt.template, prompt.tidy_question, contract.confidence.refusal]
    return hash_json([t5_sha256, reranker_sha256, settings])[:16]


@cache
def shipped_fits() -> dict[str, Fit]:
    """By `fitted_for`."""
    text = (resources.files("build_engines.recording") / "confidence_fits.toml").read_text(encoding="utf-8")
    return {key: Fit(**fields) for key, fields in tomllib.loads(text).items()}


def needs_fitting(contract: BundleContract, key: str, labelled: Sequence[Question]) -> bool:
    """Whether the weights must come from `labelled`. Refuses now what would fail after minutes of work."""
    section = contract.confidence
    if section.fit == "off":
        if section.weights and section.fitted_for not in ("", key):
            raise BadInputError(
                "The contract's confidence.weights were fitted for another model, reranker or prompt. Remove "
                'weights, fitted_for and min_confidence, and set fit = "auto" and '
                "keep_right = 0.89."
            )
        return False
    if section.fit == "auto" and key in shipped_fits():
        return False
    if len(labelled) < _LEAST_LABELLED:
        reason = (
            "Confidence weights are shipped only for google/flan-t5-small and google/flan-t5-base with the "
            "`grounded` preset's prompt and reranker, so these must be fitted"
            if section.fit == "auto"
            else 'confidence.fit is "eval"'
        )
        raise BadInputError(
            f"{reason}. That takes at least {_LEAST_LABELLED} labelled questions with passages, and there "
            f'are {len(labelled)}. {_REMEDY}, or set fit = "off" for an uncalibrated confidence.'
        )
    return True


def fit_on(questions: Sequence[Question], generations: Sequence[Generation], reporter: Reporter) -> Fit:
    rows = [
        (features(one, found), bool(question.answers) and token_f1(text, question.answers or ()) >= RIGHT_F1)
        for question, one in zip(questions, generations, strict=True)
        if (text := (found := finding_of(one)).choice.answer)
    ]
    right = sum(is_right for _, is_right in rows)
    if min(right, len(rows) - right) < _LEAST_OF_A_KIND:
        raise BadInputError(
            f"The confidence cannot be fitted on {right} right and {len(rows) - right} wrong answers; it "
            f"takes {_LEAST_OF_A_KIND} of each. {_REMEDY}."
        )
    reporter.note(f"The confidence was fitted on {right} right and {len(rows) - right} wrong answers.")
    if len(rows) < _ADVISED or all(question.answers for question in questions):
        reporter.note(f"Warning: such a fit may be too sure of itself. {_REMEDY}.")
    prior = next(iter(shipped_fits().values())).weights
    return Fit.of([features for features, _ in rows], [is_right for _, is_right in rows], prior)


def with_fit(contract: BundleContract, fit: Fit, key: str) -> BundleContract:
    """As a bundle stores it. It asks for no more fitting, so a build from it gives the same bundle."""
    keep_right, least = contract.confidence.keep_right, contract.acceptance.min_confidence
    return _with(contract, fit.weights, key, least or (fit.threshold(keep_right) if keep_right else 0.0))


def as_built(wanted: BundleContract, built: BundleContract) -> BundleContract:
    """`wanted`, with what a build would fill in taken from `built`, so that the two can be compared."""
    if wanted.confidence.fit == "off" or not built.confidence.weights:
        return wanted
    least = wanted.acceptance.min_confidence
    if wanted.confidence.keep_right and not least:
        least = built.acceptance.min_confidence
    return _with(wanted, built.confidence.weights, built.confidence.fitted_for, least)


def _with(contract: BundleContract, weights: list[float], key: str, least: float) -> BundleContract:
    filled = {"fit": "off", "keep_right": 0.0, "weights": weights, "fitted_for": key}
    return contract.model_copy(
        update={
            "confidence": contract.confidence.model_copy(update=filled),
            "acceptance": contract.acceptance.model_copy(update={"min_confidence": least}),
        }
    )
