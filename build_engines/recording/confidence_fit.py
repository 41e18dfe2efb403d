"""Fills in a contract's confidence weights and threshold: the shipped ones, or fitted ones."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import resources
from itertools import starmap

from build_engines.reporter import Reporter
from rag_evaluation.fitting import LEAST_OF_A_KIND, Fit, Sample, has_both_kinds
from rag_evaluation.judging import is_right
from rag_evaluation.questions import Question
from rag_generator.answering.answer import finding_of
from rag_generator.answering.confidence import features
from rag_generator.bundle.contract import WEIGHT_KEYS, BundleContract
from rag_generator.decoding.generation import Generation
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_json

_LEAST_LABELLED, _ADVISED = 20, 200
_REMEDY = f"Give --eval {_ADVISED} or more questions with answers, some of them unanswerable (answers = [])"


def fitted_for(contract: BundleContract, t5_sha256: str, reranker_sha256: str | None) -> str:
    """Names all that the features depend on. Precision and target hardly move them, and are left out."""
    prompt, section = contract.prompt, contract.confidence
    settings = [prompt.template, prompt.tidy_question, section.refusal]
    if contract.generation.answer_types:
        settings += [prompt.yes_no_template, section.yes_no_refusal]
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
                "keep_right = 0.87."
            )
        return False
    if section.fit == "auto" and key in shipped_fits():
        return False
    if len(labelled) < _LEAST_LABELLED:
        raise BadInputError(
            f"The confidence must be fitted. That takes at least {_LEAST_LABELLED} labelled questions with "
            f'passages, and there are {len(labelled)}. {_REMEDY}, or set fit = "off" for an uncalibrated '
            "confidence."
        )
    return True


def sample_of(question: Question, generation: Generation) -> Sample | None:
    found = finding_of(generation)
    if not (text := found.choice.answer):
        return None
    right = is_right(question, text, found.quote.words if found.quote else "")
    return Sample(found.answer_type, features(generation, found), right)


def fit_on(
    written: Mapping[Question, Generation], contract: BundleContract, are_own: bool, reporter: Reporter
) -> Fit | None:
    """`are_own` where the questions are the project's. None if those cannot tell right from wrong."""
    samples = list(filter(None, starmap(sample_of, written.items())))
    right = sum(sample.is_right for sample in samples)
    counted = f"{right} right and {len(samples) - right} wrong answers"
    counted += " to the built-in questions" * are_own
    if not has_both_kinds(samples):
        problem = f"The confidence cannot be fitted on {counted}; it takes {LEAST_OF_A_KIND} of each."
        if not are_own:
            raise BadInputError(f"{problem} {_REMEDY}.")
        reporter.note(f"Warning: {problem} So it is not calibrated, and withholds nothing. {_REMEDY}.")
        return None
    reporter.note(f"The confidence was fitted on {counted}.")
    if are_own or len(samples) < _ADVISED or all(question.answers for question in written):
        reporter.note(f"Warning: such a fit may be too sure of itself. {_REMEDY}.")
    usual = next(iter(shipped_fits().values()))
    fit = Fit.of(
        samples, usual.weights if contract.generation.answer_types else {"phrase": usual.weights["phrase"]}
    )
    # The built-in questions are so easy that a threshold from their answers would withhold most real ones.
    return replace(fit, right_quantiles=usual.right_quantiles) if are_own else fit


def with_fit(contract: BundleContract, fit: Fit | None, key: str) -> BundleContract:
    """As a bundle stores it. It asks for no more fitting, so a build from it gives the same bundle."""
    keep_right, least = contract.confidence.keep_right, contract.acceptance.min_confidence
    if fit is None:
        return _with(contract, {}, "", least)
    return _with(contract, fit.weights, key, least or (fit.threshold(keep_right) if keep_right else 0.0))


def as_built(wanted: BundleContract, built: BundleContract) -> BundleContract:
    """`wanted`, with what a build would fill in taken from `built`, so that the two can be compared."""
    if wanted.confidence.fit == "off":
        return wanted
    least = wanted.acceptance.min_confidence
    if wanted.confidence.keep_right and not least:
        least = built.acceptance.min_confidence
    return _with(wanted, built.confidence.weights_by_type, built.confidence.fitted_for, least)


def _with(
    contract: BundleContract, weights: dict[str, list[float]], key: str, least: float
) -> BundleContract:
    filled: dict[str, object] = {"fit": "off", "keep_right": 0.0, "fitted_for": key}
    filled |= {WEIGHT_KEYS[name]: values for name, values in weights.items()}
    return contract.model_copy(
        update={
            "confidence": contract.confidence.model_copy(update=filled),
            "acceptance": contract.acceptance.model_copy(update={"min_confidence": least}),
        }
    )
