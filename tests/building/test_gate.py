"""The accuracy gate passes a sound build, and stops one that answers worse."""

import dataclasses
import re
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from build_engines.build import BuildOptions, build
from build_engines.components.t5 import T5Build
from build_engines.gate import answers as gate
from build_engines.gate import results, t5
from build_engines.graphs import integers
from build_engines.reporter import Notes
from rag_evaluation.question_sets import default_questions, fingerprint
from rag_evaluation.questions import Question, read_questions
from rag_generator.bundle.golden_results import LogitsCase, run_cases
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle, read_manifest
from rag_generator.errors import BadInputError, BundleError
from rag_generator.request import Request
from rag_generator.service import Service
from rag_pipeline.reader import Reader
from tests.support.building import arguments, as_fp32, contents, write_contract
from tests.support.models import SMALL
from tests.support.needs import data_file
from tests.support.question_files import write_questions
from tests.support.rollouts import run


def replies(texts):
    return [SimpleNamespace(text_output=text, quote="") for text in texts]


def measured(count, lost, gained=0, answers=("right",), max_loss=None):
    questions = [Question(n, f"question {n}", ("passage",), answers) for n in range(count)]
    fp32 = ["wrong" if n >= count - gained else "right" for n in range(count)]
    int8 = ["wrong" if n < lost else "right" for n in range(count)]
    return gate.measure(questions, replies(fp32), replies(int8), max_loss)


@pytest.mark.parametrize(
    ("answers", "fp32", "int8", "loss"),
    [
        (("The mill was built in 1887.",), "1887", "the mill was built", 100),  # which has the better F1
        (("Ada Thorne",), "Ada Thorne", "Ada Lovelace", 100),
        (("true",), "yes", "no", 100),
        (("1,200",), "1,200", "about 1200 or so", 0),
        ((), "", "1887", 100),
        (None, "900 seconds", "30 seconds", 100),
        (None, "900 seconds", "900 s", 0),
        (None, "", "", 0),
        (None, "", "1887", 100),
    ],
)
def test_a_loss_is_an_answer_that_is_no_longer_right(answers, fp32, int8, loss):
    question = Question(1, "When was the mill built?", ("passage",), answers)
    assert gate.measure([question], replies([fp32]), replies([int8]), None).loss == loss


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
    assert re.search(r"gate failed: INT8 loses [\d.]+ points .* limit of 0,", result.stderr)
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


@pytest.mark.parametrize("beam_width", [1, 3])
def test_the_divergence_is_that_of_the_tokens_odds(beam_width, first, again, copy):
    build(as_fp32(again()))
    fp32, int8, steps = open_bundle(copy / BUNDLE_PATH), open_bundle(first.out / BUNDLE_PATH), {}
    with closing(fp32.t5.open(1)) as before, closing(int8.t5.open(1)) as after:
        with closing(Service(t5.Recorder(before, steps), fp32.tokenizer, fp32.contract)) as service:
            list(service.run([Request("Who?", ["Someone."], beam_width=beam_width)]))
        assert t5.measure(steps, before, None).mean == 0
        ((prompt, paths),) = steps.items()
        case = LogitsCase(input_ids=prompt, output_ids=[*max(p for p in paths if len(p) == 3)[1:], 1])
        p, q = (np.exp(run_cases(engine, [case]).astype(float)) for engine in (before, after))
        found = t5.measure(steps, after, None)
    p, q = (weights / weights.sum(axis=1, keepdims=True) for weights in (p, q))
    whole = (p * np.log(p / q)).sum(axis=1).mean()
    # Joining the unlikely tokens can only hide some of it, and a random model has no likely ones.
    assert (found.prompts, found.tokens) == (1, 3) and whole / 4 < found.mean <= whole + 1e-5


@pytest.fixture
def weights_of(monkeypatch):
    """`weights_of(levels)` makes later builds round their weights to so many steps on each side of zero."""
    quantize = integers.quantize_matrix
    return lambda levels: monkeypatch.setattr(
        integers, "quantize_matrix", lambda *given, **more: quantize(*given[:3], levels, **more)
    )


def test_coarse_weights_fail_though_they_lose_no_f1_unless_a_loss_is_accepted(again, weights_of):
    weights_of(2)
    with pytest.raises(BundleError, match=r"INT8 diverges from FP32 by .* limit of 0\.015, .*--max-loss"):
        build(again(force=True), reporter=(notes := Notes()))
    assert any("loses 0.0 points" in note for note in notes.notes)
    build(again(max_loss=100))


def test_shipped_results_stand_only_for_the_same_engines_prompt_and_questions(
    first, second, again, copy, tmp_path, monkeypatch
):
    built = read_manifest(first.out / BUNDLE_PATH)
    passed = {built.gated_sha256: results.GateResults(answers=built.accuracy, t5=built.divergence)}
    monkeypatch.setattr(results, "SHIPPED", tmp_path / "passed.json")
    results.SHIPPED.write_bytes(results.RESULTS_BY_KEY.dump_json(passed))
    monkeypatch.setattr(T5Build, "reference", lambda *_: pytest.fail("the gate ran"))
    build(again(force=True))
    assert contents(copy) == contents(first.out)
    prompt = write_contract(tmp_path / "other.toml", '[prompt]\ntemplate = "{question} {context}"')
    for change in (
        {"model": second.model},
        {
            "contract": prompt,
            "calibration": None,
            "calibration_cache": copy / BUNDLE_PATH / "calibration.cache",
        },
        {"evaluation": write_questions(tmp_path / "own.jsonl", default_questions("evaluation")[:2])},
        {"max_loss": 1},
    ):
        with pytest.raises(pytest.fail.Exception, match="the gate ran"):
            build(again(**change))


def squad_answers(repository):
    questions = read_questions(data_file("squad.jsonl"))
    with Reader(repository) as reader:
        answers = reader.ask_many([one.question for one in questions], [one.context for one in questions])
    return questions, answers


@pytest.mark.acceptance
@pytest.mark.timeout(3600)
def test_the_default_gate_stops_what_costs_three_points(repository, weights_of, tmp_path, monkeypatch):
    """Prints the table of docs/building.md."""
    questions, before = squad_answers(repository)
    weights_of(11)
    monkeypatch.setattr(results.GateResults, "enforce", lambda *_: None)  # or there is no bundle to measure
    cache = repository / BUNDLE_PATH / "calibration.cache"
    build(BuildOptions(tmp_path, SMALL, contract="direct", calibration_cache=cache))
    sound, coarse = (read_manifest(root / BUNDLE_PATH) for root in (repository, tmp_path))
    print(f"\nSound: {sound.divergence}\nCoarse: {coarse.divergence}\n{gate.summary(coarse.accuracy)}")
    cost = gate.measure(questions, before, squad_answers(tmp_path)[1], None)
    print(f"On SQuAD, F1 falls from {cost.fp32_f1} to {cost.int8_f1}; standard error {cost.standard_error}.")
    assert 2 < cost.fp32_f1 - cost.int8_f1 < 4
    with pytest.raises(BundleError, match="INT8 diverges from FP32"):
        t5.enforce(coarse.divergence)
