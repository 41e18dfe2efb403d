"""From what the model writes to what the caller gets: spelling, sources, stops, the retry and streams."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.answering.answer import answer_of
from rag_generator.answering.stream import AnswerStream
from rag_generator.decoding.generation import Generation
from rag_generator.request import Request
from tests.support.scripted import flan_tokenizer, scripted_pipeline

REASONED = '[extraction]\ndelimiters = ["answer is"]\nrequire_delimiter = true\n'


def run(*scripts, context=("The capital is Oslo.",), contract="", **options):
    [job] = scripted_pipeline(*scripts, contract=contract).run([Request("Which?", context, **options)])
    return job


def answer(*scripts, **options):
    return answer_of(run(*scripts, **options).generation)


@pytest.mark.parametrize(
    ("passage", "written", "quoted"),
    [
        ("He was born in Győr, Hungary.", "Győr", "Győr"),
        ("He was born in Győr, Hungary.", "Gyr", "Győr"),
        ("It crosses the Øresund strait.", "resund", "Øresund"),
        ("They left Łódź in May.", "Łódź", "Łódź"),
        ("Loop while x < 5 holds.", "x < 5", "x < 5"),
        ("Loop while x < 5 holds.", "x 5", "x < 5"),
        ("Call /users/{id} next.", "{id}", "{id}"),
        ("It takes < 5 days.", "< 5 days", "< 5 days"),
        ("She wears size 6½ shoes.", "6½", "6½"),
        ("She wears size 6½ shoes.", "612", "6½"),
        ("😀 It is ﬁne print… really.", "fine print", "ﬁne print"),
        ("Meet at the cafe\u0301 today.", "café", "cafe\u0301"),
        ("It is in New\r\n  York now.", "New York", "New\r\n  York"),
        ("About 40\u00a0km long.", "40 km", "40\u00a0km"),
        ("The Danube flows east.", "the Danube", "The Danube"),
        ("The sign reads 出口 in red.", "出口", "出口"),
        ("Unlike other T cells, γδ T cells are rare.", "γδ T cells", "γδ T cells"),
        ("Nothing north of it; to go.", "to", "to"),
    ],
)
def test_a_quotation_is_located_and_spelt_as_the_passage_spells_it(passage, written, quoted):
    result = answer(written, context=("", "Another passage.", passage))
    index, start, end = result.source
    assert (result.text_output, result.status, index, passage[start:end]) == (quoted, "ok", 2, quoted)


@pytest.mark.parametrize(
    ("passage", "written"), [("Go north.", "no"), ("In 1981.", "19"), ("Tell us.", "US")]
)
def test_part_of_a_word_is_no_quotation(passage, written):
    result = answer(written, context=(passage,))
    assert (result.text_output, result.source) == (written, (-1, -1, -1))


def test_a_whole_prompt_lends_its_spelling_but_is_no_source():
    [result] = scripted_pipeline("Győr").answer([Request("He lives in Győr. Where does he live?")])
    assert (result.text_output, result.source) == ("Győr", (-1, -1, -1))


@pytest.mark.parametrize(("written", "status"), [("Győr", "fallback"), ("中", "no_answer")])
def test_an_unknown_token_that_nothing_explains_is_never_ok(written, status):
    result = answer(written)
    assert (result.status, result.method) == (status, "unspellable")


@pytest.mark.parametrize("mode", [{}, {"beam_width": 3}, {"temperature": 0.5}])
@pytest.mark.parametrize(
    ("stop", "text", "tokens"),
    [
        ({"stop_words": ("three", "e tw")}, "on", 2),
        ({"stop_words": (" ",)}, "one", 2),
        ({"stop_token_ids": tuple(flan_tokenizer().encode("three"))}, "one two", 3),
    ],
)
def test_stops_end_generation_in_every_mode(mode, stop, text, tokens):
    result = answer("one two three four five", **mode, **stop)
    assert (result.text_output, result.finish_reason, result.num_output_tokens) == (text, "stop", tokens)


def test_a_stop_that_only_respelling_reveals_still_cuts():
    result = answer("x < 5", context=("Loop while x < 5.",), stop_words=("<",))
    assert (result.text_output, result.source) == ("x", (0, 11, 12))


def test_a_cut_off_answer_is_truncated_and_not_retried():
    result = answer("one two three", max_tokens=2)
    assert (result.text_output, result.status, result.finish_reason) == ("one two", "truncated", "length")
    assert not result.method.startswith("beam_fallback")


def test_the_contract_caps_max_tokens():
    contract = "[generation]\nmax_tokens = 2\n[limits]\nmax_output_tokens = 3"
    assert answer("one two three four", max_tokens=2**31 - 1, contract=contract).num_output_tokens == 3


def test_beams_are_tried_when_the_first_try_has_no_delimiter():
    scripts = ("It lies in Norway.", "So the answer is Oslo.")
    retried = answer(*scripts, contract=REASONED)
    assert (retried.text_output, retried.status, retried.method) == ("Oslo", "ok", "beam_fallback:delimiter")
    assert retried.raw_output == scripts[1]
    alone = answer(*scripts, contract=REASONED + "[fallback]\nbeam_width = 1")
    assert (alone.text_output, alone.status) == (scripts[0], "fallback")
    assert alone.logits_digest != retried.logits_digest


def test_an_abstention_is_not_retried():
    result = answer("unanswerable", "Oslo")
    assert (result.text_output, result.status, result.method) == ("", "no_answer", "abstention")


def test_the_score_is_the_mean_log_probability_before_temperature():
    # Two scripts part at the first of two tokens, with logits 0 and -1.
    assert answer("one", "two", temperature=0.01).score == pytest.approx(-0.31326 / 2, abs=1e-4)


@pytest.mark.parametrize(("least", "status"), [(-0.2, "ok"), (-0.1, "no_answer")])
def test_a_least_score(least, status):
    result = answer("one", "two", contract=f"[acceptance]\nmin_score = {least}")
    assert result.status == status
    assert result.method.endswith("low_score") == (status == "no_answer")


def test_a_generation_gives_the_same_answer_after_travelling():
    job = run("Győr", context=("To Győr\0 😀.",))
    assert Generation.from_json(job.generation.to_json()) == job.generation


def test_text_flows_before_the_end_unless_a_least_score_could_withdraw_it():
    generation = run("x", context=("He rowed across the bay.",)).generation
    assert AnswerStream(generation).feed("rowed across the").startswith("rowed across")
    assert AnswerStream(replace(generation, min_score=-1.0)).feed("rowed across the") == ""


WORDS = st.sampled_from(
    [
        "the",
        "The",
        "Győr",
        "Gyr",
        "Øre",
        "re",
        "6½",
        "61",
        "<",
        "x",
        "{id}",
        "ﬁn",
        "fin",
        "é",
        "e\u0301",
        "中",
        ".",
        "Answer:",
        "*",
    ]
)
GAPS = st.sampled_from([" ", " ", " ", "", "\n", "  "])
TEXTS = st.lists(st.tuples(WORDS, GAPS).map("".join), min_size=1, max_size=8)


@settings(max_examples=400)
@given(TEXTS, TEXTS, st.integers(0, 7), st.booleans(), st.sampled_from([(), ("x <",), ("\n",), ("ő",)]))
def test_a_stream_never_takes_text_back(words, others, start, quotes, stops):
    context = ("plain words " * 8 + "".join(words), "plain words " * 8 + "".join(others))
    written = "".join((words if quotes else others + words)[start:])
    job = run(written, context=context, stop_words=stops, contract="[fallback]\nbeam_width = 1")
    final, generated = answer_of(job.generation), job.generation.candidates[0].text
    sent = "".join(map(AnswerStream(job.generation).feed, generated))
    assert sent.startswith(AnswerStream(job.generation).feed(generated))
    assert final.text_output.startswith(sent)
    if final.source[0] >= 0:
        assert context[final.source[0]][final.source[1] : final.source[2]] == final.text_output
