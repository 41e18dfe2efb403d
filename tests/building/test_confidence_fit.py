"""Where a bundle's confidence weights come from: shipped, fitted on --eval, or a refusal."""

import re
from dataclasses import replace

import numpy as np
import pytest

from build_engines.build import build
from build_engines.recording.confidence_fit import fit_on, shipped_fits
from build_engines.reporter import Notes
from rag_evaluation.fitting import Fit, Sample, regression
from rag_evaluation.question_sets import default_questions, without_answers
from rag_generator.answering.confidence import logistic
from rag_generator.bundle.contract import FEATURES, WEIGHT_KEYS
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.errors import BadInputError, BundleError
from rag_generator.request import Request
from rag_pipeline import Reader
from rag_pipeline.verification import verify_repository
from tests.support.building import as_fp32, write_contract
from tests.support.question_files import write_questions
from tests.support.tiny_models import write_tiny_t5
from tests.support.traffic import in_process

FITTED = '[confidence]\nfit = "auto"\nkeep_right = 0.5\n'
QUESTIONS = [f"Who is {n}?" for n in range(32)]
PASSAGES = [[f"It is {n * 7919}."] for n in range(32)]


def test_a_fit_finds_the_weights_that_made_the_data_and_keeps_the_share_asked_for():
    random, truth = np.random.default_rng(0), [0.5, 1.0, -2.0]
    features = np.column_stack([np.ones(5000), random.normal(size=(5000, 2))])
    right = random.random(5000) < 1 / (1 + np.exp(-features @ truth))
    fit = Fit.of([Sample("phrase", *row) for row in zip(features, right, strict=True)], {"phrase": [0, 0, 0]})
    assert fit.weights["phrase"] == pytest.approx(truth, abs=0.12)
    kept = [logistic(fit.weights["phrase"], row) >= fit.threshold(0.89) for row in features[right]]
    assert np.mean(kept) == pytest.approx(0.89, abs=0.01)


def test_a_few_separable_answers_stay_near_the_prior():
    weights = regression([Sample("phrase", [1, 30 * (n - 4.5), 0], n > 4) for n in range(10)], [0, 0.1, -0.7])
    assert 0.1 < weights[1] < 1
    assert weights[2] == -0.7


def test_an_unlikelier_text_never_looks_surer():
    samples = [Sample("phrase", [1, 0, 0, -n / 10], n % 40 > 15) for n in range(40)]
    assert regression(samples, [0, 0, 0, 0.3])[FEATURES.index("log_probability")] == 0


def test_each_type_is_fitted_on_its_own_answers_where_it_has_enough():
    shares = {"phrase": 8, "list": 2}
    samples = [Sample(name, [1], n % 10 < share) for name, share in shares.items() for n in range(50)]
    fit = Fit.of(samples, {name: [0] for name in (*shares, "yes_no")})
    sure = {name: logistic(weights, [1]) for name, weights in fit.weights.items()}
    assert sure == pytest.approx({"phrase": 0.8, "list": 0.2, "yes_no": 0.5}, abs=0.01)


def test_three_sizes_ship_weights_for_every_type():
    for fit in list(shipped_fits().values())[:3]:
        assert {name: len(one) for name, one in fit.weights.items()} == dict.fromkeys(
            WEIGHT_KEYS, len(FEATURES)
        )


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


def test_a_model_that_gets_no_built_in_question_right_is_called_uncalibrated(fitted):
    notes = Notes()
    build(replace(fitted, evaluation=None), reporter=notes)
    assert any(re.search(r"to the built-in questions.* not calibrated", note) for note in notes.notes)
    assert open_bundle(fitted.out / BUNDLE_PATH).contract.confidence.weights == []
    assert verify_repository(fitted.out, fitted.contract, notes)


def test_with_no_eval_the_built_in_questions_and_their_misses_are_fitted_on(grounded_repository):
    own = default_questions("evaluation")[:60]
    questions, notes = [*own, *without_answers(own)], Notes()
    with in_process(grounded_repository) as service:
        jobs = service.run(Request(one.question, one.context) for one in questions)
        written = {one: job.generation for one, job in zip(questions, jobs, strict=True)}
    assert fit_on(written, service.contract, True, notes).threshold(0.87) == pytest.approx(0.5, abs=0.05)
    assert re.search(r"fitted on \d\d right and \d\d wrong answers to the built-in questions", notes.notes[0])


def test_too_few_questions_are_refused_before_the_build_calibrates(fitted, tmp_path):
    rows, notes = [{"question": "Who?", "context": ["Ada."], "answers": ["Ada"]}], Notes()
    with pytest.raises(BadInputError, match=r"there are 1\. Give --eval"):
        build(replace(fitted, evaluation=write_questions(tmp_path / "one.jsonl", rows)), reporter=notes)
    assert not any("Calibrating" in note for note in notes.notes)


def test_answers_of_one_kind_cannot_be_fitted(fitted, tmp_path):
    rows = [{"question": q, "context": p, "answers": []} for q, p in zip(QUESTIONS, PASSAGES, strict=True)]
    with pytest.raises(BadInputError, match=r"\b0 right and 3\d wrong"):
        build(replace(fitted, evaluation=write_questions(tmp_path / "none.jsonl", rows)))
