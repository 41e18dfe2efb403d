"""Answers of known worth, through `evaluate` and onto the page."""

import functools
import json
from dataclasses import replace

import pytest

from rag_evaluation import report as reporting
from rag_evaluation import wording
from rag_evaluation.judged import judge
from rag_evaluation.questions import Question
from rag_generator.request import Answer
from rag_pipeline.pages.evaluation import render_page
from tests.support.pages import MARKUP, Page, chromium, layout_faults

evaluate = functools.partial(reporting.evaluate, model="google/flan-t5-base (int8)")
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
    row("in 1887", 0.85),  # right, and not exact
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
    assert wording.conclusion(few).endswith("More questions would narrow it.")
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


def changed(judged, question=None, **answer):
    return judge(replace(judged.question, **question or {}), replace(judged.answer, **answer))


def test_the_headline_counts_as_compare_does():
    """At 0.88, the second row is withheld though right, and the fifth is withheld rightly."""
    report = evaluate(ROWS, 0.88, None)
    assert (report.right.count, report.right.total) == (3, 6) and report.rows[5].is_right
    assert (report.at_contract.right.count, report.at_contract.f1) == (3, 50)
    assert wording.headline(evaluate(ROWS, 0.5, None)) == "66.7% right, of 6 questions"


def test_figures_are_broken_down_by_kind():
    rows = [changed(one, {"kind": kind}) for one, kind in zip(ROWS, ("a", "b", "b", None), strict=False)]
    assert wording.kinds(evaluate(rows, 0.88, None)) == [
        ("a", "1", "100.0%", "100.0%", "100.0%", "100.0%"),
        ("b", "2", "0.0%", "50.0%", "0.0%", "50.0%"),
        ("(none)", "1", "0.0%", "0.0%", "-", "0.0%"),
    ]
    assert evaluate(ROWS, 0, None).kinds == []


UNSURE = (
    [row("1887", 0.95)] * 30 + [row("1887", 0.45)] * 14 + [row("wool", 0.45)] * 10 + [row("wool", 0.35)] * 9
)


def test_a_lower_threshold_that_seems_to_reach_the_target_is_marked_and_explained():
    report = evaluate(UNSURE, 0, 0.8)
    assert report.min_confidence == 0.949
    assert "At 0.4, 81.5% are right, but that may be luck" in wording.conclusion(report)
    assert [cells[0] for cells in wording.predictions(report) if "may miss" in cells[-1]] == ["0.4"]


def test_a_confidence_that_was_not_fitted_is_said_to_be_so():
    fitted, raw = (changed(ROWS[0], calibrated=flag) for flag in (True, False))
    assert wording.cautions(evaluate([fitted], 0, None)) == []
    assert "The confidence was not fitted" in Page(render_page(evaluate([raw], 0, None))).text
    assert "of 1 of the 2 answers was not fitted" in wording.cautions(evaluate([raw, fitted], 0, None))[0]


def searched(label):
    found = ({"document": f"town/{n}.md", "location": "line 3", "text": p} for n, p in enumerate(PASSAGES))
    retrieved = tuple(map(json.dumps, found))
    return changed(ROWS[2], {"context": None, "document": label}, retrieved=retrieved, index_id="cd" * 32)


@pytest.mark.parametrize(
    ("label", "found"),
    [("town/1.md", True), ("1.md", True), ("docs\\town\\1.md", True), ("town/1", True), ("farm/1.md", False),
     ("11.md", False), (None, None)],
)  # fmt: skip
def test_whether_the_answering_document_was_retrieved(label, found):
    assert (searched(label).document_retrieved, searched(label).passage_read) == (found, False)


def test_the_page_names_a_passage_by_its_file_or_its_title():
    titled = changed(ROWS[2], {"titles": (MARKUP, "")})
    page = Page(render_page(evaluate([searched("farm.md"), titled], 0, None)))
    shown = ("town/0.md, line 3", "town/1.md, line 3", "farm.md, which was not", f"Passage 0: {MARKUP}")
    assert page.is_inert() and all(text in page.text for text in shown)


def test_every_kind_of_page_can_be_read_on_a_laptop_and_a_phone():
    kinds = ("short", "unanswerable", "multi_hop comparison (2024)", None)
    mixed = [changed(one, {"kind": kinds[n % 4]}, calibrated=False) for n, one in enumerate(ROWS * 2)]
    reports = {
        "reached": evaluate(UNSURE, 0.4, 0.8),
        "missed": evaluate(mixed, 0.5, 0.99, failed=[f"q.jsonl, line 2: {'x' * 200}"]),
        "index": evaluate([searched("farm/" + "long-name" * 12), searched("1.md")], 0, None),
        "bare": evaluate([row("wool", None, read=None)], 0, None),
    }
    with chromium() as browser:
        for name, report in reports.items():
            html = render_page(report)
            assert layout_faults(browser, html, f"eval-{name}") == []
            assert html.index("google/flan-t5-base (int8)", html.index("<body>")) < html.index("<h1>")
