"""Where a bundle's confidence weights come from: shipped, fitted on --eval, or a refusal."""

import re
from dataclasses import replace

import numpy as np
import pytest

from build_engines.build import BuildOptions, build
from build_engines.recording.confidence_fit import shipped_fits
from build_engines.reporter import Notes
from rag_evaluation.fitting import Fit
from rag_generator.answering.confidence import logistic
from rag_generator.bundle.contract import FEATURES
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import BadInputError, BundleError
from rag_pipeline import Reader
from rag_pipeline.verification import verify_repository
from tests.support.building import as_fp32, write_contract
from tests.support.question_files import write_questions
from tests.support.tiny_models import write_tiny_t5

FITTED = '[confidence]\nfit = "auto"\nkeep_right = 0.5\n'
QUESTIONS = [f"Who is {n}?" for n in range(32)]
PASSAGES = [[f"It is {n * 7919}."] for n in range(32)]


def test_a_fit_finds_the_weights_that_made_the_data_and_keeps_the_share_asked_for():
    random, truth = np.random.default_rng(0), [0.5, 1.0, -2.0]
    features = np.column_stack([np.ones(5000), random.normal(size=(5000, 2))])
    right = random.random(5000) < 1 / (1 + np.exp(-features @ truth))
    fit = Fit.of(features, right, [0, 0, 0])
    assert fit.weights == pytest.approx(truth, abs=0.12)
    kept = [logistic(fit.weights, row) >= fit.threshold(0.89) for row in features[right]]
    assert np.mean(kept) == pytest.approx(0.89, abs=0.01)


def test_a_few_separable_answers_stay_near_the_prior():
    fit = Fit.of([[1, 30 * (n - 4.5), 0] for n in range(10)], [n > 4 for n in range(10)], [0, 0.1, 0.7])
    assert 0.1 < fit.weights[1] < 1
    assert fit.weights[2] == 0.7


def test_the_shipped_fits_suit_the_features():
    assert [len(fit.weights) for fit in shipped_fits().values()] == [len(FEATURES)] * 2


@pytest.fixture(scope="module")
def labelled(first, tmp_path_factory):
    """A random model is right only by decree: its surer answers become the labels."""
    with Reader(first.out) as reader:
        answers = reader.ask_many(QUESTIONS, PASSAGES)
    least = np.median([answer.confidence for answer in answers])
    rows = [
        {"question": question, "context": context, "answers": [one.text_output] * int(one.confidence > least)}
        for question, context, one in zip(QUESTIONS, PASSAGES, answers, strict=True)
    ]
    return write_questions(tmp_path_factory.mktemp("labelled") / "labelled.jsonl", rows)


@pytest.fixture
def fitted(first, labelled, tmp_path):
    contract = write_contract(tmp_path / "contract.toml", FITTED)
    return replace(first, out=tmp_path / "out", contract=contract, evaluation=labelled, max_loss=100)


def test_another_checkpoint_is_fitted_on_eval_and_its_stored_contract_builds_it_again(fitted, tmp_path):
    notes = Notes()
    bundle_id = build(fitted, reporter=notes)
    assert any(re.search(r"fitted on 1\d right and 1\d wrong", note) for note in notes.notes)
    with Reader(fitted.out) as reader:
        assert 8 <= sum(a.method == "low_confidence" for a in reader.ask_many(QUESTIONS, PASSAGES)) <= 26
    assert verify_repository(fitted.out, fitted.contract, notes).bundle_id == bundle_id
    with pytest.raises(BundleError, match=r"confidence\.weights is \[.+\] in the bundle and \[\]"):
        verify_repository(fitted.out, write_contract(tmp_path / "plain.toml"), notes)

    stored = replace(fitted, out=tmp_path / "again", contract=str(fitted.out / BUNDLE_PATH / "contract.toml"))
    assert build(stored) == bundle_id
    with pytest.raises(BadInputError, match="fitted for another model"):
        build(replace(stored, model=str(write_tiny_t5(tmp_path / "other", seed=1))))


def test_fp32_is_fitted_too_and_a_given_threshold_stands(fitted, labelled, tmp_path):
    contract = write_contract(tmp_path / "given.toml", FITTED + "[acceptance]\nmin_confidence = 0.125\n")
    build(replace(as_fp32(fitted, max_loss=None, contract=contract), evaluation=labelled))
    stored = open_bundle(fitted.out / BUNDLE_PATH).contract
    assert (len(stored.confidence.weights), stored.acceptance.min_confidence) == (len(FEATURES), 0.125)


def test_with_nothing_to_fit_on_the_build_refuses_before_it_calibrates(first, tmp_path):
    notes = Notes()
    with pytest.raises(BadInputError, match=r"shipped only for .* there are 0\. Give --eval"):
        build(BuildOptions(tmp_path / "out", first.model, contract="grounded"), reporter=notes)
    assert not any("Calibrating" in note for note in notes.notes)


def test_answers_of_one_kind_cannot_be_fitted(fitted, tmp_path):
    rows = [{"question": q, "context": p, "answers": []} for q, p in zip(QUESTIONS, PASSAGES, strict=True)]
    with pytest.raises(BadInputError, match=r"\b0 right and 3\d wrong"):
        build(replace(fitted, evaluation=write_questions(tmp_path / "none.jsonl", rows)))
