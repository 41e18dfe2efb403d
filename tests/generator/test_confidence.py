"""Confidence, what it withholds, the barred refusal, and what a retry may replace."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st

from rag_generator.answering.answer import answer_of
from rag_generator.answering.stream import AnswerStream
from rag_generator.bundle.contract import FEATURES, parse_contract
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.errors import BadInputError
from rag_generator.request import Request
from rag_generator.service import Service
from tests.support.scripted import END, ScriptedEngine, flan_tokenizer, scripted_pipeline

PASSAGE = "The capital is Oslo, and not Bergen."
BARRED = '[confidence]\nrefusal = "unanswerable"\n'
LIKELIER = 1 / (1 + math.exp(-1))  # of two scripts, which part with logits 0 and -1


def run(*scripts, context=(PASSAGE,), contract="", scores=None, **options):
    pipeline = scripted_pipeline(*scripts, contract=contract, scores=scores)
    [job] = pipeline.run([Request("Which?", context, **options)])
    return job.generation


def answer(*scripts, **options):
    return answer_of(run(*scripts, **options))


def weighted(**weights):
    return BARRED + f"weights = {json.dumps([float(weights.get(name, 0)) for name in FEATURES])}\n"


def test_with_no_weights_it_is_the_probability_of_the_tokens():
    assert answer("Oslo", "Bergen").confidence == pytest.approx(LIKELIER, abs=1e-5)


def test_it_is_0_where_the_model_was_not_asked():
    result = answer("Oslo", context=("",), contract=weighted(bias=5), min_confidence=0.5)
    assert (result.confidence, result.passages_read, result.method) == (0, (), "empty_context")


@pytest.mark.parametrize(
    ("weights", "odds"), [({"bias": -2}, -2), ({"relevance": 0.5}, 1.5), ({"refusal_odds": -3}, -3)]
)
def test_weights_give_the_log_odds(weights, odds):
    result = answer("unanswerable", "Oslo", contract=weighted(**weights), scores={"capital": 3.0})
    assert result.confidence == pytest.approx(1 / (1 + math.exp(-odds)), abs=1e-5)


def test_support_is_higher_where_the_questions_words_stand_by_the_answer():
    def support(passage):
        pipeline = scripted_pipeline("Oslo", contract=weighted(support=1))
        return next(pipeline.answer([Request("Which capital?", (passage,))])).confidence

    apart = support("The capital is far off. It rains a lot in Oslo.")
    assert support("The capital is Oslo.") > apart > support("The capital is Bergen.") == 0.5


def test_a_whole_prompt_is_beyond_the_weights():
    result = answer("Oslo", "Bergen", context=None, contract=weighted(bias=-9))
    assert result.confidence == pytest.approx(LIKELIER, abs=1e-5)


def test_weights_of_another_number_are_refused():
    with pytest.raises(BadInputError, match=r"confidence\.weights .* set fit"):
        parse_contract("[confidence]\nweights = [1.0]")


@given(st.floats(0, 1, width=32))
def test_a_threshold_withholds_and_changes_nothing_else(least):
    free, held = answer("Oslo", "Bergen"), answer("Oslo", "Bergen", min_confidence=least)
    withheld = replace(free, text_output="", status="no_answer", method="low_confidence", source=(-1,) * 3)
    assert replace(held, threshold=0.0) == (withheld if free.confidence < least else free)


def test_the_threshold_is_inclusive_and_a_request_overrides_the_contracts():
    sure, strict = answer("Oslo", "Bergen").confidence, "[acceptance]\nmin_confidence = 0.9"
    assert answer("Oslo", "Bergen", contract=strict).method == "low_confidence"
    assert answer("Oslo", "Bergen", contract=strict, min_confidence=0.0).status == "ok"
    assert answer("Oslo", "Bergen", min_confidence=sure).status == "ok"
    above = float(np.nextafter(np.float32(sure), np.float32(1)))
    assert answer("Oslo", "Bergen", min_confidence=above).status == "no_answer"


def test_a_stream_sends_nothing_that_a_threshold_could_withdraw():
    assert AnswerStream(run("x")).feed("The capital is")
    assert not AnswerStream(run("x", min_confidence=0.01)).feed("The capital is")


@pytest.mark.parametrize("mode", [{}, {"beam_width": 3}, {"temperature": 0.5}])
def test_the_refusal_is_noted_and_barred(mode):
    generation = run("unanswerable", "Oslo", contract=BARRED, **mode)
    assert answer_of(generation).text_output == "Oslo"
    assert generation.refusal_odds == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("scripts", "expected", "leans_to_refuse"),
    [
        (("unleaded", "diesel"), "unleaded", False),
        (("unanswerable", *["diesel"] * 3, "unleaded"), "diesel", True),
    ],
)
def test_an_answer_may_start_as_the_refusal_does(scripts, expected, leans_to_refuse):
    generation = run(*scripts, contract=BARRED, context=("It takes unleaded or diesel.",))
    assert answer_of(generation).text_output == expected
    assert (generation.refusal_odds > 0.5) == leans_to_refuse


class Unsure(ScriptedEngine):
    """Says "No" with a probability of 0.5, and could copy the passage with next to no doubt after that."""

    def decode(self, step):
        decoded = super().decode(step)
        if not step.cache:
            decoded.logits[0, self.scripts[1][0]] = -0.01
        return decoded


def test_a_retry_never_puts_a_long_copy_in_a_withheld_answers_place():
    contract = parse_contract("[acceptance]\nmin_score = -0.2")
    pipeline = Service(Unsure("No", PASSAGE), flan_tokenizer(), contract)
    [result] = pipeline.answer([Request("Is it Bergen?", (PASSAGE,))])
    assert (result.status, result.raw_output) == ("no_answer", "No")
    assert result.method.endswith("low_score")


@pytest.mark.parametrize(
    ("contract", "method"), [('[extraction]\nabstentions = ["<no_answer>"]', "abstention"), ("", "empty")]
)
def test_an_added_special_token_is_a_reply_and_gets_no_retry(contract, method):
    plain = tokenizers.Tokenizer.from_file(hf_hub_download("google/flan-t5-small", "tokenizer.json"))
    plain.add_special_tokens(["<no_answer>"])
    engine = ScriptedEngine("", "Oslo")
    engine.scripts[0] = (plain.token_to_id("<no_answer>"), END)
    pipeline = Service(engine, Tokenizer(plain.to_str(), END), parse_contract(contract))
    [result] = pipeline.answer([Request("Which?", (PASSAGE,))])
    assert (result.text_output, result.status) == ("", "no_answer")
    assert result.method.startswith(method)
