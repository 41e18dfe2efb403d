"""The report in the terminal, as JSON and as a page. Text from users, models and servers stays text."""

import json
from dataclasses import replace
from types import SimpleNamespace
from typing import get_args

import pytest

from rag_evaluation.paired import paired_difference
from rag_pipeline.cli.rollout_tables import print_comparison
from rag_pipeline.rollout.causes import Fact
from rag_pipeline.rollout.comparison import (
    ChangedAnswer,
    Comparison,
    Inconsistency,
    ModeResult,
    Said,
    SlotResult,
    Verdict,
)
from rag_pipeline.rollout.divergence import Divergence, Fork, Token
from rag_pipeline.rollout.documents import ChangedFile
from rag_pipeline.rollout.matrix import modes
from rag_pipeline.rollout.page import render_page
from rag_pipeline.rollout.slot import SlotError
from rag_pipeline.rollout.verdict import judge, judge_failures
from tests.support.pages import MARKUP, Page, chromium, layout_faults
from tests.support.question_files import write_questions
from tests.support.rollouts import run

AWKWARD = f"{MARKUP}\x1b[2J\r\nSAME"


@pytest.fixture
def report():
    """AWKWARD in every field that holds outside text."""
    text, token = AWKWARD, Token(5, AWKWARD)
    slot = SlotResult(text, text, text, 50.0, 50.0, [0.01, 0.02], [0.05, 2.0], text)
    held = Said("", "no_answer", withheld=text, quote=text, document=text, location=text)
    return Comparison(
        *(slot, slot, None, "drift", 1, [text], 0.5),
        facts=[Fact("contract", text, text, None, True)],
        modes=[ModeResult("defaults", 2, 1, 0, 1.0, 0.5)],
        changed_answers=[
            ChangedAnswer(text, "defaults", text, held, Said(text, text), (text,), None, [text])
        ],
        changed_files=[ChangedFile(text, "added")],
        inconsistencies=[Inconsistency("green", text, "defaults", "gave other bits under load", False)],
        traces=[
            Divergence(text, "defaults", 1, 0.5, [0.5], Fork(1, token, token, 1, 1), Fork(1, token, None))
        ],
    )


def test_the_terminal(report, capsys):
    print_comparison(report)
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and "\r" not in shown and "\nSAME" not in shown
    assert shown.splitlines()[-1] == rf"DRIFT  {MARKUP}\x1b[2J\r\nSAME"


def test_the_json(report):
    assert report.to_json().isascii() and "\x1b" not in report.to_json()
    assert json.loads(report.to_json())["changed_answers"][0]["green"]["text_output"] == AWKWARD


def test_the_page(report):
    page = Page(render_page(report))
    assert page.is_inert() and page.text.count(MARKUP) >= 22


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def measured(verdict):
    """A report that has every section, with texts as long as real ones, judged by the real rules."""
    question = "How long does Amazon Kinesis keep a stream's records if RetentionPeriodHours is not set?"
    page = "amazon-kinesis-developer-guide/kinesis-extended-retention.md"
    quote = "A Kinesis data stream stores records from 24 hours by default, up to 8760 hours (365 days)."
    said = Said(
        "24 hours", "ok", "delimiter", 0.91, quote=quote, document=page, location='line 4, under "Retention"'
    )
    held = Said(
        "", "no_answer", "low_confidence", 0.31, withheld="365 days", threshold=0.569, calibrated=False
    )
    slots = [
        SlotResult(
            f"http://rag-pipeline-{name}.production.svc.cluster.local:8000", digit * 64, None, 66.6, 60.0
        )
        for name, digit in (("active", "a"), ("preview", "a" if verdict == "same" else "b"))
    ]
    for slot, model, seconds in zip(
        slots, ("google/flan-t5-small", "google/flan-t5-base"), (0.1, 0.3), strict=True
    ):
        slot.model, slot.right, slot.withheld, slot.index_id = model, 71.0, 12, slot.bundle_id
        slot.seconds_alone = [seconds * (1 + n / 40) for n in range(40)]
        slot.seconds_under_load = [5 * value for value in slot.seconds_alone]
    report = Comparison(*slots, None, max_f1_loss=None if verdict in ("same", "drift") else 2.0, searches=200)
    same = 200 if verdict == "same" else 150
    report.modes = [ModeResult(mode.name, 200, same, same, 1.0, 0.98) for mode in modes(4)]
    report.traces = [Divergence("q-1", "defaults", None, 0.0, [0.0, 0.0], None, None, question)]
    if verdict != "same":
        swap = Fork(2, Token(57, "▁by"), Token(3733, "▁consumer"), 0.306, 0.09)
        report.traces = [
            Divergence(n, "temperature 0.7", 1, 6.8, [2.0, 6.8], swap, swap, question) for n in (1, 2)
        ]
        report.facts = [
            Fact("weights", "model", slots[0].model, slots[1].model, True),
            Fact("contract", "acceptance.min_confidence", "0.0", "0.569", True),
            Fact(
                "contract", "prompt.template", '"Question: {question}\\nContext: {context}"' * 3, None, True
            ),
            Fact("documents", "index id", "a" * 64, "b" * 64, True),
            Fact("environment", "NPY_DISABLE_CPU_FEATURES", None, "AVX512_SKX", True),
        ]
        report.changed_files = [ChangedFile(page, "removed", 3, 1), ChangedFile("faq.pdf", "added")]
        report.changed_answers = [
            ChangedAnswer("q-1", "defaults", question, said, held, ("24 hours",), "worse", [page])
        ]
        report.inconsistencies = [
            Inconsistency("blue", 7, "2 beams, streamed", "gave other bits under load", False, question)
        ]
        report.differing_outputs = {"text_output": 50, "passage_scores": 200}
    if report.max_f1_loss:
        right = {"accepted": 190, "worse": 100, "unknown": 149}.get(verdict, 0)
        report.quality = paired_difference(
            [1] * 150 + [0] * 50, [0, 0] + [1] * right + [0] * (198 - right), 2.0
        )
    if verdict == "broken":
        report = Comparison(SlotResult(slots[0].url), SlotResult(slots[1].url), None)
        died = "green is broken: the process of its model answer_extractor_stream has died."
        judge_failures(report, [SlotError(SimpleNamespace(name="green"), died, 1)])
    else:
        judge(report)
    return report


