"""Answers of known worth, through `evaluate` and onto the page."""

import json

import pytest

from rag_evaluation import wording
from rag_evaluation.judged import judge
from rag_evaluation.questions import Question
from rag_evaluation.report import evaluate
from rag_generator.request import Answer
from rag_pipeline.pages.evaluation import render_page
from tests.support.pages import MARKUP, Page

PASSAGES = ("The market sells wool.", "The mill opened in 1887.")


def row(text, confidence, answers=("1887",), read=(0, 1), passages=PASSAGES, gold=None, question="When?"):
    cited = next(
        ((n, p.find(text), p.find(text) + len(text)) for n, p in enumerate(passages) if text in p), None
    )
    source = cited if text and cited else (-1, -1, -1)
    status = "ok" if text else "no_answer"
    answer = Answer(text, status, "", text, "stop", 0, source, False, 1, 1, "", "ab" * 32, confidence, read)
    return judge(Question(question, question, passages, answers, question, gold), answer)


ROWS = [
    row("1887", 0.95),
    row("in 1887", 0.85),  # an F1 of 2/3 is right, and not exact
    row("wool", 0.9, read=(0,)),
    row("", 0.4),
    row("wool", 0.3, answers=()),
    row("", 0.99, answers=()),
]


def test_the_unanswerable_count_in_precision_and_not_in_f1():
    report = json.loads(evaluate(ROWS, 0.5, None).to_json())
    assert (report["questions"], report["answerable"], report["exact_match"]) == (6, 4, 25)
    assert report["f1_interval"][0] < report["f1"] == pytest.approx(100 * (1 + 2 / 3) / 4)
    shares = ("unanswerable_refused", "passage_read", "right_when_read")
    assert [(report[name]["count"], report[name]["total"]) for name in shares] == [(1, 2), (3, 4), (2, 3)]
    assert report["auroc"] == 0.75
    assert [(item["coverage"], item["precision"]) for item in report["thresholds"]] == [
        (4 / 6, 2 / 4),
        (3 / 6, 2 / 3),
        (2 / 6, 1 / 2),
        (1 / 6, 1),
    ]
    assert report["at_contract"]["unanswerable_refused"]["share"] == 1
    assert "min_confidence" not in report


def test_the_same_precision_reaches_a_target_only_on_enough_questions():
    few, many = (evaluate(ROWS * copies, 0, 0.9) for copies in (3, 50))
    assert json.loads(few.to_json())["min_confidence"] is None
    assert "No min_confidence is shown to reach a precision of 90%" in wording.conclusion(few)
    assert wording.conclusion(few).endswith("More questions may show it.")
    assert 0.9 < many.min_confidence <= 0.95
    assert "That answers 50 of 300 questions, and 50 of the answers are right" in wording.conclusion(many)


@pytest.mark.parametrize(
    ("answers", "gold", "read", "expected"),
    [
        (("1887",), None, (1,), True),
        (("1887",), None, (0,), False),
        (("1887",), (0,), (1,), False),  # the file's own mark outranks a match of words
        (("1887",), (0, 1), (0,), False),  # of several gold passages, the one with the answer counts
        (("yes",), (0,), (0,), True),
        (("188",), None, (1,), None),
        ((), (0,), (0,), None),
        (("1887",), None, None, None),
    ],
)
def test_whether_the_answering_passage_was_read(answers, gold, read, expected):
    assert row("wool", 0.5, answers, read, gold=gold).passage_read is expected


@pytest.mark.parametrize(
    ("rows", "plots"),
    [([row("", 0.0)], 0), ([row("wool", None, read=None)], 0), ([row("wool", 0.5, answers=())], 2)],
    ids=["no answer at all", "no confidence", "nothing answerable"],
)
def test_a_report_with_little_in_it_still_has_its_page(rows, plots):
    report = evaluate(rows, 0, 0.9)
    assert json.loads(report.to_json())["auroc"] is None
    assert Page(render_page(report)).tags.count("svg") == plots


def test_the_page_leads_with_the_surest_mistake_and_keeps_text_as_text():
    awkward = row(MARKUP, 0.97, ("1887",), (0,), (f"Before {MARKUP} after",), question=f"Why {MARKUP}")
    html = render_page(evaluate([*ROWS, awkward], 0.5, 0.1))
    page = Page(html)
    assert page.is_inert() and page.text.count(MARKUP) == 5
    assert page.text.index("confidence 0.970") < page.text.index("confidence 0.900")
    assert "The market sells <mark>wool</mark>." in html and "(3 of 3)" in page.text
