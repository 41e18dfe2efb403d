"""Guesses, cut-off text, abstentions, candidates, strict mode and wrong arguments."""

import re
import subprocess
import sys

import pytest

from extractor import Contract, RAGExtractorError, StreamExtractor, extract
from tests.support.extraction import extracted


@pytest.mark.parametrize(
    ("text", "answer", "method"),
    [
        ("So it is $\\boxed{36}$.", "36", "other_delimiter"),
        ('I would put "Result: Bonn"', "Bonn", "other_delimiter"),
        ("No, it cannot. Here is why.", "No", "opening_verdict"),
        ("3 + 4 = 7\n\nSo the area is 7.5 cm.", "7.5 cm", "stated_value"),
        ("The power is 2 W. That follows from the law.", "2 W", "stated_value"),
        ("Iron rusts, so it must be (C).", "(C)", "stated_value"),
        (
            "Context: Peru is in America.\n\nLima is its capital.\n\nIt is dry.",
            "Lima is its capital.",
            "first_paragraph",
        ),
        ("<pad> Bonn</answer></s>", "Bonn", "first_paragraph"),
    ],
)
def test_each_guess_names_its_rule(text, answer, method):
    result = extracted(text, Contract(["Result:"]))
    assert (result.answer, result.status, result.method, result.is_guess) == (
        answer,
        "fallback",
        method,
        True,
    )
    assert text[slice(*result.span)] == answer


@pytest.mark.parametrize(
    ("text", "reason", "status"),
    [
        ("Answer: New Yo", "length", "truncated"),
        ("Answer: New Yo", "max_tokens", "truncated"),
        ("It must be New Yo", "length", "truncated"),
        ("The answer is 3. No, wait, it", "length", "truncated"),
        ('{"answer": "New Yo', "stop", "truncated"),
        ("\\boxed{\\frac{1}{2}", "stop", "truncated"),
        ("<answer>New Yo", "stop", "truncated"),
        ("<answer>York</answer> and th", "length", "ok"),
        ("Answer: York\nQuestion: wh", "length", "ok"),
        ("Answer: York</s><pad>", "length", "ok"),
    ],
)
def test_an_answer_whose_end_was_not_seen_is_truncated(text, reason, status):
    assert extracted(text, finish_reason=reason).status == status


@pytest.mark.parametrize("text", ["<answer>York", "<answer>York</answer>"])
def test_a_closer_that_is_a_stop_may_be_missing(text):
    result = extracted(text, Contract(stop=["</answer>"]))
    assert (result.answer, result.status) == ("York", "ok")


@pytest.mark.parametrize("pick", ["first", "last"])
@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("", "empty_output"),
        (" \n\u200b", "empty_output"),
        ("<pad>" * 9, "empty_output"),
        ("Hm.\n\nAnswer:\n", "empty_answer"),
        ("<answer> </answer>", "empty_answer"),
        ('{"answer": null}', "empty_answer"),
        ("Answer: [your answer]", "placeholder"),
        ("Unanswerable", "abstention"),
        ("Answer: **unanswerable**", "abstention"),
        ("Answer: I don’t know. " + "The text is silent. " * 40, "abstention"),
    ],
)
def test_no_answer_gives_its_reason(text, method, pick):
    for reason in ("stop", "length"):
        result = extracted(text, Contract(pick=pick), finish_reason=reason)
        assert (result.answer, result.status, result.method, result.span) == (None, "no_answer", method, None)
    with pytest.raises(RAGExtractorError, match=method):
        extract(text, strict=True)


def test_abstentions_are_the_contracts():
    contract = Contract(abstentions=["keine Ahnung"])
    assert extracted("Answer: Keine Ahnung!", contract).method == "abstention"
    assert extracted("Answer: unanswerable", contract).status == "ok"


@pytest.mark.parametrize(
    ("candidates", "reasons", "chosen", "status"),
    [
        (["maybe Rome", "Answer:", "Answer: Oslo", "Answer: Bern"], "stop", 2, "ok"),
        (["Answer: Os", "Answer: Oslo"], ["length", "stop"], 1, "ok"),
        (["maybe Rome", "Answer: Os"], ["stop", "length"], 1, "truncated"),
        (["", "maybe Rome", "maybe Oslo"], "stop", 1, "fallback"),
        (["Answer: unanswerable", "Answer: Oslo"], "stop", 0, "no_answer"),
        (["I don't know", "Answer: Oslo"], "stop", 1, "ok"),
        ([], "stop", 0, "no_answer"),
    ],
)
def test_the_best_candidate_with_a_delimited_answer_wins(candidates, reasons, chosen, status):
    result = extract(candidates, finish_reason=reasons)
    assert (result.candidate, result.status) == (chosen, status)


def test_strict_mode_raises_with_the_result():
    assert extract("Answer: Oslo", strict=True).answer == "Oslo"
    with pytest.raises(RAGExtractorError, match=r"fallback.*guess") as raised:
        extract("Oslo", strict=True)
    assert raised.value.result.answer == "Oslo"
    stream = StreamExtractor(strict=True)
    stream.feed("Answer: Os")
    with pytest.raises(RAGExtractorError, match="cut off"):
        stream.finish("length")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"delimiters": "Answer:"}, "such as ['Answer:']"),
        ({"delimiters": [" "]}, "no visible character"),
        ({"delimiters": ["...</a>"]}, "no opener"),
        ({"delimiters": ["x" * 129]}, "at most 128"),
        ({"run_on": ["x"] * 65}, "at most 64"),
        ({"stop": [""]}, "empty string"),
        ({"stop": [1]}, "list of strings"),
        ({"stop_token_ids": [True]}, "list of integers"),
        ({"stop_token_ids": [-1]}, "start at 0"),
        ({"pick": "best"}, '"first" or "last"'),
        ({"require_delimiter": "no"}, "true or false"),
    ],
)
def test_a_wrong_contract_says_what_to_write(fields, message):
    with pytest.raises(RAGExtractorError, match=re.escape(message)):
        Contract(**fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None,), "neither text"),
        ((["a", None],), "neither text"),
        (([1, 2],), "without a tokenizer"),
        (("a", {}), "extractor.Contract"),
        (("a", None, None, "done"), '"stop" or "length"'),
        ((["a"], None, None, ["stop", "stop"]), "2 entries for 1"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(RAGExtractorError, match=message):
        extract(*arguments)


def test_a_finished_stream_takes_no_more():
    stream = StreamExtractor()
    stream.finish()
    for call in (lambda: stream.feed("a"), stream.finish):
        with pytest.raises(RAGExtractorError, match="has finished"):
            call()


def test_importing_loads_only_regex():
    code = (
        "import sys; before = set(sys.modules); import extractor;"
        "print(*sorted({m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["extractor", "regex"]