@pytest.mark.parametrize("verdict", get_args(Verdict))
def test_each_verdict_can_be_read_on_a_laptop_and_a_phone(browser, verdict):
    report = measured(verdict)
    assert report.verdict == verdict
    assert layout_faults(browser, render_page(report), f"compare-{verdict}") == []


@pytest.mark.parametrize(("verdict", "is_red"), [("accepted", False), ("same", False), ("drift", True)])
def test_red_is_only_for_what_stops_the_traffic(browser, verdict, is_red):
    with browser.new_page() as tab:
        tab.set_content(render_page(measured(verdict)))
        colours = tab.evaluate("[...document.querySelectorAll('body *')].map(e => getComputedStyle(e).color)")
    assert ("rgb(192, 38, 45)" in colours) == is_red


def test_a_refusal_is_not_written_all_in_red(browser):
    with browser.new_page() as tab:
        tab.set_content(render_page(measured("worse")))
        ink, told = (tab.locator(part).evaluate("e => getComputedStyle(e).color") for part in ("body", "h1"))
    assert told == ink


def test_a_change_that_every_mode_shares_is_shown_once_and_all_stay_in_the_json(capsys):
    report = measured("drift")
    (first,) = report.changed_answers
    report.changed_answers = [replace(first, mode=mode.name) for mode in modes(4)]
    report.changed_answers[3] = replace(report.changed_answers[3], blue=Said("a day", "ok"))
    print_comparison(report)
    assert (
        capsys.readouterr().out.count("365 days") == Page(render_page(report)).text.count("withheld 365") == 2
    )
    assert len(json.loads(report.to_json())["changed_answers"]) == 9


def test_the_top_names_the_models_and_the_latency_and_the_rest_what_was_withheld(capsys):
    report = measured("accepted")
    html = render_page(report)
    top = Page(html[html.index("<header") : html.index("</header>")]).text
    assert all(text in top for text in ("flan-t5-small", "flan-t5-base", "3.0 times as slow"))
    print_comparison(report)
    for shown in (Page(html).text, " ".join(capsys.readouterr().out.split())):
        assert "365 days" in shown and "(not fitted)" in shown and "0.569" in shown
    assert "RetentionPeriodHours" in html[html.index("Where they part") :]


def test_a_real_page_in_chromium(browser, blue, drifted, tmp_path):
    rows = [{"id": n, "question": f"{MARKUP} {n}?", "context": "Zoë <b>won</b>."} for n in range(2)]
    questions, file = write_questions(tmp_path / "q.jsonl", rows), tmp_path / "report.html"
    assert (
        run("compare", blue.url, drifted.url, "--input", questions, "--html", file, "--sample", 1).returncode
        == 1
    )

    page = Page(html := file.read_text(encoding="utf-8"))
    assert page.is_inert() and page.tags.count("svg") == 2 and "largest logit gap" in page.text
    assert all(
        text in page.text for text in (MARKUP, "precision", "First differing step", blue.url, drifted.url)
    )
    assert layout_faults(browser, html, "compare-real") == []
