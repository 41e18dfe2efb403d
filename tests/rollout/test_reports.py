"""Text from users, models and servers stays text in the terminal, the JSON and the page."""

import json

import pytest

from rag_pipeline.cli.rollout_tables import print_comparison
from rag_pipeline.rollout.causes import Fact
from rag_pipeline.rollout.comparison import (
    ChangedAnswer,
    Comparison,
    Inconsistency,
    ModeResult,
    Said,
    SlotResult,
)
from rag_pipeline.rollout.divergence import Divergence, Fork, Token
from rag_pipeline.rollout.page import render_page
from tests.support.pages import MARKUP, Page, in_chromium
from tests.support.question_files import write_questions
from tests.support.rollouts import SMALL, run

AWKWARD = f"{MARKUP}\x1b[2J\r\nSAME"


@pytest.fixture
def report():
    """AWKWARD in every field that holds outside text."""
    text, token = AWKWARD, Token(5, AWKWARD)
    slot = SlotResult(text, text, text, 50.0, 50.0, [0.01, 0.02], [0.05, 2.0])
    return Comparison(
        *(slot, slot, None, "drift", 1, text, 0.5),
        facts=[Fact("contract", text, text, None, True)],
        modes=[ModeResult("defaults", 2, 1, 0, 1.0, 0.5)],
        changed_answers=[ChangedAnswer(text, "defaults", text, Said(text, "ok"), Said(text, text), (text,))],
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
    assert page.is_inert() and page.text.count(MARKUP) >= 15


def test_a_real_page_in_chromium(blue, drifted, tmp_path):
    rows = [{"id": n, "question": f"{MARKUP} {n}?", "context": "Zoë <b>won</b>."} for n in range(8)]
    questions, file = write_questions(tmp_path / "q.jsonl", rows), tmp_path / "report.html"
    assert run("compare", blue.url, drifted.url, "--input", questions, "--html", file, *SMALL).returncode == 1

    page = in_chromium(file)
    assert page.is_inert() and page.tags.count("svg") == 2 and "largest logit gap" in page.text
    assert all(
        text in page.text for text in (MARKUP, "precision", "First differing step", blue.url, drifted.url)
    )
