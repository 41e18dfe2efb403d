"""The accuracy gate passes a sound build, and stops one that answers worse."""

import dataclasses
import re

import pytest

from build_engines.build import build
from build_engines.gate import t5 as gate
from build_engines.reporter import Notes
from rag_evaluation.question_sets import default_questions, fingerprint
from rag_evaluation.questions import Question
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle, read_manifest
from rag_generator.errors import BadInputError, BundleError
from tests.support.building import arguments, contents
from tests.support.commands import run
from tests.support.models import SMALL
from tests.support.question_files import write_questions


def measured(count, lost, gained=0, answers=("right",), max_loss=None):
    questions = [Question(n, f"question {n}", ("passage",), answers) for n in range(count)]
    fp32 = ["wrong" if n >= count - gained else "right" for n in range(count)]
    int8 = ["wrong" if n < lost else "right" for n in range(count)]
    return gate.measure(questions, fp32, int8, max_loss)


def test_the_figures_are_those_worked_out_by_hand():
    accuracy = measured(10, lost=2, gained=1)
    assert (accuracy.fp32_f1, accuracy.int8_f1, accuracy.loss, accuracy.same_answer) == (90, 80, 10, 0.7)
    # The losses are 100, 100, -100 and seven zeros: a standard deviation of 56.76.
    assert (accuracy.standard_error, accuracy.max_loss) == (17.95, 37.9)


@pytest.mark.parametrize(
    ("count", "lost", "options", "passes"),
    [
        (20, 1, {}, True),
        (20, 1, {"max_loss": 4.9}, False),
        (20, 1, {"max_loss": 5}, True),
        (100, 7, {}, True),
        (100, 8, {}, False),
        (1000, 40, {}, False),
        (1000, 40, {"answers": None}, True),
        (1000, 130, {"answers": None}, False),
        (1, 1, {}, False),
    ],
)
def test_the_default_limit_allows_for_chance_and_a_given_one_is_exact(count, lost, options, passes):
    accuracy = measured(count, lost, **options)
    assert (accuracy.loss <= accuracy.max_loss) == passes


@pytest.mark.parametrize("name", ["calibration", "evaluation"])
def test_each_default_answer_stands_in_its_passages(name):
    questions = default_questions(name)
    assert len(set(map(fingerprint, questions))) == len(questions)
    for question in questions:
        for answer in set(question.answers or ()) - {"no"}:
            assert any(answer in passage for passage in question.context), question


def test_the_default_sets_share_no_passage():
    calibration, evaluation = (
        {passage for question in default_questions(name) for passage in question.context}
        for name in ("calibration", "evaluation")
    )
    assert calibration.isdisjoint(evaluation)


def test_the_default_model_is_gated_on_questions_that_it_can_answer(repository, fp32_repository):
    bundle = open_bundle(repository / BUNDLE_PATH)
    accuracy, fp32 = bundle.manifest.accuracy, read_manifest(fp32_repository / BUNDLE_PATH)
    assert accuracy.questions == 100 and accuracy.fp32_f1 > 85 and accuracy.same_answer > 0.85
    assert re.fullmatch("[0-9a-f]{40}", bundle.manifest.source.revision)
    assert (fp32.accuracy, fp32.calibration, fp32.source) == (None, None, bundle.manifest.source)
    assert bundle.golden.answers[0].text_output == "1796"


def test_a_failed_gate_prints_its_figures_and_replaces_nothing(first, again, copy, tmp_path):
    # Without answers FP32 is the reference, and INT8 tips some of a random model's near ties.
    unlabelled = [dataclasses.replace(q, answers=None) for q in default_questions("evaluation")[:40]]
    options = again(evaluation=write_questions(tmp_path / "own.jsonl", unlabelled), max_loss=0)
    result = run(*arguments(options))
    assert (result.returncode, result.stdout) == (1, "")
    assert "Accuracy on 40 questions: F1 100.0 in FP32" in result.stderr
    assert re.search(r"gate failed: INT8 loses [\d.]+ F1 points .* limit of 0,", result.stderr)
    assert contents(copy) == contents(first.out)


def test_questions_that_calibration_uses_are_left_out(again, copy, tmp_path):
    seen = dataclasses.replace(
        question := default_questions("calibration")[0], question=question.question.upper()
    )
    notes, own = (
        Notes(),
        write_questions(tmp_path / "own.jsonl", [seen, *default_questions("evaluation")[:2]]),
    )
    build(again(evaluation=own), reporter=notes)
    assert "The gate leaves out 1 of its 3 questions, which calibration uses." in notes.notes
    assert read_manifest(copy / BUNDLE_PATH).accuracy.questions == 2


def test_a_question_too_long_for_the_contract_is_named(again, tmp_path):
    rows = [default_questions("evaluation")[0], Question(2, "why " * 200, ("passage",))]
    with pytest.raises(BadInputError, match=r"own\.jsonl, line 2 does not fit the contract"):
        build(again(evaluation=write_questions(tmp_path / "own.jsonl", rows)))


@pytest.mark.acceptance
def test_the_default_gate_stops_a_bad_recipe_on_real_weights(tmp_path, monkeypatch):
    """Statistics that bear no relation to the model, as a faulty calibration would give."""
    import numpy as np

    from build_engines import build as builder

    def distorted(*given, calibrate=builder.calibrate):
        random = np.random.default_rng(0)
        return {
            name: (values * 10 ** random.uniform(-4, 4, values.shape)).astype(np.float32)
            for name, values in calibrate(*given).items()
        }

    monkeypatch.setattr(builder, "calibrate", distorted)
    few = write_questions(tmp_path / "few.jsonl", default_questions("calibration")[:3])
    with pytest.raises(BundleError, match="accuracy gate failed") as failure:
        build(builder.BuildOptions(tmp_path / "out", SMALL, contract="direct", calibration=few))
    print(failure.value)
